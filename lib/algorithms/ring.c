/* Ring algorithms: each rank talks only to its two neighbours, and sends the least that is possible. */
#include "algorithms/ring.h"

#include "algorithms/algorithms.h"

/* n-1 steps leave each rank owning one reduced block, and n-1 more pass the blocks round. */
void allreduce_round_ring(struct schedule *s, struct ring ring, struct span in, struct span out)
{
    int n = ring.size;
    struct span largest = part_of(s, out, 0, n);
    struct span turns[2] = {room_for_partial(s, largest), room_for_partial(s, largest)};
    struct span passing = as_partial(s, part_of(s, in, wrap(ring.place - 1, n), n), turns[0]);
    for (int step = 1; step < n; step++) {
        int block = wrap(ring.place - 1 - step, n);
        pass_on(s, ring.next, passing);
        passing = part_of(s, out, block, n);
        if (s->plan->widens && step < n - 1)
            passing = within(turns[step % 2], 0, passing.count);
        receive_reduce(s, ring.previous, passing, part_of(s, in, block, n), step == n - 1);
    }
    for (int step = 1; step < n; step++) {
        pass_on(s, ring.next, passing);
        passing = part_of(s, out, wrap(ring.place - step, n), n);
        receive_from(s, ring.previous, passing);
    }
}

static void allreduce(struct schedule *s)
{
    allreduce_round_ring(s, ring_of(s->layout), message(s, BUFFER_IN), message(s, BUFFER_OUT));
}

static struct load allreduce_load(struct scale scale)
{
    double n = scale.ranks, sent = 2 * (n - 1) / n;
    return (struct load){.steps = 2 * (n - 1),
                         .network_steps = 2 * scale.hosts,
                         .peers = 2,
                         .sent = sent,
                         .host_sent = sent,
                         .reduced = sent / 2,
                         .pieces = n};
}

const struct form ring_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_RING, allreduce, .load = allreduce_load};

/* Partial sums take turns in two scratch blocks: one is on its way while the next is made. */
static void reduce_scatter(struct schedule *s)
{
    const struct layout *layout = s->layout;
    struct ring ring = ring_of(layout);
    uint32_t room = ring.size > 2 || s->plan->widens ? largest_slice(s) : 0;
    struct span turns[2] = {scratch(s, room), scratch(s, ring.size > 3 || s->plan->widens ? room : 0)};
    struct span passing = as_partial(s, share_of(s, BUFFER_IN, ring.previous), turns[1]);
    for (int step = 1; step < ring.size; step++) {
        struct span own = share_of(s, BUFFER_IN, rank_after(layout, layout->rank, -1 - step));
        bool last = step == ring.size - 1;
        pass_on(s, ring.next, passing);
        passing = last ? own_share(s, BUFFER_OUT) : within(turns[(step - 1) % 2], 0, own.count);
        receive_reduce(s, ring.previous, passing, own, last);
    }
}

static void allgather(struct schedule *s)
{
    const struct layout *layout = s->layout;
    struct ring ring = ring_of(layout);
    struct span passing = own_share(s, BUFFER_IN);
    for (int step = 1; step < ring.size; step++) {
        pass_on(s, ring.next, passing);
        passing = share_of(s, BUFFER_OUT, rank_after(layout, layout->rank, -step));
        receive_from(s, ring.previous, passing);
    }
    copy_to(s, share_of(s, BUFFER_OUT, layout->rank), own_share(s, BUFFER_IN));
}

static struct load one_round_load(struct scale scale)
{
    double others = scale.ranks - 1;
    return (struct load){
        .steps = others, .network_steps = scale.hosts, .peers = 2, .sent = others, .host_sent = others};
}

const struct form ring_reduce_scatter = {OPERATION_REDUCE_SCATTER, ALGORITHM_RING, reduce_scatter,
                                         .load = one_round_load};
const struct form ring_allgather = {OPERATION_ALLGATHER, ALGORITHM_RING, allgather, .load = one_round_load};

/* Cut open at the root, the ring is a pipeline: once it is full, every link carries the message once. */
static void broadcast(struct schedule *s)
{
    struct ring ring = ring_of(s->layout);
    struct span data = message(s, BUFFER_OUT);
    if (s->layout->rank != s->call->root)
        receive_from(s, ring.previous, data);
    if (ring.next != s->call->root)
        send_to(s, ring.next, data);
}

static void reduce(struct schedule *s)
{
    struct ring ring = ring_of(s->layout);
    struct span partial = message(s, BUFFER_IN);
    bool is_root = s->layout->rank == s->call->root;
    if (ring.previous != s->call->root) {
        struct span sum = is_root ? message(s, BUFFER_OUT) : scratch(s, partial.count);
        receive_reduce(s, ring.previous, sum, partial, is_root);
        partial = sum;
    }
    if (!is_root)
        send_partial(s, ring.next, partial);
}

static struct load chain_load(struct scale scale)
{
    return (struct load){.steps = scale.ranks - 1,
                         .network_steps = scale.hosts,
                         .peers = 2,
                         .messages = 1,
                         .sent = 1,
                         .host_sent = 1,
                         .fill = scale.ranks - 2};
}

const struct form chain_broadcast = {OPERATION_BROADCAST, ALGORITHM_RING, broadcast, .load = chain_load};
const struct form chain_reduce = {OPERATION_REDUCE, ALGORITHM_RING, reduce, .load = chain_load};
