/* Operations in which each share goes straight from one rank to one other. */
#include "algorithms/algorithms.h"

static void send_share(struct schedule *s, int peer)
{
    if (has_share(s, BUFFER_IN, peer))
        send_to(s, peer, share_of(s, BUFFER_IN, peer));
}

static void receive_share(struct schedule *s, int peer)
{
    if (has_share(s, BUFFER_OUT, peer))
        receive_from(s, peer, share_of(s, BUFFER_OUT, peer));
}

static void scatter(struct schedule *s)
{
    if (s->layout->rank != s->call->root) {
        receive_from(s, s->call->root, own_share(s, BUFFER_OUT));
        return;
    }
    for (int turn = 1; turn < s->layout->size; turn++)
        send_share(s, peer_in_turn(s, turn));
    copy_to(s, own_share(s, BUFFER_OUT), share_of(s, BUFFER_IN, s->call->root));
}

static void gather(struct schedule *s)
{
    if (s->layout->rank != s->call->root) {
        send_to(s, s->call->root, own_share(s, BUFFER_IN));
        return;
    }
    for (int turn = 1; turn < s->layout->size; turn++)
        receive_share(s, peer_in_turn(s, turn));
    copy_to(s, share_of(s, BUFFER_OUT, s->call->root), own_share(s, BUFFER_IN));
}

static struct load rooted_load(struct scale scale)
{
    double others = scale.ranks - 1;
    return (struct load){.steps = 1,
                         .messages = others,
                         .mean_messages = 1,
                         .sent = others,
                         .mean_sent = 1,
                         .host_sent = scale.ranks - scale.per_host,
                         .fan = others};
}

/* A share arrives where the one for its sender still lies, so it is borrowed until that one has gone. */
static void alltoall_in_place(struct schedule *s)
{
    uint32_t loan = s->step_count;
    for (int turn = 1; turn < s->layout->size; turn++) {
        int peer = peer_in_turn(s, turn);
        if (has_share(s, BUFFER_IN, peer)) {
            borrow_from(s, peer, share_of(s, BUFFER_OUT, peer).count);
            send_before_overwriting(s, peer, share_of(s, BUFFER_IN, peer), share_of(s, BUFFER_OUT, peer));
        }
    }
    for (uint32_t end = s->step_count; loan + 1 < end; loan += 2)
        copy_to(s, share_of(s, BUFFER_OUT, s->steps[loan].peer), s->steps[loan].span);
}

static void alltoall(struct schedule *s)
{
    if (s->call->in_place) {
        alltoall_in_place(s);
        return;
    }
    for (int turn = 1; turn < s->layout->size; turn++)
        send_share(s, peer_in_turn(s, turn));
    for (int turn = 1; turn < s->layout->size; turn++)
        receive_share(s, peer_in_turn(s, -turn));
    copy_to(s, share_of(s, BUFFER_OUT, s->layout->rank), share_of(s, BUFFER_IN, s->layout->rank));
}

static struct load alltoall_load(struct scale scale)
{
    double others = scale.ranks - 1;
    return (struct load){.steps = 1,
                         .messages = others,
                         .sent = others,
                         .host_sent = scale.per_host * (scale.ranks - scale.per_host),
                         .fan = others};
}

static void send_body(struct schedule *s)
{
    send_to(s, s->call->root, message(s, BUFFER_IN));
}

static void receive_body(struct schedule *s)
{
    receive_from(s, s->call->root, message(s, BUFFER_OUT));
}

static struct load body_load(struct scale scale)
{
    (void)scale;
    return (struct load){.steps = 1, .peers = 1, .sent = 1, .host_sent = 1};
}

const struct form pairwise_scatter = {OPERATION_SCATTER, ALGORITHM_DIRECT, scatter, .load = rooted_load};
const struct form pairwise_scatterv = {OPERATION_SCATTERV, ALGORITHM_DIRECT, scatter, .load = rooted_load};
const struct form pairwise_gather = {OPERATION_GATHER, ALGORITHM_DIRECT, gather, .load = rooted_load};
const struct form pairwise_gatherv = {OPERATION_GATHERV, ALGORITHM_DIRECT, gather, .load = rooted_load};
const struct form pairwise_alltoall = {OPERATION_ALLTOALL, ALGORITHM_DIRECT, alltoall, .load = alltoall_load};
const struct form pairwise_alltoallv = {OPERATION_ALLTOALLV, ALGORITHM_DIRECT, alltoall,
                                        .load = alltoall_load};
const struct form pairwise_send = {OPERATION_SEND, ALGORITHM_DIRECT, send_body, .load = body_load};
const struct form pairwise_recv = {OPERATION_RECV, ALGORITHM_DIRECT, receive_body, .load = body_load};
