/* Hierarchical all-gather and reduce-scatter. A part is the shares of one rank from each host. Its carriers
 * take them between hosts, round a ring or in Bruck's steps, and deal with their own hosts through shared
 * memory:
 *
 *                host 0     host 1     host 2
 *     part 0     rank 0 --> rank 2 --> rank 4 --> back to 0        shares 0, 2 and 4
 *                  |          |          |
 *     part 1     rank 1 --> rank 3 --> rank 5 --> back to 1        shares 1, 3 and 5
 *
 * So a share enters or leaves a host once, and all of the host's ranks share the work. A share that a small
 * host lacks travels as an empty one, which keeps every rank in step with the rest of its host. */
#include "algorithms/algorithms.h"
#include "algorithms/bruck.h"
#include "algorithms/hierarchical.h"
#include "util/numbers.h"

#include <math.h>

/* Scratch memory with places for a slice of any share. */
struct shelf {
    struct span all;
    uint32_t each;
};

static struct shelf make_shelf(struct schedule *s, int places)
{
    uint32_t each = (uint32_t)round_up(largest_slice(s), CACHE_LINE);
    return (struct shelf){scratch(s, each * (uint32_t)places), each};
}

static struct span place_on(struct shelf shelf, int place, uint32_t count)
{
    return within(shelf.all, (uint32_t)place * shelf.each, count);
}

/* Each part that a rank carries has two places: one is on its way while the next is filled. A place is free
 * only when its readers are done, so a rank that lags holds the others back, and nothing piles up for it. */
static struct shelf make_turns(struct schedule *s)
{
    uint64_t carried = divide_up((uint64_t)s->layout->most_on_a_host, (uint64_t)ranks_here(s));
    return make_shelf(s, s->layout->hosts > 1 ? 2 * (int)carried : 0);
}

static struct span turn_for(const struct schedule *s, struct shelf turns, int part, int step, uint32_t count)
{
    return place_on(turns, 2 * (part / ranks_here(s)) + step % 2, count);
}

/* The rank whose share of a part is this many hosts back round the ring. */
static int holder_behind(const struct schedule *s, int step, int part)
{
    return holder_of(s->layout, host_after(s->layout, -step), part);
}

static struct span own_or_empty(const struct schedule *s, enum buffer buffer, int part)
{
    return part < ranks_here(s) ? own_share(s, buffer) : (struct span){.buffer = buffer};
}

static void spread_share(struct schedule *s, struct shelf turns, int part, int step)
{
    struct ring ring = ring_of_carriers(s->layout, part);
    struct span out = output_share(s, holder_behind(s, step, part));
    struct span share = step ? turn_for(s, turns, part, step, out.count) : own_or_empty(s, BUFFER_IN, part);
    if (step)
        receive_from(s, ring.previous, share);
    if (step < ring.size - 1)
        send_to(s, ring.next, share);
    send_within_host(s, share);
    copy_to(s, out, share);
}

/* At each step a carrier takes one more host's share, passes it on, and hands it round its own host. */
static void allgather_by_rings(struct schedule *s)
{
    int parts = s->layout->most_on_a_host;
    struct shelf turns = make_turns(s);
    for (int step = 0; step < s->layout->hosts; step++) {
        for (int part = 0; part < parts; part++)
            if (carries(s, part))
                spread_share(s, turns, part, step);
        for (int part = 0; part < parts; part++)
            if (!carries(s, part))
                receive_from(s, carrier_here(s, part), output_share(s, holder_behind(s, step, part)));
    }
}

static void add_to_share(struct schedule *s, struct shelf turns, int part, int step)
{
    struct ring ring = ring_of_carriers(s->layout, part);
    struct span in = input_share(s, holder_behind(s, step, part));
    bool first = step == 1, last = step == ring.size;
    struct span sum = last ? own_or_empty(s, BUFFER_OUT, part) : turn_for(s, turns, part, step, in.count);
    if (first && ranks_here(s) == 1) {
        sum = as_partial(s, in, sum);
    } else {
        operands_from_host(s, in);
        if (!first)
            operand(s, borrow_from(s, ring.previous, in.count));
        reduce_to(s, sum, last);
    }
    if (!last)
        send_to(s, ring.next, sum);
}

/* A share's sum starts on the host after its holder's, and collects each host's inputs on its way round. The
 * parts go in batches of one for each of the host's ranks, so widened inputs need only that many places. */
static void reduce_scatter_by_rings(struct schedule *s)
{
    int parts = s->layout->most_on_a_host, batch = ranks_here(s);
    struct shelf turns = make_turns(s), widened = make_shelf(s, s->plan->widens ? batch : 0);
    for (int step = 1; step <= s->layout->hosts; step++)
        for (int first = 0; first < parts; first += batch) {
            int end = first + batch < parts ? first + batch : parts;
            for (int part = first; part < end; part++) {
                struct span in = input_share(s, holder_behind(s, step, part));
                if (!carries(s, part))
                    send_to(s, carrier_here(s, part),
                            as_partial(s, in, place_on(widened, part - first, in.count)));
            }
            for (int part = first; part < end; part++)
                if (carries(s, part))
                    add_to_share(s, turns, part, step);
        }
}

/* The parts' packs lie one after another. Returns the one that follows `pack`. */
static struct span next_pack(const struct schedule *s, struct circle circle, struct span pack)
{
    return within(pack, pack.count, pack_count(s, circle));
}

