/* Who a rank's neighbours are in a ring and in the trees. */
#include "algorithms/shapes.h"

#include "util/numbers.h"

struct ring ring_of(const struct layout *layout)
{
    return (struct ring){.size = layout->size,
                         .place = layout->position_of[layout->rank],
                         .next = rank_after(layout, layout->rank, 1),
                         .previous = rank_after(layout, layout->rank, -1)};
}

static struct family family_on(const struct branch *branch)
{
    return (struct family){branch->parent,
                           {branch->children[0], branch->children[1]},
                           (branch->children[0] != NOBODY) + (branch->children[1] != NOBODY)};
}

/* A node's lowest set bit is its height, so neighbours in the ring stay close, and odd nodes are the leaves:
 *
 *     0 ----------- 4             The second tree starts one place earlier in the ring,
 *             2 ----+---- 6       which turns these leaves into its inner nodes.
 *           1   3       5
 */
struct family binary_family(const struct layout *layout, int tree)
{
    if (layout->branches)
        return family_on(&layout->branches[tree * layout->size + layout->rank]);
    int n = layout->size, root = layout->rank_at[wrap(-tree, n)];
    int node = distance_from(layout, root, layout->rank);
    int height = node ? node & -node : 1 << log2_up((uint64_t)n);
    struct family family = {.parent = NOBODY};
    if (node) {
        int above = (node ^ height) | height << 1;
        family.parent = rank_after(layout, root, above < n ? above : node ^ height);
    }
    if (node && height > 1)
        family.children[family.child_count++] = rank_after(layout, root, node - height / 2);
    int right = height / 2;
    while (node + right >= n)
        right /= 2;
    if (right)
        family.children[family.child_count++] = rank_after(layout, root, node + right);
    return family;
}

struct family binomial_family(const struct layout *layout, int root)
{
    int node = distance_from(layout, root, layout->rank), subtree = binomial_subtree(node, layout->size);
    struct family family = {.parent = node ? rank_after(layout, root, node & (node - 1)) : NOBODY};
    for (int step = (1 << log2_up((uint64_t)subtree)) / 2; step > 0; step /= 2)
        family.children[family.child_count++] = rank_after(layout, root, node + step);
    return family;
}
