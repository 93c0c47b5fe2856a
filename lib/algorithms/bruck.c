/* Bruck's algorithms: the distance to a partner doubles at each step, so any number of ranks needs only the
 * logarithm of it. Shares are packed in scratch memory in ring order from the rank's own, to make one
 * message. */
#include "algorithms/bruck.h"

#include "algorithms/algorithms.h"
#include "algorithms/shapes.h"
#include "util/numbers.h"

#include <math.h>

static int size_of(const struct schedule *s, struct circle circle)
{
    return circle.part == ALL_RANKS ? s->layout->size : s->layout->hosts;
}

static int peer_ahead(const struct schedule *s, struct circle circle, int distance)
{
    if (circle.part == ALL_RANKS)
        return rank_ahead(s, distance);
    return carrier_of(s->layout, host_after(s->layout, distance), circle.part);
}

static struct span share_ahead(const struct schedule *s, struct circle circle, int distance)
{
    if (circle.part == ALL_RANKS)
        return circle.share(s, rank_ahead(s, distance));
    return circle.share(s, holder_of(s->layout, host_after(s->layout, distance), circle.part));
}

/* The length of the shares at distances `first` up to `end`. */
static uint32_t packed_count(const struct schedule *s, struct circle circle, int first, int end)
{
    uint32_t count = 0;
    for (int distance = first; distance < end; distance++)
        count += share_ahead(s, circle, distance).count;
    return count;
}

static struct span packed(const struct schedule *s, struct circle circle, struct span pack, int first,
                          int count)
{
    return within(pack, packed_count(s, circle, 0, first), packed_count(s, circle, first, first + count));
}

uint32_t pack_count(const struct schedule *s, struct circle circle)
{
    return packed_count(s, circle, 0, size_of(s, circle));
}

struct span first_in_pack(const struct schedule *s, struct circle circle, struct span pack)
{
    return packed(s, circle, pack, 0, 1);
}

void pack_shares(struct schedule *s, struct circle circle, struct span pack)
{
    uint32_t offset = 0;
    for (int distance = 0; distance < size_of(s, circle); distance++) {
        struct span share = share_ahead(s, circle, distance);
        if (s->plan->widens)
            as_partial(s, share, within(pack, offset, share.count));
        else
            copy_to(s, within(pack, offset, share.count), share);
        offset += share.count;
    }
}

void unpack_shares(struct schedule *s, struct circle circle, struct span pack, int first)
{
    uint32_t offset = packed_count(s, circle, 0, first);
    for (int distance = first; distance < size_of(s, circle); distance++) {
        struct span share = share_ahead(s, circle, distance);
        copy_to(s, share, within(pack, offset, share.count));
        offset += share.count;
    }
}

static int shares_moved(int distance, int n)
{
    return distance < n - distance ? distance : n - distance;
}

void bruck_spread(struct schedule *s, struct circle circle, struct span pack)
{
    int n = size_of(s, circle);
    for (int distance = 1; distance < n; distance *= 2) {
        int moved = shares_moved(distance, n);
        send_to(s, peer_ahead(s, circle, -distance), packed(s, circle, pack, 0, moved));
        receive_from(s, peer_ahead(s, circle, distance), packed(s, circle, pack, distance, moved));
    }
}

/* The spread run backwards, reducing where it would copy. */
void bruck_fold(struct schedule *s, struct circle circle, struct span pack, struct span result)
{
    int n = size_of(s, circle);
    for (int distance = 1 << log2_down((uint64_t)n - 1); distance > 0; distance /= 2) {
        int moved = shares_moved(distance, n);
        struct span kept = packed(s, circle, pack, 0, moved);
        send_to(s, peer_ahead(s, circle, distance), packed(s, circle, pack, distance, moved));
        receive_reduce(s, peer_ahead(s, circle, -distance), distance == 1 ? result : kept, kept,
                       distance == 1);
    }
}

static void allgather(struct schedule *s)
{
    struct circle circle = {ALL_RANKS, output_share};
    struct span pack = scratch(s, pack_count(s, circle));
    copy_to(s, first_in_pack(s, circle, pack), own_share(s, BUFFER_IN));
    bruck_spread(s, circle, pack);
    copy_to(s, output_share(s, s->layout->rank), own_share(s, BUFFER_IN));
    unpack_shares(s, circle, pack, 1);
}

static void reduce_scatter(struct schedule *s)
{
    struct circle circle = {ALL_RANKS, input_share};
    struct span pack = scratch(s, pack_count(s, circle));
    pack_shares(s, circle, pack);
    bruck_fold(s, circle, pack, own_share(s, BUFFER_OUT));
}

/* Those of a group whose partner at this distance lies outside it. */
static double senders_leaving(double size, double group, double distance)
{
    return fmin(fmin(distance, size - distance), fmin(group, size - group));
}

double bruck_shares_leaving(double size, double group)
{
    double shares = 0;
    for (int distance = 1; distance < size; distance *= 2)
        shares += senders_leaving(size, group, distance) * shares_moved(distance, (int)size);
    return shares;
}

double bruck_trips_leaving(double size, double group)
{
    double shares = 0;
    for (int bit = 1; bit < size; bit *= 2)
        shares += senders_leaving(size, group, bit) *
                  (floor(size / (2 * bit)) * bit + fmax(fmod(size, 2 * bit) - bit, 0));
    return shares;
}

double bruck_peers(double size)
{
    /* A step forwards meets one backwards where the two add up to the size. */
    double peers = 0;
    for (int distance = 1; distance < size; distance *= 2)
        peers += __builtin_popcount((unsigned)((int)size - distance)) == 1 ? 1 : 2;
    return peers;
}

static struct load shares_load(struct scale scale)
{
    double n = scale.ranks;
    return (struct load){
        .steps = ceil(log2(n)), .peers = bruck_peers(n), .sent = n - 1, .packed = n, .pieces = 1 / n};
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
    double n = scale.ranks, levels = ceil(log2(n)), sent = bruck_trips_leaving(n, 1);
    return (struct load){.steps = levels,
                         .peers = bruck_peers(n),
                         .sent = sent,
                         .packed = sent + n,
                         .pieces = 1 / (n * levels)};
}

const struct form bruck_alltoall = {OPERATION_ALLTOALL, ALGORITHM_RECURSIVE_DOUBLING, alltoall,
                                    .load = alltoall_load};
