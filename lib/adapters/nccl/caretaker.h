/* The thread that looks after connections while NCCL does not.
 *
 * NCCL calls only about its own outstanding requests, but a peer may still need this end to acknowledge a
 * write, return credit or answer a goodbye. */
#ifndef XYLEM_NCCL_CARETAKER_H
#define XYLEM_NCCL_CARETAKER_H

#include "connection.h"

xylem_status caretaker_add(struct connection *connection);

/* Once this returns, the thread has let go of it. */
void caretaker_remove(struct connection *connection);

/* One of that owner's connections that has no memory registered, or null. */
struct connection *caretaker_find_unused(const void *owner);

/* For a connection that has become unsettled. */
void caretaker_wake(void);

#endif
