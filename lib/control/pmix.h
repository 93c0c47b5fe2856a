/* The launcher's PMIx server, as a store through which a job's ranks meet. */
#ifndef XYLEM_PMIX_H
#define XYLEM_PMIX_H

#include <xylem.h>

/* The process stays connected until it exits. UNSUPPORTED says that PMIx is not to be had, and why. */
xylem_status pmix_connect(double timeout, int *rank, int *size);

/* After pmix_connect, for one rendezvous of all the launcher's processes. Other threads wait for their turn
 * until it is closed. */
void pmix_open_store(double timeout, xylem_store *store);
void pmix_close_store(void);

/* Such a store keeps the deadline itself, and leaves the thread's last error when it fails. */
bool pmix_owns_store(const xylem_store *store);

#endif
