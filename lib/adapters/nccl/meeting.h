/* How the two ends of a connection find each other. No call blocks: a null connection means "call again". */
#ifndef XYLEM_NCCL_MEETING_H
#define XYLEM_NCCL_MEETING_H

#include "connection.h"

enum {
    SECRET_BYTES = 16
};

/* What NCCL carries from the listener to the caller, in a buffer that may be unaligned. */
struct handle {
    uint64_t protocol;
    uint8_t secret[SECRET_BYTES];
    union address address;
};

struct listener;

xylem_status listener_open(struct origin origin, void *handle, struct listener **out);
xylem_status listener_accept(struct listener *listener, struct connection **connection);
void listener_close(struct listener *listener);

/* Calls with equal handles continue one attempt. */
xylem_status dial(struct origin origin, const void *handle, struct connection **connection);

/* Drops the attempts that this owner has not seen through, and the listeners that it has not closed. */
void meetings_abandon(const void *owner);

#endif
