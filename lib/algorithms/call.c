/* What sets each operation apart. */
#include "algorithms/call.h"

const struct operation_facts operations[OPERATION_COUNT] = {
    [OPERATION_ALLREDUCE] = {"allreduce", .runs_as = OPERATION_ALLREDUCE, .reduces = true},
    [OPERATION_BARRIER] = {"barrier", .runs_as = OPERATION_ALLREDUCE},
    [OPERATION_REDUCE] = {"reduce", .runs_as = OPERATION_REDUCE, .reduces = true, .rooted = true},
    [OPERATION_REDUCE_SCATTER] = {"reduce_scatter", .runs_as = OPERATION_REDUCE_SCATTER, .reduces = true},
    [OPERATION_BROADCAST] = {"broadcast", .runs_as = OPERATION_BROADCAST, .rooted = true},
    [OPERATION_SCATTER] = {"scatter", .runs_as = OPERATION_SCATTER, .rooted = true},
    [OPERATION_GATHER] = {"gather", .runs_as = OPERATION_GATHER, .rooted = true},
    [OPERATION_ALLGATHER] = {"allgather", .runs_as = OPERATION_ALLGATHER},
    [OPERATION_ALLTOALL] = {"alltoall", .runs_as = OPERATION_ALLTOALL},
    [OPERATION_REDUCE_SCATTERV] = {"reduce_scatterv", .runs_as = OPERATION_REDUCE_SCATTER, .reduces = true,
                                   .uneven = true},
    [OPERATION_ALLGATHERV] = {"allgatherv", .runs_as = OPERATION_ALLGATHER, .uneven = true},
    [OPERATION_SCATTERV] = {"scatterv", .runs_as = OPERATION_SCATTERV, .rooted = true, .uneven = true,
                            .pairwise = true},
    [OPERATION_GATHERV] = {"gatherv", .runs_as = OPERATION_GATHERV, .rooted = true, .uneven = true,
                           .pairwise = true},
    [OPERATION_ALLTOALLV] = {"alltoallv", .runs_as = OPERATION_ALLTOALLV, .uneven = true, .pairwise = true},
    [OPERATION_SPLIT] = {"comm_split", .runs_as = OPERATION_ALLGATHER},
    [OPERATION_SEND] = {"send", .runs_as = OPERATION_SEND},
    [OPERATION_RECV] = {"recv", .runs_as = OPERATION_RECV},
};

uint64_t call_pair_count(const struct call *call, bool sends, int rank, int peer)
{
    if (!operations[call->operation].pairwise)
        return 0;
    const struct share *shares = call->shares[sends ? 0 : 1];
    if (shares)
        return shares[peer].count;
    bool with_root = rank != call->root && peer == call->root;
    return with_root && sends == (call->operation == OPERATION_GATHERV) ? call->count : 0;
}
