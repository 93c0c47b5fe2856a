/* Every collective on a communicator of one rank. */
#include "algorithms/algorithms.h"

static struct span only_share(const struct schedule *s, enum buffer buffer)
{
    return s->call->shares[buffer] ? share_of(s, buffer, 0) : own_share(s, buffer);
}

void run_alone(struct schedule *s)
{
    if (s->call->operation == OPERATION_BROADCAST)
        return;
    if (!operations[s->call->operation].reduces) {
        copy_to(s, only_share(s, BUFFER_OUT), only_share(s, BUFFER_IN));
        return;
    }
    /* Not a copy, because a NaN must come out canonical. */
    operand(s, only_share(s, BUFFER_IN));
    reduce_to(s, only_share(s, BUFFER_OUT), true);
}
