/* The launcher's PMIx server, as a store through which a job's ranks meet. */
#ifndef XYLEM_PMIX_H
#define XYLEM_PMIX_H

#include <xylem.h>

/* UNSUPPORTED says that PMIx is not to be had, and why. Whatever this returns, other threads wait for their
 * turn until pmix_end_turn. */
xylem_status pmix_connect(double timeout, int *rank, int *size);

/* This may disconnect, and a server fails any fence during which a client leaves. So all ranks must have left
 * the last fence, and must wait for each other before the next. Without the turn it does nothing. */
void pmix_end_turn(void);

/* During the turn, for one rendezvous of all the launcher's processes. */
xylem_store pmix_store(void);

/* Such a store keeps the deadline itself, and leaves the thread's last error when it fails. */
bool pmix_owns_store(const xylem_store *store);

#endif
