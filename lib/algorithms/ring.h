/* The ring's all-reduce, for algorithms that run it over some of the ranks. */
#ifndef XYLEM_RING_H
#define XYLEM_RING_H

#include "algorithms/schedule.h"
#include "algorithms/shapes.h"

/* The ring has at least two ranks, and its inputs together cover every rank of the communicator. */
void allreduce_round_ring(struct schedule *s, struct ring ring, struct span in, struct span out);

#endif
