/* The direct reductions, for ranks that cannot afford a connection to every other. Bruck's all-to-all relays
 * the inputs, unreduced, to the rank that would have received them. That rank reduces them as `direct` does,
 * so the bits are the same for every type. The price is that an input makes about log2(n)/2 hops. */
#include "algorithms/algorithms.h"
#include "algorithms/bruck.h"
#include "algorithms/shapes.h"

#include <math.h>

/* An input that must go `trip` places round the ring moves at each step whose bit is set in that number.
 * Between steps, each rank holds one input for each trip. */
struct relay {
    struct span (*input_for)(const struct schedule *s, int rank);
    uint32_t longest; /* of the inputs */
    struct span held; /* by trip */
};

/* Where the input for a trip is, after the steps whose bits are in `done`. */
static struct span whereabouts(const struct schedule *s, struct relay relay, int trip, int done)
{
    struct span own = relay.input_for(s, rank_ahead(s, trip & ~done));
    return trip & done ? within(relay.held, (uint32_t)trip * relay.longest, own.count) : own;
}

static void take_step(struct schedule *s, struct relay relay, int bit, struct span leaving,
                      struct span arriving)
{
    int n = s->layout->size, before = bit - 1, after = before | bit;
    leaving.count = arriving.count = 0;
    for (int trip = bit; trip < n; trip = (trip + 1) | bit) {
        struct span input = whereabouts(s, relay, trip, before);
        copy_to(s, within(leaving, leaving.count, input.count), input);
        leaving.count += input.count;
        arriving.count += whereabouts(s, relay, trip, after).count;
    }
    send_to(s, rank_ahead(s, bit), leaving);
    receive_from(s, rank_ahead(s, -bit), arriving);
    uint32_t offset = 0;
    for (int trip = bit; trip < n; trip = (trip + 1) | bit) {
        struct span place = whereabouts(s, relay, trip, after);
        copy_to(s, place, within(arriving, offset, place.count));
        offset += place.count;
    }
}

static void relay_and_reduce(struct schedule *s, struct relay relay, struct span destination)
{
    const struct layout *layout = s->layout;
    uint32_t n = (uint32_t)layout->size;
    relay.held = scratch(s, n * relay.longest);
    struct span leaving = scratch(s, n / 2 * relay.longest), arriving = scratch(s, n / 2 * relay.longest);
    for (int bit = 1; bit < layout->size; bit *= 2)
        take_step(s, relay, bit, leaving, arriving);
    for (int rank = 0; rank < layout->size; rank++) {
        int trip = distance_from(layout, rank, layout->rank);
        operand(s, whereabouts(s, relay, trip, trip));
    }
    reduce_to(s, destination, true);
}

static void reduce_scatter(struct schedule *s)
{
    relay_and_reduce(s, (struct relay){input_share, .longest = largest_slice(s)}, own_share(s, BUFFER_OUT));
}

static struct span input_part(const struct schedule *s, int rank)
{
    return part_of(s, message(s, BUFFER_IN), rank, s->layout->size);
}

static struct span output_part(const struct schedule *s, int rank)
{
    return part_of(s, message(s, BUFFER_OUT), rank, s->layout->size);
}

/* Each rank reduces one part, and all get all parts. In a reduce, only the root keeps them. */
static void reduce_in_parts(struct schedule *s)
{
    struct circle circle = {ALL_RANKS, output_part};
    struct span pack = scratch(s, pack_count(s, circle));
    relay_and_reduce(s, (struct relay){input_part, .longest = input_part(s, 0).count},
                     first_in_pack(s, circle, pack));
    bruck_spread(s, circle, pack);
    if (s->call->operation != OPERATION_REDUCE || s->layout->rank == s->call->root)
        unpack_shares(s, circle, pack, 0);
}

static struct load shares_load(struct scale scale)
{
    double n = scale.ranks, sent = bruck_trips_leaving(n, 1);
    return (struct load){.steps = ceil(log2(n)),
                         .peers = bruck_peers(n),
                         .sent = sent,
                         .host_sent = bruck_trips_leaving(n, scale.per_host),
                         .reduced = n - 1,
                         .packed = 2 * sent,
                         .pieces = 1 / (2 * n)};
}

static struct load parts_load(struct scale scale)
{
    double n = scale.ranks;
    struct load load = shares_load(scale);
    load.steps *= 2;
    load.sent = (load.sent + n - 1) / n;
    load.host_sent = (load.host_sent + bruck_shares_leaving(n, scale.per_host)) / n;
    load.reduced /= n;
    load.packed = load.packed / n + 1;
    load.pieces *= n;
    return load;
}

const struct form relayed_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_DIRECT,      reduce_in_parts,
                                       parts_load,          .in_rank_order = true, .last_resort = true,
                                       .variant = "relayed"};
const struct form relayed_reduce = {OPERATION_REDUCE,    ALGORITHM_DIRECT,      reduce_in_parts,
                                    parts_load,          .in_rank_order = true, .last_resort = true,
                                    .variant = "relayed"};
const struct form relayed_reduce_scatter = {
    OPERATION_REDUCE_SCATTER, ALGORITHM_DIRECT,    reduce_scatter,      shares_load,
    .in_rank_order = true,    .last_resort = true, .variant = "relayed"};
