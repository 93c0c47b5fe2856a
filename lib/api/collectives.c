/* The entry points of the even collectives, and of send and receive. */
#include "api/check.h"

/* How many times the call's count a buffer holds on this rank. */
enum extent {
    NONE,
    ONE,
    ALL
};

/* Inlined, since each entry point's constants leave little of it. */
__attribute__((always_inline)) static inline xylem_status run(xylem_comm *comm, struct call call,
                                                              const void *in, enum extent in_extent,
                                                              void *out, enum extent out_extent,
                                                              xylem_request **handle)
{
    TRY(check_call(comm, &call, handle));
    struct xylem_request wanted;
    request_init(&wanted, call);
    TRY(attach(&wanted, BUFFER_IN, in, call.count, in_extent == ALL ? comm->size : (int)in_extent));
    TRY(attach(&wanted, BUFFER_OUT, out, call.count, out_extent == ALL ? comm->size : (int)out_extent));
    uint64_t own_share = in_extent == out_extent ? 0 : (uint64_t)comm->rank * call.count;
    TRY(check_overlap(&wanted, in_extent == ALL ? BUFFER_IN : BUFFER_OUT, own_share));
    return comm_run(comm, &wanted, handle);
}

static enum extent at_root(const xylem_comm *comm, int root, enum extent extent)
{
    return comm && comm->rank == root ? extent : NONE;
}

xylem_status xylem_allreduce(xylem_comm *comm, const void *in, void *out, size_t count, xylem_type type,
                             xylem_op op, xylem_request **request)
{
    return reported(
        run(comm, (struct call){OPERATION_ALLREDUCE, type, op, .count = count}, in, ONE, out, ONE, request));
}

/* An all-reduce of one byte that nobody looks at: no rank can have it before all have given theirs. */
xylem_status comm_barrier(xylem_comm *comm, xylem_request **request)
{
    struct call call = {OPERATION_BARRIER, XYLEM_UINT8, XYLEM_BOR, .count = 1, .in_place = true};
    return run(comm, call, NULL, NONE, NULL, NONE, request);
}

xylem_status xylem_barrier(xylem_comm *comm, xylem_request **request)
{
    return reported(comm_barrier(comm, request));
}

xylem_status xylem_reduce(xylem_comm *comm, const void *in, void *out, size_t count, xylem_type type,
                          xylem_op op, int root, xylem_request **request)
{
    struct call call = {OPERATION_REDUCE, type, op, root, .count = count};
    return reported(run(comm, call, in, ONE, out, at_root(comm, root, ONE), request));
}

xylem_status xylem_reduce_scatter(xylem_comm *comm, const void *in, void *out, size_t count_each,
                                  xylem_type type, xylem_op op, xylem_request **request)
{
    return reported(run(comm, (struct call){OPERATION_REDUCE_SCATTER, type, op, .count = count_each}, in, ALL,
                        out, ONE, request));
}

xylem_status xylem_broadcast(xylem_comm *comm, void *data, size_t count, xylem_type type, int root,
                             xylem_request **request)
{
    struct call call = {OPERATION_BROADCAST, type, .root = root, .count = count};
    return reported(run(comm, call, NULL, NONE, data, ONE, request));
}

xylem_status xylem_scatter(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                           int root, xylem_request **request)
{
    struct call call = {OPERATION_SCATTER, type, .root = root, .count = count_each};
    return reported(run(comm, call, in, at_root(comm, root, ALL), out, ONE, request));
}

xylem_status xylem_gather(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                          int root, xylem_request **request)
{
    struct call call = {OPERATION_GATHER, type, .root = root, .count = count_each};
    return reported(run(comm, call, in, ONE, out, at_root(comm, root, ALL), request));
}

xylem_status xylem_allgather(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                             xylem_request **request)
{
    return reported(
        run(comm, (struct call){OPERATION_ALLGATHER, type, .count = count_each}, in, ONE, out, ALL, request));
}

xylem_status xylem_alltoall(xylem_comm *comm, const void *in, void *out, size_t count_each, xylem_type type,
                            xylem_request **request)
{
    return reported(
        run(comm, (struct call){OPERATION_ALLTOALL, type, .count = count_each}, in, ALL, out, ALL, request));
}

static xylem_status run_message(xylem_comm *comm, struct call call, const void *data, int tag, int *source,
                                xylem_request **handle)
{
    TRY(check_call(comm, &call, handle));
    if (tag < 0)
        return refuse(&call, "tag %d is negative", tag);
    struct xylem_request wanted;
    request_init(&wanted, call);
    wanted.tag = tag;
    wanted.source = source;
    TRY(attach(&wanted, call.operation == OPERATION_SEND ? BUFFER_IN : BUFFER_OUT, data, call.count, 1));
    return comm_run(comm, &wanted, handle);
}

xylem_status xylem_send(xylem_comm *comm, const void *data, size_t count, xylem_type type, int peer, int tag,
                        xylem_request **request)
{
    return reported(run_message(comm, (struct call){OPERATION_SEND, type, .root = peer, .count = count}, data,
                                tag, NULL, request));
}

xylem_status xylem_recv(xylem_comm *comm, void *data, size_t count, xylem_type type, int peer, int tag,
                        xylem_request **request)
{
    return reported(run_message(comm, (struct call){OPERATION_RECV, type, .root = peer, .count = count}, data,
                                tag, NULL, request));
}

xylem_status xylem_recv_any(xylem_comm *comm, void *data, size_t count, xylem_type type, int *peer, int tag,
                            xylem_request **request)
{
    struct call call = {OPERATION_RECV, type, .root = xylem_comm_rank(comm), .count = count};
    TRY(reported(check_call(comm, &call, request)));
    return reported(peer ? run_message(comm, call, data, tag, peer, request)
                         : refuse(&call, "%s is null", "peer"));
}
