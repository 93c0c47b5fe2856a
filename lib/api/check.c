/* Checks of an operation's arguments. They are inline because each entry point's constants leave little of
 * them. */
#include "api/check.h"

#include "util/types.h"

#include <inttypes.h>

static const char *buffer_name(const struct call *call, enum buffer buffer)
{
    if (call->operation == OPERATION_BROADCAST || call->operation >= OPERATION_SEND)
        return "data";
    return buffer == BUFFER_IN ? "in" : "out";
}

inline xylem_status check_call(const xylem_comm *comm, const struct call *call, xylem_request **handle)
{
    if (handle)
        *handle = NULL;
    if (!comm)
        return refuse(call, "%s is null", "comm");
    if ((unsigned)call->type >= TYPE_COUNT)
        return refuse(call, "type %d is not a xylem_type", (int)call->type);
    if ((unsigned)call->op >= OP_COUNT)
        return refuse(call, "operator %d is not a xylem_op", (int)call->op);
    if (op_is_bitwise(call->op) && type_is_float(call->type))
        return refuse(call, "%s needs an integer type, not %s", op_name(call->op), type_name(call->type));
    if (call->root < 0 || call->root >= comm->size)
        return refuse(call, "%s %d is not a rank; they run from 0 to %d",
                      operations[call->operation].rooted ? "root" : "peer", call->root, comm->size - 1);
    return XYLEM_OK;
}

inline xylem_status attach(struct xylem_request *request, enum buffer buffer, const void *memory,
                           uint64_t count, int times)
{
    const struct call *call = &request->call;
    uint64_t bytes;
    if (__builtin_mul_overflow(count, (uint64_t)times * type_bytes(call->type), &bytes) ||
        bytes > MOST_BYTES || bytes > UINTPTR_MAX - (uintptr_t)memory)
        return refuse(call, "count %" PRIu64 " overflows the address space", count);
    if (bytes && !memory)
        return refuse(call, "%s is null", buffer_name(call, buffer));
    request->buffers[buffer] = (uint8_t *)memory;
    request->buffer_bytes[buffer] = bytes;
    return XYLEM_OK;
}

inline xylem_status check_overlap(struct xylem_request *request, enum buffer larger_one, uint64_t offset)
{
    enum buffer smaller_one = larger_one == BUFFER_IN ? BUFFER_OUT : BUFFER_IN;
    uintptr_t large = (uintptr_t)request->buffers[larger_one],
              small = (uintptr_t)request->buffers[smaller_one];
    size_t large_bytes = request->buffer_bytes[larger_one], small_bytes = request->buffer_bytes[smaller_one];
    if (!large_bytes || !small_bytes || large + large_bytes <= small || small + small_bytes <= large)
        return XYLEM_OK;
    request->call.in_place = small == large + offset * type_bytes(request->call.type);
    if (request->call.in_place)
        return XYLEM_OK;
    if (large_bytes == small_bytes && offset == 0)
        return refuse(&request->call, "in and out overlap in part; for in place, %s", "make them equal");
    return refuse(&request->call, "in and out overlap; for in place, %s must be this rank's share of %s",
                  buffer_name(&request->call, smaller_one), buffer_name(&request->call, larger_one));
}
