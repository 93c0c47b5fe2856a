/* Picks how a call runs, from a model of the links that all ranks share. */
#include "tuning/choose.h"

#include "util/numbers.h"
#include "util/types.h"

enum {
    LANES = 4
};

struct plan choose_plan(const struct model *model, const struct call *call)
{
    uint64_t bytes = call->count * type_bytes(call->type), n = (uint64_t)model->ranks;
    double transfer = (double)bytes / model->bandwidth;
    double ring = 2 * (double)(n - 1) * (model->latency + transfer / (double)n);
    double tree = 2 * log2_down(n) * model->latency + 3 * transfer;
    bool use_ring = model->forced == ALGORITHM_AUTO ? ring <= tree : model->forced == ALGORITHM_RING;
    if (use_ring && n > 1)
        return (struct plan){ALGORITHM_RING, ring_allreduce,
                             larger(divide_up(bytes, n * model->chunk_bytes), 1), LANES};
    return (struct plan){use_ring ? ALGORITHM_RING : ALGORITHM_TREE, tree_allreduce,
                         larger(divide_up(bytes, model->chunk_bytes), 1), LANES};
}
