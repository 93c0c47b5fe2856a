/* Shares a host's adapters out among its ranks, so that links grow with peers and not with adapters. */
#ifndef XYLEM_SHARING_H
#define XYLEM_SHARING_H

#include "control/job.h"

/* Marks as spare the devices that this member leaves to the others on its host. */
void sharing_choose_own_devices(const struct job *job, struct route *route);

#endif
