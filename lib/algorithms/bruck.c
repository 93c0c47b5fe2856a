/* Bruck's algorithms: the distance to a partner doubles at each step, so any number of ranks needs only the
 * logarithm of it. Shares are packed in scratch memory in ring order from the rank's own, to make one
 * message. */
#include "algorithms/algorithms.h"
#include "algorithms/shapes.h"
#include "util/numbers.h"

#include <math.h>

static int rank_ahead(const struct schedule *s, int distance)
{
    return rank_after(s->layout, s->layout->rank, distance);
}

/* The length of the shares of the ranks at distances `first` up to `end`. */
static uint32_t packed_count(const struct schedule *s, enum buffer buffer, int first, int end)
{
    uint32_t count = 0;
    for (int distance = first; distance < end; distance++)
        count += share_of(s, buffer, rank_ahead(s, distance)).count;
    return count;
}

static struct span packed(const struct schedule *s, struct span all, enum buffer buffer, int first, int count)
{
    return within(all, packed_count(s, buffer, 0, first), packed_count(s, buffer, first, first + count));
}

static int shares_moved(int distance, int n)
{
    return distance < n - distance ? distance : n - distance;
}

static void allgather(struct schedule *s)
{
    int n = s->layout->size;
    struct span all = scratch(s, packed_count(s, BUFFER_OUT, 0, n));
    copy_to(s, packed(s, all, BUFFER_OUT, 0, 1), own_share(s, BUFFER_IN));
    for (int distance = 1; distance < n; distance *= 2) {
        int moved = shares_moved(distance, n);
        send_to(s, rank_ahead(s, -distance), packed(s, all, BUFFER_OUT, 0, moved));
        receive_from(s, rank_ahead(s, distance), packed(s, all, BUFFER_OUT, distance, moved));
    }
    uint32_t offset = 0;
    for (int distance = 0; distance < n; distance++) {
        struct span share = share_of(s, BUFFER_OUT, rank_ahead(s, distance));
        copy_to(s, share, distance ? within(all, offset, share.count) : own_share(s, BUFFER_IN));
        offset += share.count;
    }
}

/* The all-gather run backwards, reducing where it would copy. */
static void reduce_scatter(struct schedule *s)
{
    int n = s->layout->size;
    struct span all = scratch(s, packed_count(s, BUFFER_IN, 0, n));
    uint32_t offset = 0;
    for (int distance = 0; distance < n; distance++) {
        struct span share = share_of(s, BUFFER_IN, rank_ahead(s, distance));
        if (s->plan->widens)
            as_partial(s, share, within(all, offset, share.count));
        else
            copy_to(s, within(all, offset, share.count), share);
        offset += share.count;
    }
    for (int distance = 1 << log2_down((uint64_t)n - 1); distance > 0; distance /= 2) {
        int moved = shares_moved(distance, n);
        struct span kept = packed(s, all, BUFFER_IN, 0, moved);
        send_to(s, rank_ahead(s, distance), packed(s, all, BUFFER_IN, distance, moved));
        receive_reduce(s, rank_ahead(s, -distance), distance == 1 ? own_share(s, BUFFER_OUT) : kept, kept,
                       distance == 1);
    }
}

static struct load shares_load(struct scale scale)
{
    double n = scale.ranks;
    return (struct load){.steps = ceil(log2(n)), .sent = n - 1, .packed = n, .pieces = 1 / n};
}

const struct form bruck_allgather = {OPERATION_ALLGATHER, ALGORITHM_RECURSIVE_DOUBLING, allgather,
                                     .load = shares_load};
const struct form bruck_reduce_scatter = {OPERATION_REDUCE_SCATTER, ALGORITHM_HALVING_DOUBLING,
                                          reduce_scatter, .load = shares_load};

/* A share that must go `trip` places moves at each step whose bit is set in that number. This finds it after
 * the steps whose bits are in `done`: where the last of them left it, or still in the input. */
static struct span whereabouts(const struct schedule *s, const struct span *arrived, int trip, int done)
{
    struct span share = share_of(s, BUFFER_IN, rank_ahead(s, trip));
    if (!(trip & done))
        return share;
    unsigned level = log2_down((uint64_t)(trip & done));
    uint32_t below = (1U << level) - 1, index = ((uint32_t)trip >> 1 & ~below) | ((uint32_t)trip & below);
    return within(arrived[level], index * share.count, share.count);
}

static void alltoall(struct schedule *s)
{
    int n = s->layout->size;
    uint32_t each = message(s, BUFFER_IN).count;
    struct span arrived[MOST_CHILDREN] = {0};
    for (int bit = 1, level = 0; bit < n; bit *= 2, level++) {
        struct span leaving = scratch(s, (uint32_t)n / 2 * each);
        leaving.count = 0;
        for (int trip = bit; trip < n; trip = (trip + 1) | bit) {
            copy_to(s, within(leaving, leaving.count, each), whereabouts(s, arrived, trip, bit - 1));
            leaving.count += each;
        }
        arrived[level] = scratch(s, leaving.count);
        send_to(s, rank_ahead(s, bit), leaving);
        receive_from(s, rank_ahead(s, -bit), arrived[level]);
    }
    for (int trip = 0; trip < n; trip++)
        copy_to(s, share_of(s, BUFFER_OUT, rank_ahead(s, -trip)), whereabouts(s, arrived, trip, trip));
}

static struct load alltoall_load(struct scale scale)
{
    double n = scale.ranks, levels = ceil(log2(n)), sent = 0;
    for (int level = 0; level < (int)levels; level++) {
        double bit = exp2(level);
        sent += floor(n / (2 * bit)) * bit + fmax(fmod(n, 2 * bit) - bit, 0);
    }
    return (struct load){.steps = levels, .sent = sent, .packed = sent + n, .pieces = 1 / (n * levels)};
}

const struct form bruck_alltoall = {OPERATION_ALLTOALL, ALGORITHM_RECURSIVE_DOUBLING, alltoall,
                                    .load = alltoall_load};
