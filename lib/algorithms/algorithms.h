/* The algorithms: each writes one slice's steps for one rank, and does nothing else. */
#ifndef XYLEM_ALGORITHMS_H
#define XYLEM_ALGORITHMS_H

#include "algorithms/schedule.h"
#include "util/settings.h"

generator ring_allreduce, tree_allreduce;

/* How one call runs. All ranks arrive at the same plan. */
struct plan {
    enum algorithm algorithm;
    generator *generate;
    uint64_t slices;
    unsigned lanes; /* slices under way at once */
};

#endif
