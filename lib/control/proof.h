/* Tries a route between neighbouring hosts before the job commits to it. Ports can look right and lead
 * nowhere, as a board's management ports do, or an adapter behind a firewall. */
#ifndef XYLEM_PROOF_H
#define XYLEM_PROOF_H

#include "control/job.h"

struct proof {
    int32_t
        *domains; /* by member: the lowest one that it reaches, or -1; parted where nothing came through */
    int from, to; /* the first two members that it parted, or -1... */
    char cause[ERROR_TEXT_BYTES / 2]; /* ...and why */
};

/* Every member calls this. It also marks the devices that led nowhere as doubted. */
xylem_status proof_run(struct job *job, struct rendezvous *rendezvous, size_t route, struct proof *proof);

#endif
