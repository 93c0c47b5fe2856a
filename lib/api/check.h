/* Checks of an operation's arguments. Each failure is XYLEM_ERR_ARGUMENT, and names the operation. */
#ifndef XYLEM_CHECK_H
#define XYLEM_CHECK_H

#include "api/comm.h"

/* The communicator, and the call's type, operator and root. Clears the handle. */
xylem_status check_call(const xylem_comm *comm, const struct call *call, xylem_request **handle);

/* Gives the request a buffer of `count` x `times` elements. */
xylem_status attach(struct xylem_request *request, enum buffer buffer, const void *memory, uint64_t count,
                    int times);

/* The buffers must lie apart, or be in place: the smaller starts this many elements into the larger. */
xylem_status check_overlap(struct xylem_request *request, enum buffer larger_one, uint64_t offset);

#define refuse(call, format, ...)                                                                            \
    fail(XYLEM_ERR_ARGUMENT, "%s: " format, operations[(call)->operation].name, __VA_ARGS__)

/* More than any address space, and small enough that sums of counts cannot overflow. */
#define MOST_BYTES (UINT64_C(1) << 56)

#endif
