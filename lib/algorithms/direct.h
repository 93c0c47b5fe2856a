/* The reduction of every algorithm in which a rank hears from all others at once. */
#ifndef XYLEM_DIRECT_H
#define XYLEM_DIRECT_H

#include "algorithms/schedule.h"

/* destination = rank 0's op rank 1's op ..., with `own` in this rank's place. The order is fixed, and so is
 * the result, whichever rank does it for whichever part of a message. */
void reduce_from_all(struct schedule *s, struct span destination, struct span own);

#endif
