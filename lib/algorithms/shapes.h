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

/* The same over one part's carriers, of which this rank is one. */
struct ring ring_of_carriers(const struct layout *layout, int part);
struct family family_of_carriers(const struct layout *layout, int part, int tree);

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

/* The host at a distance round the ring from this rank's. */
static inline int host_after(const struct layout *layout, int distance)
{
    return wrap(layout->host_of[layout->rank] + distance, layout->hosts);
}

static inline int ranks_on(const struct layout *layout, int host)
{
    return layout->host_start[host + 1] - layout->host_start[host];
}

/* A hierarchical form cuts its data into a part for each rank of the fullest host. On each host one rank is a
 * part's *carrier*, which takes it over the network. A host with fewer ranks gives some of them several. */
static inline int carrier_of(const struct layout *layout, int host, int part)
{
    return layout->rank_at[layout->host_start[host] + part % ranks_on(layout, host)];
}

/* Where each rank has a share, a part has one from each host. Returns the rank that it belongs to, which is
 * also the part's carrier there, or NOBODY if the host has too few ranks. */
static inline int holder_of(const struct layout *layout, int host, int part)
{
    return part < ranks_on(layout, host) ? carrier_of(layout, host, part) : NOBODY;
}

/* The ranks in the binomial subtree that starts at this distance, which follow it round the ring. */
static inline int binomial_subtree(int distance, int size)
{
    int reach = distance & -distance;
    return distance == 0 || distance + reach > size ? size - distance : reach;
}

#endif
