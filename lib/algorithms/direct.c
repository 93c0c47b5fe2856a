/* Direct algorithms: every rank exchanges with every other, which on one host means reading it in place. */
#include "algorithms/direct.h"

#include "algorithms/algorithms.h"

void reduce_from_all(struct schedule *s, struct span destination, struct span own)
{
    for (int rank = 0; rank < s->layout->size; rank++)
        operand(s, rank == s->layout->rank ? own : borrow_from(s, rank, own.count));
    reduce_to(s, destination, true);
}

static void send_to_all(struct schedule *s, struct span data)
{
    for (int turn = 1; turn < s->layout->size; turn++)
        send_to(s, peer_in_turn(s, turn), data);
}

/* What a rank's link carries if it sends each other rank this much. */
static struct load to_each_other(struct scale scale, double steps, double amount)
{
    double others = scale.ranks - 1;
    return (struct load){.steps = steps,
                         .messages = steps * others,
                         .sent = amount * others,
                         .host_sent = amount * scale.per_host * (scale.ranks - scale.per_host),
                         .fan = others};
}

/* Every rank reduces everything: one step, which wins while the message is small or there are two ranks. */
static void allreduce_whole(struct schedule *s)
{
    struct span in = message(s, BUFFER_IN), out = message(s, BUFFER_OUT);
    for (int turn = 1; turn < s->layout->size; turn++)
        send_before_overwriting(s, peer_in_turn(s, turn), in, out);
    reduce_from_all(s, out, in);
}

static struct load allreduce_whole_load(struct scale scale)
{
    struct load load = to_each_other(scale, 1, 1);
    load.reduced = load.sent;
    return load;
}

static void reduce_own_part(struct schedule *s, struct span destination)
{
    int n = s->layout->size;
    struct span in = message(s, BUFFER_IN);
    for (int turn = 1; turn < n; turn++)
        send_to(s, peer_in_turn(s, turn), part_of(s, in, peer_in_turn(s, turn), n));
    reduce_from_all(s, destination, part_of(s, in, s->layout->rank, n));
}

static void collect_parts(struct schedule *s, struct span out)
{
    for (int turn = 1; turn < s->layout->size; turn++)
        receive_from(s, peer_in_turn(s, -turn), part_of(s, out, peer_in_turn(s, -turn), s->layout->size));
}

/* Each rank reduces its own part and hands it to the others: the ring's bytes in two steps. */
static void allreduce(struct schedule *s)
{
    struct span out = message(s, BUFFER_OUT), own = part_of(s, out, s->layout->rank, s->layout->size);
    reduce_own_part(s, own);
    send_to_all(s, own);
    collect_parts(s, out);
}

static void reduce(struct schedule *s)
{
    struct span out = message(s, BUFFER_OUT), own = part_of(s, out, s->layout->rank, s->layout->size);
    bool is_root = s->layout->rank == s->call->root;
    if (!is_root)
        own = scratch(s, own.count);
    reduce_own_part(s, own);
    if (is_root)
        collect_parts(s, out);
    else
        send_to(s, s->call->root, own);
}

static struct load in_parts_load(struct scale scale)
{
    struct load load = to_each_other(scale, 2, 2 / scale.ranks);
    load.reduced = load.sent / 2;
    load.pieces = scale.ranks;
    return load;
}

static void reduce_scatter(struct schedule *s)
{
    for (int turn = 1; turn < s->layout->size; turn++)
        send_to(s, peer_in_turn(s, turn), share_of(s, BUFFER_IN, peer_in_turn(s, turn)));
    reduce_from_all(s, own_share(s, BUFFER_OUT), share_of(s, BUFFER_IN, s->layout->rank));
}

static void allgather(struct schedule *s)
{
    send_to_all(s, own_share(s, BUFFER_IN));
    for (int turn = 1; turn < s->layout->size; turn++)
        receive_from(s, peer_in_turn(s, -turn), share_of(s, BUFFER_OUT, peer_in_turn(s, -turn)));
    copy_to(s, share_of(s, BUFFER_OUT, s->layout->rank), own_share(s, BUFFER_IN));
}

static struct load shares_load(struct scale scale)
{
    return to_each_other(scale, 1, 1);
}

static void broadcast(struct schedule *s)
{
    if (s->layout->rank == s->call->root)
        send_to_all(s, message(s, BUFFER_OUT));
    else
        receive_from(s, s->call->root, message(s, BUFFER_OUT));
}

static struct load broadcast_load(struct scale scale)
{
    /* On one host the readers do the work, side by side, from a single copy. */
    return (struct load){.steps = 1,
                         .messages = scale.ranks - 1,
                         .mean_messages = 1,
                         .sent = scale.hosts > 1 ? scale.ranks - 1 : 1,
                         .mean_sent = 1,
                         .host_sent = scale.ranks - scale.per_host};
}

const struct form direct_allreduce_whole = {OPERATION_ALLREDUCE,  ALGORITHM_DIRECT,      allreduce_whole,
                                            allreduce_whole_load, .in_rank_order = true, .variant = "whole"};
const struct form direct_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_DIRECT, allreduce, in_parts_load,
                                      .in_rank_order = true};
const struct form direct_reduce = {OPERATION_REDUCE, ALGORITHM_DIRECT, reduce, in_parts_load,
                                   .in_rank_order = true};
const struct form direct_reduce_scatter = {OPERATION_REDUCE_SCATTER, ALGORITHM_DIRECT, reduce_scatter,
                                           shares_load, .in_rank_order = true};
const struct form direct_allgather = {OPERATION_ALLGATHER, ALGORITHM_DIRECT, allgather, .load = shares_load};
const struct form direct_broadcast = {OPERATION_BROADCAST, ALGORITHM_DIRECT, broadcast,
                                      .load = broadcast_load};