/* Returns an empty span, after which next_pack finds the first. */
static struct span make_packs(struct schedule *s, struct circle circle)
{
    uint32_t count = 0;
    for (circle.part = 0; circle.part < s->layout->most_on_a_host; circle.part++)
        count += pack_count(s, circle);
    return within(scratch(s, count), 0, 0);
}

/* Each carrier fills its part's pack, and hands that round its host as one message. */
static void allgather_by_bruck(struct schedule *s)
{
    int parts = s->layout->most_on_a_host;
    struct circle circle = {.share = output_share};
    struct span start = make_packs(s, circle), pack;
    for (circle.part = 0, pack = start; circle.part < parts; circle.part++) {
        pack = next_pack(s, circle, pack);
        if (!carries(s, circle.part)) {
            receive_from(s, carrier_here(s, circle.part), pack);
            continue;
        }
        copy_to(s, first_in_pack(s, circle, pack), own_or_empty(s, BUFFER_IN, circle.part));
        bruck_spread(s, circle, pack);
        send_within_host(s, pack);
    }
    for (circle.part = 0, pack = start; circle.part < parts; circle.part++) {
        pack = next_pack(s, circle, pack);
        unpack_shares(s, circle, pack, 0);
    }
}

static void fold_pack(struct schedule *s, struct circle circle, struct span pack)
{
    bool networked = s->layout->hosts > 1;
    struct span result = own_or_empty(s, BUFFER_OUT, circle.part);
    if (ranks_here(s) > 1) {
        operands_from_host(s, pack);
        reduce_to(s, networked ? pack : result, !networked);
    }
    if (networked)
        bruck_fold(s, circle, pack, result);
}

static void reduce_scatter_by_bruck(struct schedule *s)
{
    int parts = s->layout->most_on_a_host;
    struct circle circle = {.share = input_share};
    struct span start = make_packs(s, circle), pack;
    for (circle.part = 0, pack = start; circle.part < parts; circle.part++) {
        pack = next_pack(s, circle, pack);
        pack_shares(s, circle, pack);
        if (!carries(s, circle.part))
            send_to(s, carrier_here(s, circle.part), pack);
    }
    for (circle.part = 0, pack = start; circle.part < parts; circle.part++) {
        pack = next_pack(s, circle, pack);
        if (carries(s, circle.part))
            fold_pack(s, circle, pack);
    }
}

/* For a carrier that crosses the network `crossings` times with each part, and sends each neighbour on its
 * host `handovers` messages. The busiest rank is on the emptiest host. */
static struct load carriers_load(struct scale scale, double crossings, double handovers)
{
    double m = scale.per_host, carried = most_parts_carried(scale), fewest = fewest_on_a_host(scale);
    double local_messages = handovers * fmax(m - 1, carried * (fewest - 1));
    return (struct load){.messages = carried * crossings + local_messages,
                         .local_messages = local_messages,
                         .mean_messages = crossings + handovers * (m - 1),
                         .sent = fmax(scale.hosts * m - 1, carried * (scale.hosts * fewest - 1)),
                         .mean_sent = scale.ranks - 1};
}

static struct load rings_load(struct scale scale)
{
    struct load load = carriers_load(scale, scale.hosts - 1, scale.hosts);
    load.peers = most_parts_carried(scale) * fmin(scale.hosts - 1, 2) + scale.per_host - 1;
    load.network_steps = scale.hosts - 1;
    load.steps = load.network_steps + (scale.per_host > 1);
    load.host_sent = load.uplink_sent = scale.ranks - fewest_on_a_host(scale);
    load.fan = fmax(scale.per_host + 1, 2 * most_parts_carried(scale));
    return load;
}

static struct load allgather_rings_load(struct scale scale)
{
    struct load load = rings_load(scale);
    load.packed = most_parts_carried(scale) * (scale.hosts - 1);
    return load;
}

static struct load reduce_scatter_rings_load(struct scale scale)
{
    struct load load = rings_load(scale);
    load.steps *= most_parts_carried(scale); /* each batch waits for the one before */
    return load;
}

static struct load bruck_load(struct scale scale)
{
    double m = scale.per_host, levels = ceil(log2(scale.hosts));
    struct load load = carriers_load(scale, levels, 1);
    load.peers = most_parts_carried(scale) * bruck_peers(scale.hosts) + m - 1;
    load.network_steps = most_parts_carried(scale) * levels;
    load.steps = load.network_steps + (m > 1);
    load.host_sent = m * (scale.hosts - 1);
    load.uplink_sent = m * bruck_shares_leaving(scale.hosts, ceil(scale.per_rack / m));
    load.packed = scale.ranks;
    load.pieces = 1 / scale.ranks;
    return load;
}

const struct form hierarchical_allgather = {OPERATION_ALLGATHER, ALGORITHM_HIERARCHICAL, allgather_by_rings,
                                            .load = allgather_rings_load};
const struct form hierarchical_reduce_scatter = {OPERATION_REDUCE_SCATTER, ALGORITHM_HIERARCHICAL,
                                                 reduce_scatter_by_rings, .load = reduce_scatter_rings_load};
const struct form hierarchical_bruck_allgather = {OPERATION_ALLGATHER, ALGORITHM_HIERARCHICAL,
                                                  allgather_by_bruck, bruck_load, .variant = "Bruck"};
const struct form hierarchical_bruck_reduce_scatter = {OPERATION_REDUCE_SCATTER, ALGORITHM_HIERARCHICAL,
                                                       reduce_scatter_by_bruck, bruck_load,
                                                       .variant = "Bruck"};
