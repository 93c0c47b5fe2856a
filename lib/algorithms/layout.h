/* Where a communicator's ranks are. Rings and trees are laid over positions, in which a host's ranks are
 * adjacent, and so are a rack's, so that as few of their edges as possible leave either. */
#ifndef XYLEM_LAYOUT_H
#define XYLEM_LAYOUT_H

#include <xylem.h>

enum {
    NOBODY = -1
};

struct site {
    const char *location; /* names between single slashes, outermost first; may be empty */
    double slowness;      /* how many times as long as an ordinary link its own takes; at least 1 */
};

/* A rank in a tree. Each field is a rank or NOBODY. */
struct branch {
    int parent, children[2];
};

/* The edges of a tree that a slice must pass. Each carries the slice once each way. */
struct tree_load {
    double depth, network_depth;
    double at_rank, at_host, at_uplink; /* the most at any */
    double strain;                      /* the most at any host, each counted as its slowness */
};

struct layout {
    int rank, size, hosts;
    int most_on_a_host, least_on_a_host;
    int *rank_at;     /* by position */
    int *position_of; /* by rank */
    int *host_of;     /* by rank; hosts are numbered in the order of their positions */
    int *host_start;  /* by host, and one more: its first position */

    /* A rack is an innermost group of hosts, or a host that stands beside such groups. */
    int racks, most_in_a_rack; /* the latter in ranks */
    int *rack_of;              /* by host */
    double *slowness;          /* by host */
    double worst_slowness;

    /* Null and zero on an even network, whose trees are arithmetic. */
    struct branch *branches;        /* by rank, for one tree and then the other */
    struct tree_load tree_loads[2]; /* of the first tree, and the mean of both */
};

/* Ranks with equal labels share a host, and hosts follow their lowest ranks. Labels lie below label_limit. */
xylem_status layout_create(struct layout *layout, int rank, int size, const int *labels, int label_limit);
void layout_destroy(struct layout *layout);

/* racks.c: fits a new layout to the ranks' sites. A host has the first location that its ranks give. After a
 * failure the layout can only be destroyed. */
xylem_status layout_arrange(struct layout *layout, const struct site *site_of_rank);

/* branches.c: `parting` is by host, and says after how many names its location parts from the one before. */
xylem_status layout_grow_trees(struct layout *layout, const int *parting);

/* For a value that is at most one turn out of range. */
static inline int wrap(int value, int size)
{
    if (value < 0)
        return value + size;
    return value < size ? value : value - size;
}

#endif
