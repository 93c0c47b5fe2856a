/* The baseline: one root reduces everything, and for an all-reduce sends everybody the result. */
#include "algorithms/algorithms.h"
#include "algorithms/direct.h"

static void reduce(struct schedule *s)
{
    if (s->layout->rank == s->call->root)
        reduce_from_all(s, message(s, BUFFER_OUT), message(s, BUFFER_IN));
    else
        send_to(s, s->call->root, message(s, BUFFER_IN));
}

static void allreduce(struct schedule *s)
{
    reduce(s);
    direct_broadcast.generate(s);
}

static struct load reduce_load(struct scale scale)
{
    double others = scale.ranks - 1;
    return (struct load){.steps = 1,
                         .messages = others,
                         .mean_messages = others / scale.ranks,
                         .sent = others,
                         .mean_sent = others / scale.ranks,
                         .host_sent = scale.ranks - scale.per_host,
                         .reduced = others,
                         .fan = others};
}

/* The root's link carries the way in and the way out at once, but only if there is a next slice. */
static struct load allreduce_load(struct scale scale)
{
    struct load load = reduce_load(scale);
    load.steps = 2;
    load.mean_messages *= 2;
    load.mean_sent *= 2;
    load.fill = load.sent;
    return load;
}

const struct form naive_reduce = {OPERATION_REDUCE, ALGORITHM_NAIVE, reduce, reduce_load,
                                  .in_rank_order = true};
/* It does reduce in rank order, but reproducible mode also promises to send no more than the ring does. */
const struct form naive_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_NAIVE, allreduce, allreduce_load,
                                     .in_rank_order = false};
