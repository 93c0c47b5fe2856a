/* Tree all-reduce: reduce up a binary tree, and broadcast down it. An inner rank sends the message three
 * times and a leaf once, so the double tree sends alternate slices through two trees in which they swap
 * roles. */
#include "algorithms/tree.h"

#include "algorithms/algorithms.h"

#include <math.h>

void allreduce_over_tree(struct schedule *s, struct family family, struct span in, struct span out)
{
    struct span partial = in;
    if (family.child_count) {
        operand(s, partial);
        for (int i = 0; i < family.child_count; i++)
            operand(s, borrow_from(s, family.children[i], out.count));
        partial = family.parent == NOBODY ? out : room_for_partial(s, out);
        reduce_to(s, partial, family.parent == NOBODY);
    }
    if (family.parent != NOBODY) {
        send_partial(s, family.parent, partial);
        receive_from(s, family.parent, out);
    }
    for (int i = 0; i < family.child_count; i++)
        send_to(s, family.children[i], out);
}

static void one_tree(struct schedule *s)
{
    allreduce_over_tree(s, binary_family(s->layout, 0), message(s, BUFFER_IN), message(s, BUFFER_OUT));
}

static void two_trees(struct schedule *s)
{
    allreduce_over_tree(s, binary_family(s->layout, (int)(s->slice % 2)), message(s, BUFFER_IN),
                        message(s, BUFFER_OUT));
}

static struct load even_load(struct scale scale)
{
    double n = scale.ranks, steps = 2 * ceil(log2(n)), edges = fmin(n - 1, 3), mean = 2 * (n - 1) / n;
    return (struct load){.steps = steps,
                         .network_steps = 2 * ceil(log2(scale.hosts)) + 2,
                         .peers = edges,
                         .messages = edges,
                         .mean_messages = mean,
                         .sent = edges,
                         .mean_sent = mean,
                         .host_sent = fmin(scale.hosts - 1, 3) + (scale.per_host > 1),
                         .fill = fmax(2 * steps - 2 - edges, 1),
                         .reduced = fmin(n - 1, 2)};
}

static struct load counted_load(struct scale scale, const struct tree_load *tree)
{
    struct load load = even_load(scale);
    load.steps = 2 * tree->depth;
    load.network_steps = 2 * tree->network_depth;
    load.peers = load.messages = load.sent = tree->at_rank;
    load.host_sent = tree->at_host;
    load.strain = tree->strain;
    load.uplink_sent = tree->at_uplink;
    load.fill = fmax(2 * load.steps - 2 - tree->at_rank, 1);
    load.reduced = fmax(tree->at_rank - 1, 1);
    return load;
}

static struct load one_tree_load(struct scale scale)
{
    return scale.tree_loads[0].depth > 0 ? counted_load(scale, &scale.tree_loads[0]) : even_load(scale);
}

static struct load even_pair_load(struct scale scale)
{
    struct load load = even_load(scale);
    load.messages = load.sent = (load.sent + 1) / 2;
    load.host_sent = scale.per_host > 1 ? load.host_sent : load.sent;
    load.reduced /= 2;
    return load;
}

static struct load two_trees_load(struct scale scale)
{
    struct load load =
        scale.tree_loads[1].depth > 0 ? counted_load(scale, &scale.tree_loads[1]) : even_pair_load(scale);
    load.peers = 2 * load.messages; /* which is the mean of a rank's edges in the two trees */
    return load;
}

const struct form tree_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_TREE, one_tree, .load = one_tree_load};
const struct form double_tree_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_DOUBLE_TREE, two_trees,
                                           two_trees_load, .slice_multiple = 2};
