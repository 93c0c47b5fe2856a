/* The tree's all-reduce, for algorithms that run it over some of the ranks. */
#ifndef XYLEM_TREE_H
#define XYLEM_TREE_H

#include "algorithms/schedule.h"
#include "algorithms/shapes.h"

/* The tree has at least two ranks, and its inputs together cover every rank of the communicator. */
void allreduce_over_tree(struct schedule *s, struct family family, struct span in, struct span out);

#endif
