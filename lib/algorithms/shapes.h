/* Who a rank's neighbours are in a ring and in the trees. */
#ifndef XYLEM_SHAPES_H
#define XYLEM_SHAPES_H

#include "algorithms/layout.h"

enum {
    MOST_CHILDREN = 20 /* of a binomial tree over the most ranks */
};

struct ring {
    int size, place;
    int next, previous; /* ranks */
};

struct family {
    int parent; /* a rank, or NOBODY */
    int children[MOST_CHILDREN];
    int child_count;
};

struct ring ring_of(const struct layout *layout);

/* Tree 0 or 1 of two whose leaves and inner ranks swap, as far as an uneven network lets them. */
struct family binary_family(const struct layout *layout, int tree);

/* Children come in the order of their subtrees' sizes, the largest first. */
struct family binomial_family(const struct layout *layout, int root);

/* A rank's distance round the ring from the root, and the rank at a distance. */
static inline int distance_from(const struct layout *layout, int root, int rank)
{
    return wrap(layout->position_of[rank] - layout->position_of[root], layout->size);
}

static inline int rank_after(const struct layout *layout, int root, int distance)
{
    return layout->rank_at[wrap(layout->position_of[root] + distance, layout->size)];
}

/* The ranks in the binomial subtree that starts at this distance, which follow it round the ring. */
static inline int binomial_subtree(int distance, int size)
{
    int reach = distance & -distance;
    return distance == 0 || distance + reach > size ? size - distance : reach;
}

#endif
