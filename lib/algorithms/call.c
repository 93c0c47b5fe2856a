/* What sets each operation apart. */
#include "algorithms/call.h"

const struct operation_facts operations[OPERATION_COUNT] = {
    [OPERATION_ALLREDUCE] = {"allreduce", OPERATION_ALLREDUCE, .reduces = true},
    [OPERATION_BARRIER] = {"barrier", OPERATION_ALLREDUCE},
    [OPERATION_REDUCE] = {"reduce", OPERATION_REDUCE, .reduces = true, .rooted = true},
    [OPERATION_REDUCE_SCATTER] = {"reduce_scatter", OPERATION_REDUCE_SCATTER, .reduces = true},
    [OPERATION_BROADCAST] = {"broadcast", OPERATION_BROADCAST, .rooted = true},
    [OPERATION_SCATTER] = {"scatter", OPERATION_SCATTER, .rooted = true},
    [OPERATION_GATHER] = {"gather", OPERATION_GATHER, .rooted = true},
    [OPERATION_ALLGATHER] = {"allgather", OPERATION_ALLGATHER},
    [OPERATION_ALLTOALL] = {"alltoall", OPERATION_ALLTOALL},
    [OPERATION_REDUCE_SCATTERV] = {"reduce_scatterv", OPERATION_REDUCE_SCATTER, .reduces = true,
                                   .uneven = true},
    [OPERATION_ALLGATHERV] = {"allgatherv", OPERATION_ALLGATHER, .uneven = true},
    [OPERATION_SCATTERV] = {"scatterv", OPERATION_SCATTERV, .rooted = true, .uneven = true, .pairwise = true},
    [OPERATION_GATHERV] = {"gatherv", OPERATION_GATHERV, .rooted = true, .uneven = true, .pairwise = true},
    [OPERATION_ALLTOALLV] = {"alltoallv", OPERATION_ALLTOALLV, .uneven = true, .pairwise = true},
    [OPERATION_SPLIT] = {"comm_split", OPERATION_ALLGATHER},
    [OPERATION_SEND] = {"send", OPERATION_SEND},
    [OPERATION_RECV] = {"recv", OPERATION_RECV},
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
