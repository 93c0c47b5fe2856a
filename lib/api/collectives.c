/* The collectives' entry points: each checks its arguments, picks a plan, and starts a request. */
#include "api/comm.h"

#include "engine/signature.h"
#include "util/types.h"

static xylem_status check_allreduce(const void *in, const void *out, size_t count, xylem_type type,
                                    xylem_op op)
{
    if ((unsigned)type >= TYPE_COUNT)
        return fail(XYLEM_ERR_ARGUMENT, "allreduce: type %d is not a xylem_type", (int)type);
    if ((unsigned)op >= OP_COUNT)
        return fail(XYLEM_ERR_ARGUMENT, "allreduce: operator %d is not a xylem_op", (int)op);
    if (op_is_bitwise(op) && type_is_float(type))
        return fail(XYLEM_ERR_ARGUMENT, "allreduce: %s needs an integer type, not %s", op_name(op),
                    type_name(type));
    if (count > (UINT64_C(1) << 56) / type_bytes(type))
        return fail(XYLEM_ERR_ARGUMENT, "allreduce: count %zu overflows the address space", count);
    if (count && (!in || !out))
        return fail(XYLEM_ERR_ARGUMENT, "allreduce: %s is null", in ? "out" : "in");
    uintptr_t distance = in > out ? (uintptr_t)in - (uintptr_t)out : (uintptr_t)out - (uintptr_t)in;
    if (distance && distance < count * type_bytes(type))
        return fail(XYLEM_ERR_ARGUMENT,
                    "allreduce: in and out overlap in part; for in place, make them equal");
    return XYLEM_OK;
}

xylem_status xylem_allreduce(xylem_comm *comm, const void *in, void *out, size_t count, xylem_type type,
                             xylem_op op, xylem_request **request)
{
    if (request)
        *request = NULL;
    if (!comm)
        return fail(XYLEM_ERR_ARGUMENT, "allreduce: comm is null");
    TRY(check_allreduce(in, out, count, type, op));
    struct xylem_request wanted;
    wanted.call = (struct call){OPERATION_ALLREDUCE, type, op, 0, count, in == out};
    wanted.buffers[BUFFER_IN] = (uint8_t *)in;
    wanted.buffers[BUFFER_OUT] = out;
    wanted.buffer_bytes[BUFFER_IN] = wanted.buffer_bytes[BUFFER_OUT] = count * type_bytes(type);
    wanted.plan = choose_plan(&comm->model, &wanted.call);
    return engine_run(comm->engine, &wanted, request);
}

/* An all-reduce of one byte that nobody looks at: no rank can have it before all have given theirs. */
xylem_status xylem_barrier(xylem_comm *comm, xylem_request **request)
{
    if (request)
        *request = NULL;
    if (!comm)
        return fail(XYLEM_ERR_ARGUMENT, "barrier: comm is null");
    struct xylem_request wanted = {.call = {OPERATION_BARRIER, XYLEM_UINT8, XYLEM_BOR, 0, 1, true}};
    wanted.plan = choose_plan(&comm->model, &wanted.call);
    return engine_run(comm->engine, &wanted, request);
}
