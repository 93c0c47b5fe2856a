/* The launcher's PMIx server, as a store through which a job's ranks meet. */
#ifndef XYLEM_PMIX_H
#define XYLEM_PMIX_H

#include <xylem.h>

/* The process stays connected until it exits. UNSUPPORTED says that PMIx is not to be had, and why. Whatever
 * this returns, other threads wait until pmix_end_turn, which does nothing without the turn. */
xylem_status pmix_connect(double timeout, int *rank, int *size);
void pmix_end_turn(void);

/* During the turn, for one rendezvous of all the launcher's processes. */
xylem_store pmix_store(void);

/* Such a store keeps the deadline itself, and leaves the thread's last error when it fails. */
bool pmix_owns_store(const xylem_store *store);

#endif
