/* All-reduces in which partners differ in one bit of their number at each step. They need a power of two, so
 * the ranks beyond one first fold their input into a neighbour's, and get the result back at the end. */
#include "algorithms/algorithms.h"
#include "util/numbers.h"

#include <math.h>

struct butterfly {
    int size, folded; /* nodes below `folded` stand for two ranks */
    int node;
    struct span sums; /* holds the partial results */
};

static int partner(const struct schedule *s, struct butterfly butterfly, int bit)
{
    int node = butterfly.node ^ bit;
    return s->layout->rank_at[node < butterfly.folded ? 2 * node : node + butterfly.folded];
}

static void with_folding(struct schedule *s,
                         void (*allreduce)(struct schedule *, struct butterfly, struct span))
{
    const struct layout *layout = s->layout;
    struct butterfly butterfly = {.size = 1 << log2_down((uint64_t)layout->size)};
    butterfly.folded = layout->size - butterfly.size;
    struct span in = message(s, BUFFER_IN), out = message(s, BUFFER_OUT);
    int position = layout->position_of[layout->rank];

    butterfly.sums = room_for_partial(s, out);
    if (position >= 2 * butterfly.folded) {
        butterfly.node = position - butterfly.folded;
        allreduce(s, butterfly, in);
        return;
    }
    int neighbour = layout->rank_at[position ^ 1];
    if (position % 2) {
        send_to(s, neighbour, as_partial(s, in, butterfly.sums));
        receive_from(s, neighbour, out);
        return;
    }
    butterfly.node = position / 2;
    receive_reduce(s, neighbour, butterfly.sums, in, false);
    allreduce(s, butterfly, butterfly.sums);
    send_to(s, neighbour, out);
}

/* Partners swap all that they have: the fewest steps, with the whole message sent at each. */
static void double_recursively(struct schedule *s, struct butterfly butterfly, struct span partial)
{
    partial = as_partial(s, partial, butterfly.sums);
    for (int bit = 1; bit < butterfly.size; bit *= 2) {
        int peer = partner(s, butterfly, bit);
        bool last = 2 * bit == butterfly.size;
        struct span result = last ? message(s, BUFFER_OUT) : butterfly.sums;
        send_before_overwriting(s, peer, partial, result);
        receive_reduce(s, peer, result, partial, last);
        partial = result;
    }
}

/* Partners split what they have, until each owns one reduced block, and then retrace their steps to share
 * them. The nearest partner comes first, since it gets the most data and most often shares the host. */
static void halve_and_double(struct schedule *s, struct butterfly butterfly, struct span partial)
{
    struct span kept = message(s, BUFFER_OUT), sums = butterfly.sums, halves[32][2];
    int level = 0;
    for (int bit = 1; bit < butterfly.size; bit *= 2, level++) {
        int peer = partner(s, butterfly, bit), mine = (butterfly.node & bit) != 0;
        halves[level][0] = part_of(s, kept, mine, 2);
        halves[level][1] = part_of(s, kept, !mine, 2);
        kept = halves[level][0];
        bool last = 2 * bit == butterfly.size;
        send_to(s, peer, as_partial(s, part_of(s, partial, !mine, 2), part_of(s, sums, !mine, 2)));
        sums = part_of(s, sums, mine, 2);
        receive_reduce(s, peer, last ? kept : sums, part_of(s, partial, mine, 2), last);
        partial = sums;
    }
    while (level-- > 0) {
        int peer = partner(s, butterfly, 1 << level);
        send_to(s, peer, halves[level][0]);
        receive_from(s, peer, halves[level][1]);
    }
}

static void recursive_doubling(struct schedule *s)
{
    with_folding(s, double_recursively);
}

static void halving_doubling(struct schedule *s)
{
    with_folding(s, halve_and_double);
}

/* `load` is for the butterfly alone. */
static struct load add_folding(struct load load, struct scale scale)
{
    double nodes = exp2(floor(log2(scale.ranks))), folded = scale.ranks - nodes;
    load.peers = ceil(log2(scale.ranks));
    if (folded == 0)
        return load;
    load.mean_messages = (nodes * load.steps + 2 * folded) / scale.ranks;
    load.mean_sent = (nodes * load.sent + 2 * folded) / scale.ranks;
    load.messages = load.steps + 1;
    load.steps += 2;
    load.network_steps += 2;
    load.sent++;
    load.host_sent++;
    load.reduced++;
    load.fill = 1;
    return load;
}

static struct load recursive_doubling_load(struct scale scale)
{
    double levels = floor(log2(scale.ranks)), network_levels = fmin(ceil(log2(scale.hosts)), levels);
    return add_folding((struct load){.steps = levels,
                                     .network_steps = network_levels,
                                     .sent = levels,
                                     .host_sent = network_levels * scale.per_host,
                                     .reduced = levels},
                       scale);
}

static struct load halving_doubling_load(struct scale scale)
{
    double levels = floor(log2(scale.ranks)), network_levels = fmin(ceil(log2(scale.hosts)), levels);
    double sent = 2 * (1 - exp2(-levels));
    bool hosts_line_up = scale.hosts * scale.per_host == exp2(levels);
    return add_folding(
        (struct load){.steps = 2 * levels,
                      .network_steps = 2 * network_levels,
                      .sent = sent,
                      .host_sent = hosts_line_up ? 2 * (1 - 1 / scale.hosts) : sent * fmin(scale.per_host, 2),
                      .reduced = sent / 2,
                      .pieces = 2},
        scale);
}

const struct form recursive_doubling_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_RECURSIVE_DOUBLING,
                                                  recursive_doubling, .load = recursive_doubling_load};
const struct form halving_doubling_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_HALVING_DOUBLING,
                                                halving_doubling, .load = halving_doubling_load};
