/* Start-up as the ranks other than the tree's root see it. */
#ifndef XYLEM_JOINING_H
#define XYLEM_JOINING_H

#include "control/greeting.h"

/* Returns once this rank has its place in the tree, and has passed the welcome on. */
xylem_status joining_run(struct rendezvous *rendezvous);

/* Whether the root of another job listens there, whose token and identity are this job's. */
bool joining_finds_twin(struct rendezvous *rendezvous, const union address *address);

#endif
