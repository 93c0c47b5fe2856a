/* What each collective is given, and what it must produce. */
#include "checker.h"

static struct buffers equal_buffers(const struct call *call, int rank, int size)
{
    (void)rank;
    (void)size;
    return (struct buffers){.in_count = call->count, .out_count = call->count};
}

static struct origin reduced_at_same_index(const struct call *call, int rank, int size, uint64_t index)
{
    (void)rank;
    (void)size;
    return (struct origin){EVERY_RANK, index, call->count - index};
}

const struct collective allreduce = {OPERATION_ALLREDUCE, equal_buffers, reduced_at_same_index,
                                     .same_on_all_ranks = true};
