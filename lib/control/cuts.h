/* Chooses whom a shrink leaves out, so that no two survivors are known to be cut off from each other. */
#ifndef XYLEM_CUTS_H
#define XYLEM_CUTS_H

#include "control/roll.h"

enum {
    MOST_CUTS = 8 /* that a rank reports; a later shrink finds the rest */
};

/* The ranks that one rank cannot reach. */
struct cuts {
    uint32_t count;
    int32_t ranks[MOST_CUTS];
};

struct cut {
    int32_t reporter, rank;
};

/* Who stays, of two ranks with equally many cuts. */
enum tie {
    TIE_SPARES_REPORTER, /* the one that fewer ranks have reported, and then the lower */
    TIE_SPARES_LOWER     /* which keeps rank 0, and so a quorum of exactly half */
};

bool cuts_are_well_formed(const struct cuts *cuts, int reporter, int size);

/* Takes ranks out of the set until it holds no pair with a cut, each time the rank that has the most.
 * `list` holds struct cut, and a cut that is listed twice counts once. False if memory runs out. */
bool cuts_separate(struct roll *set, const struct bytes *list, enum tie tie);

#endif
