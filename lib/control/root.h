/* Start-up as the tree's root sees it. */
#ifndef XYLEM_ROOT_H
#define XYLEM_ROOT_H

#include "control/greeting.h"

/* Returns once every rank has its place in the tree, and the welcome is on its way. */
xylem_status root_admit_ranks(struct rendezvous *rendezvous);

#endif
