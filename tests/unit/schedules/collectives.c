/* What each collective is given, and what it must produce. */
#include "checker.h"
#include "memory.h"
#include "util/numbers.h"

#include <stdlib.h>

/* A buffer holds one share, or one for each rank. */
enum extent {
    UNDESCRIBED,
    ONE,
    ALL,
    ONE_AT_ROOT,
    ALL_AT_ROOT,
    ONE_AT_SENDER,
    ONE_AT_RECEIVER
};

static const enum extent extents[OPERATION_COUNT][2] = {
    [OPERATION_ALLREDUCE] = {ONE, ONE},
    [OPERATION_REDUCE] = {ONE, ONE_AT_ROOT},
    [OPERATION_REDUCE_SCATTER] = {ALL, ONE},
    [OPERATION_REDUCE_SCATTERV] = {ALL, ONE},
    [OPERATION_BROADCAST] = {ONE_AT_ROOT, ONE},
    [OPERATION_SCATTER] = {ALL_AT_ROOT, ONE},
    [OPERATION_SCATTERV] = {ALL_AT_ROOT, ONE},
    [OPERATION_GATHER] = {ONE, ALL_AT_ROOT},
    [OPERATION_GATHERV] = {ONE, ALL_AT_ROOT},
    [OPERATION_ALLGATHER] = {ONE, ALL},
    [OPERATION_ALLGATHERV] = {ONE, ALL},
    [OPERATION_ALLTOALL] = {ALL, ALL},
    [OPERATION_ALLTOALLV] = {ALL, ALL},
    [OPERATION_SEND] = {ONE_AT_SENDER, ONE_AT_RECEIVER},
    [OPERATION_RECV] = {ONE_AT_SENDER, ONE_AT_RECEIVER},
};

static bool is_divided(const struct call *call, enum buffer buffer)
{
    return extents[call->operation][buffer] == ALL || extents[call->operation][buffer] == ALL_AT_ROOT;
}

static bool is_message(const struct call *call)
{
    return call->operation == OPERATION_SEND || call->operation == OPERATION_RECV;
}

static bool has_buffer(const struct call *call, enum buffer buffer, int rank, int size)
{
    switch (extents[call->operation][buffer]) {
    case UNDESCRIBED:
        abort();
    case ONE_AT_ROOT:
    case ALL_AT_ROOT:
        return rank == call->root;
    case ONE_AT_SENDER:
        return rank % 2 == 0 && rank + 1 < size;
    case ONE_AT_RECEIVER:
        return rank % 2;
    default:
        return true;
    }
}

/* The elements that one rank gives another. */
static uint64_t amount(const struct call *call, int from, int to)
{
    if (!operations[call->operation].uneven)
        return call->count;
    uint64_t a = is_divided(call, BUFFER_OUT) ? (uint64_t)from : 0;
    uint64_t b = is_divided(call, BUFFER_IN) ? (uint64_t)to : 0;
    /* In place, a rank must receive from each peer as much as it sends it. */
    uint64_t key = call->in_place ? smaller(a, b) * MOST_RANKS + larger(a, b) : a * MOST_RANKS + b;
    uint64_t dice = scramble(key + call->count);
    const uint64_t amounts[] = {0, smaller(call->count, 1), call->count, dice / 4 % (call->count + 1)};
    return key ? amounts[dice % LENGTH_OF(amounts)] : call->count;
}

static uint64_t stride(const struct call *call)
{
    return call->count + operations[call->operation].uneven;
}

/* The place of a rank's share among the others, and also the rank whose share is at a place. */
static int place(const struct call *call, int rank, int size)
{
    return operations[call->operation].uneven ? size - 1 - rank : rank;
}

static uint64_t share_start(const struct call *call, enum buffer buffer, int rank, int size)
{
    return is_divided(call, buffer) ? (uint64_t)place(call, rank, size) * stride(call) : 0;
}

static uint64_t buffer_count(const struct call *call, enum buffer buffer, int rank, int size)
{
    if (!has_buffer(call, buffer, rank, size))
        return 0;
    return is_divided(call, buffer) ? (uint64_t)size * stride(call) : amount(call, rank, rank);
}

static struct buffers buffers(const struct call *call, int rank, int size)
{
    /* In place, the rank's own share is at one address in both. */
    return (struct buffers){.in_count = buffer_count(call, BUFFER_IN, rank, size),
                            .out_count = buffer_count(call, BUFFER_OUT, rank, size),
                            .in_offset = share_start(call, BUFFER_OUT, rank, size),
                            .out_offset = share_start(call, BUFFER_IN, rank, size)};
}

static struct origin origin(const struct call *call, int rank, int size, uint64_t index)
{
    uint64_t start = share_start(call, BUFFER_IN, rank, size);
    if (!is_divided(call, BUFFER_OUT)) {
        int giver = is_message(call) ? rank - 1 : call->root;
        return (struct origin){operations[call->operation].reduces ? EVERY_RANK : giver, start + index,
                               amount(call, rank, rank) - index};
    }
    int from = place(call, (int)(index / stride(call)), size);
    uint64_t inside = index % stride(call), count = amount(call, from, rank);
    return inside < count ? (struct origin){from, start + inside, count - inside}
                          : (struct origin){NO_RANK, 0, stride(call) - inside};
}

static struct call own_call(const struct call *call, int rank, int size, struct share shares[2][MOST_RANKS])
{
    struct call own = *call;
    if (is_message(call))
        own.root = rank ^ 1;
    if (!operations[call->operation].uneven)
        return own;
    own.count = amount(call, rank, rank);
    for (enum buffer buffer = BUFFER_IN; buffer <= BUFFER_OUT; buffer++) {
        if (!is_divided(call, buffer) || !has_buffer(call, buffer, rank, size))
            continue;
        own.shares[buffer] = shares[buffer];
        for (int peer = 0; peer < size; peer++) {
            uint64_t count = buffer == BUFFER_IN ? amount(call, rank, peer) : amount(call, peer, rank);
            shares[buffer][peer] = (struct share){count ? share_start(call, buffer, peer, size) : 0, count};
            own.count = larger(own.count, count);
        }
    }
    return own;
}

const struct collective as_documented = {buffers, origin, own_call};
