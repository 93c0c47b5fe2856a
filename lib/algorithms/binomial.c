/* The rooted collectives over a binomial tree, in which the ranks that have the data double at each step. */
#include "algorithms/algorithms.h"
#include "algorithms/shapes.h"

#include <math.h>

static void broadcast(struct schedule *s)
{
    struct family family = binomial_family(s->layout, s->call->root);
    struct span data = message(s, BUFFER_OUT);
    if (family.parent != NOBODY)
        receive_from(s, family.parent, data);
    for (int i = 0; i < family.child_count; i++)
        send_to(s, family.children[i], data);
}

static void reduce(struct schedule *s)
{
    struct family family = binomial_family(s->layout, s->call->root);
    struct span partial = message(s, BUFFER_IN);
    bool is_root = family.parent == NOBODY;
    if (family.child_count) {
        operand(s, partial);
        for (int i = 0; i < family.child_count; i++)
            operand(s, borrow_from(s, family.children[i], partial.count));
        partial = is_root ? message(s, BUFFER_OUT) : scratch(s, partial.count);
        reduce_to(s, partial, is_root);
    }
    if (!is_root)
        send_partial(s, family.parent, partial);
}

static struct load whole_message_load(struct scale scale)
{
    double levels = ceil(log2(scale.ranks)), network_levels = ceil(log2(scale.hosts));
    return (struct load){.steps = floor(log2(scale.ranks)),
                         .network_steps = network_levels,
                         .peers = levels,
                         .messages = levels,
                         .mean_messages = 1,
                         .sent = levels,
                         .mean_sent = 1,
                         .host_sent = network_levels,
                         .fan = levels};
}

const struct form binomial_broadcast = {OPERATION_BROADCAST, ALGORITHM_TREE, broadcast,
                                        .load = whole_message_load};
const struct form binomial_reduce = {OPERATION_REDUCE, ALGORITHM_TREE, reduce, .load = whole_message_load};

/* The shares of a rank's subtree, packed in scratch memory in ring order from its own. */
struct bundle {
    struct span all;
    uint32_t each;
    int distance, ranks;
};

static struct bundle make_bundle(struct schedule *s)
{
    struct bundle bundle = {.each = message(s, BUFFER_IN).count,
                            .distance = distance_from(s->layout, s->call->root, s->layout->rank)};
    bundle.ranks = binomial_subtree(bundle.distance, s->layout->size);
    bundle.all = scratch(s, bundle.each * (uint32_t)bundle.ranks);
    return bundle;
}

static struct span packed_share(struct bundle bundle, int index)
{
    return within(bundle.all, (uint32_t)index * bundle.each, bundle.each);
}

static struct span packed_subtree(const struct schedule *s, struct bundle bundle, int child)
{
    int distance = distance_from(s->layout, s->call->root, child);
    return within(bundle.all, (uint32_t)(distance - bundle.distance) * bundle.each,
                  (uint32_t)binomial_subtree(distance, s->layout->size) * bundle.each);
}

static void scatter(struct schedule *s)
{
    struct family family = binomial_family(s->layout, s->call->root);
    struct bundle bundle = make_bundle(s);
    if (family.parent != NOBODY)
        receive_from(s, family.parent, bundle.all);
    for (int i = 1; family.parent == NOBODY && i < bundle.ranks; i++)
        copy_to(s, packed_share(bundle, i), share_of(s, BUFFER_IN, rank_after(s->layout, s->call->root, i)));
    for (int i = 0; i < family.child_count; i++)
        send_to(s, family.children[i], packed_subtree(s, bundle, family.children[i]));
    copy_to(s, message(s, BUFFER_OUT),
            family.parent == NOBODY ? share_of(s, BUFFER_IN, s->call->root) : packed_share(bundle, 0));
}

static void gather(struct schedule *s)
{
    struct family family = binomial_family(s->layout, s->call->root);
    struct bundle bundle = make_bundle(s);
    for (int i = 0; i < family.child_count; i++)
        receive_from(s, family.children[i], packed_subtree(s, bundle, family.children[i]));
    copy_to(s, family.parent == NOBODY ? share_of(s, BUFFER_OUT, s->call->root) : packed_share(bundle, 0),
            message(s, BUFFER_IN));
    for (int i = 1; family.parent == NOBODY && i < bundle.ranks; i++)
        copy_to(s, share_of(s, BUFFER_OUT, rank_after(s->layout, s->call->root, i)), packed_share(bundle, i));
    if (family.parent != NOBODY)
        send_to(s, family.parent, bundle.all);
}

static struct load shares_load(struct scale scale)
{
    double n = scale.ranks;
    struct load load = whole_message_load(scale);
    load.sent = load.packed = n - 1;
    load.mean_sent = load.messages / 2;
    load.host_sent = n - scale.per_host;
    load.pieces = 1 / n;
    load.fan = 0;
    return load;
}

const struct form binomial_scatter = {OPERATION_SCATTER, ALGORITHM_TREE, scatter, .load = shares_load};
const struct form binomial_gather = {OPERATION_GATHER, ALGORITHM_TREE, gather, .load = shares_load};
