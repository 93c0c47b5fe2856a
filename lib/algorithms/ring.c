/* Ring all-reduce: n-1 steps leave each rank owning one reduced block, and n-1 more pass the blocks round.
 * Each rank sends 2(n-1)/n of the message, the least possible. */
#include "algorithms/algorithms.h"

void ring_allreduce(struct schedule *s)
{
    const struct layout *layout = s->layout;
    int n = layout->size, me = layout->position_of[layout->rank];
    int next = layout->rank_at[wrap(me + 1, n)], previous = layout->rank_at[wrap(me - 1, n)];
    struct span in = slice_of(s, BUFFER_IN, 0, s->call->count),
                out = slice_of(s, BUFFER_OUT, 0, s->call->count);

    struct span passing = part_of(s, in, wrap(me - 1, n), n);
    for (int step = 1; step < n; step++) {
        int block = wrap(me - 1 - step, n);
        send_to(s, next, passing);
        passing = part_of(s, out, block, n);
        receive_reduce(s, previous, passing, part_of(s, in, block, n), step == n - 1);
    }
    for (int step = 1; step < n; step++) {
        send_to(s, next, passing);
        passing = part_of(s, out, wrap(me - step, n), n);
        receive_from(s, previous, passing);
    }
}
