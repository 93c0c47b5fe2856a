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
static struct family family_of_places(int place, int n, int tree)
{
    int node = wrap(place + tree, n), height = node ? node & -node : 1 << log2_up((uint64_t)n);
    struct family family = {.parent = NOBODY};
    if (node) {
        int above = (node ^ height) | height << 1;
        family.parent = wrap((above < n ? above : node ^ height) - tree, n);
    }
    if (node && height > 1)
        family.children[family.child_count++] = wrap(node - height / 2 - tree, n);
    int right = height / 2;
    while (node + right >= n)
        right /= 2;
    if (right)
        family.children[family.child_count++] = wrap(node + right - tree, n);
    return family;
}

struct family binary_family(const struct layout *layout, int tree)
{
    if (layout->branches)
        return family_on(&layout->branches[tree * layout->size + layout->rank]);
    struct family family = family_of_places(layout->position_of[layout->rank], layout->size, tree);
    if (family.parent != NOBODY)
        family.parent = layout->rank_at[family.parent];
    for (int i = 0; i < family.child_count; i++)
        family.children[i] = layout->rank_at[family.children[i]];
    return family;
}

struct ring ring_of_carriers(const struct layout *layout, int part)
{
    return (struct ring){.size = layout->hosts,
                         .place = host_after(layout, 0),
                         .next = carrier_of(layout, host_after(layout, 1), part),
                         .previous = carrier_of(layout, host_after(layout, -1), part)};
}

/* On an uneven network each host is a subtree of the ranks' tree, so the edges between hosts are a tree too.
 */
static struct family family_of_hosts(const struct layout *layout, int tree)
{
    int host = host_after(layout, 0);
    if (!layout->branches)
        return family_of_places(host, layout->hosts, tree);
    struct family hosts = {.parent = NOBODY};
    for (int position = layout->host_start[host]; position < layout->host_start[host + 1]; position++) {
        struct family ranks = family_on(&layout->branches[tree * layout->size + layout->rank_at[position]]);
        if (ranks.parent != NOBODY && layout->host_of[ranks.parent] != host)
            hosts.parent = layout->host_of[ranks.parent];
        for (int i = 0; i < ranks.child_count; i++)
            if (layout->host_of[ranks.children[i]] != host)
                hosts.children[hosts.child_count++] = layout->host_of[ranks.children[i]];
    }
    return hosts;
}

struct family family_of_carriers(const struct layout *layout, int part, int tree)
{
    struct family family = family_of_hosts(layout, tree);
    if (family.parent != NOBODY)
        family.parent = carrier_of(layout, family.parent, part);
    for (int i = 0; i < family.child_count; i++)
        family.children[i] = carrier_of(layout, family.children[i], part);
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
