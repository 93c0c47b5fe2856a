/* Lists of ranks, and their short form for people. */
#ifndef INFO_RANKS_H
#define INFO_RANKS_H

#include "util/text.h"

/* Its owner frees `items`. */
struct ranks {
    int *items;
    size_t count;
};

void ranks_add(struct ranks *ranks, int rank);

/* Sorts them, and drops repeats. */
void ranks_tidy(struct ranks *ranks);

/* "rank 3", "ranks 0-7, 9" or "125 ranks (0-992 by 8)", cut short if it is long. It tidies them first. */
struct phrase ranks_fold(struct ranks *ranks);

#endif
