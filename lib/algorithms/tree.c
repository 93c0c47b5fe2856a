/* Tree all-reduce: reduce up a binary tree, and broadcast down it. */
#include "algorithms/algorithms.h"

void tree_allreduce(struct schedule *s)
{
    const struct layout *layout = s->layout;
    int n = layout->size, me = layout->position_of[layout->rank];
    struct span in = slice_of(s, BUFFER_IN, 0, s->call->count),
                out = slice_of(s, BUFFER_OUT, 0, s->call->count);
    int first_child = 2 * me + 1, children_end = first_child + 2 < n ? first_child + 2 : n;

    struct span partial = in;
    if (me == 0 || first_child < n) {
        operand(s, in);
        for (int child = first_child; child < children_end; child++)
            operand(s, borrow_from(s, layout->rank_at[child], in.count));
        reduce_to(s, out, me == 0);
        partial = out;
    }
    if (me > 0) {
        send_to(s, layout->rank_at[(me - 1) / 2], partial);
        receive_from(s, layout->rank_at[(me - 1) / 2], out);
    }
    for (int child = first_child; child < children_end; child++)
        send_to(s, layout->rank_at[child], out);
}
