/* Where a communicator's ranks are. Rings and trees are laid over positions, in which a host's ranks are
 * adjacent, so that as few of their edges as possible leave a host. */
#ifndef XYLEM_LAYOUT_H
#define XYLEM_LAYOUT_H

#include <xylem.h>

struct layout {
    int rank, size, hosts;
    int most_on_a_host;
    int *rank_at;     /* by position */
    int *position_of; /* by rank */
    int *host_of;     /* by rank; hosts are numbered in the order of their lowest ranks */
    int *host_start;  /* by host, and one more: its first position */
};

/* Ranks with equal labels share a host. Labels lie below label_limit. */
xylem_status layout_create(struct layout *layout, int rank, int size, const int *labels, int label_limit);
void layout_destroy(struct layout *layout);

/* For a value that is at most one turn out of range. */
static inline int wrap(int value, int size)
{
    if (value < 0)
        return value + size;
    return value < size ? value : value - size;
}

#endif
