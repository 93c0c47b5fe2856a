/* The table of collectives. A new one needs a row here, and nothing elsewhere. */
#include "collectives.h"

#include <string.h>

static xylem_status call_allreduce(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_allreduce(t->comm, in, out, t->count, t->type, t->op, request);
}

static xylem_status call_reduce(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_reduce(t->comm, in, out, t->count, t->type, t->op, t->root, request);
}

static xylem_status call_reduce_scatter(const struct trial *t, const void *in, void *out,
                                        xylem_request **request)
{
    return xylem_reduce_scatter(t->comm, in, out, t->count, t->type, t->op, request);
}

static xylem_status call_broadcast(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_broadcast(t->comm, t->rank == t->root ? (void *)in : out, t->count, t->type, t->root,
                           request);
}

static xylem_status call_scatter(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_scatter(t->comm, in, out, t->count, t->type, t->root, request);
}

static xylem_status call_gather(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_gather(t->comm, in, out, t->count, t->type, t->root, request);
}

static xylem_status call_allgather(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_allgather(t->comm, in, out, t->count, t->type, request);
}

static xylem_status call_alltoall(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_alltoall(t->comm, in, out, t->count, t->type, request);
}

static xylem_status call_reduce_scatterv(const struct trial *t, const void *in, void *out,
                                         xylem_request **request)
{
    return xylem_reduce_scatterv(t->comm, in, out, t->counts, t->offsets, t->type, t->op, request);
}

static xylem_status call_scatterv(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_scatterv(t->comm, in, t->counts, t->offsets, out, t->counts[t->rank], t->type, t->root,
                          request);
}

static xylem_status call_gatherv(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_gatherv(t->comm, in, t->counts[t->rank], out, t->counts, t->offsets, t->type, t->root,
                         request);
}

static xylem_status call_allgatherv(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_allgatherv(t->comm, in, out, t->counts, t->offsets, t->type, request);
}

static xylem_status call_alltoallv(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    return xylem_alltoallv(t->comm, in, t->counts, t->offsets, out, t->counts, t->offsets, t->type, request);
}

static xylem_status call_alltoallv_by_traffic(const struct trial *t, const void *in, void *out,
                                              xylem_request **request)
{
    return xylem_alltoallv(t->comm, in, t->counts, t->offsets, out, t->received_counts, t->received_offsets,
                           t->type, request);
}

static int previous_rank(const struct trial *t)
{
    return (t->rank + t->ranks - 1) % t->ranks;
}

/* The receive starts first, because a send may wait for it. */
static xylem_status exchange(const struct trial *t, const void *in, int to, void *out, int from, size_t count,
                             xylem_request **requests)
{
    xylem_request *receive = NULL;
    xylem_status status =
        xylem_recv(t->comm, out, count, t->type, from, 0, requests ? &requests[1] : &receive);

    if (status != XYLEM_OK)
        return status;
    status = xylem_send(t->comm, in, count, t->type, to, 0, requests);
    xylem_status received = receive ? xylem_wait(receive) : XYLEM_OK;
    return status != XYLEM_OK ? status : received;
}

/* The send goes first, because it holds the stream only for its copy, and a receive holds it to the end. */
static xylem_status queue_exchange(const struct trial *t, const void *in, int to, void *out, int from)
{
    xylem_status status = xylem_send(t->comm, in, t->count, t->type, to, 0, NULL);

    return status != XYLEM_OK ? status : xylem_recv(t->comm, out, t->count, t->type, from, 0, NULL);
}

static xylem_status call_sendrecv(const struct trial *t, const void *in, void *out, xylem_request **requests)
{
    int next = (t->rank + 1) % t->ranks;

    if (t->on_stream)
        return queue_exchange(t, in, next, out, previous_rank(t));
    return exchange(t, in, next, out, previous_rank(t), t->count, requests);
}

/* An all-gather made of sends and receives. Each step sends what the last received, so the call blocks. */
static xylem_status call_hypercube(const struct trial *t, const void *in, void *out, xylem_request **requests)
{
    size_t share_bytes = t->count * formats[t->type].bytes;
    char *shares = out, *own = shares + (size_t)t->rank * share_bytes;
    xylem_status status = XYLEM_OK;

    (void)requests;
    if (own != in)
        memcpy(own, in, share_bytes);
    for (int held = 1; status == XYLEM_OK && held < t->ranks; held *= 2) {
        int peer = t->rank ^ held;
        status = exchange(t, shares + (size_t)(t->rank - t->rank % held) * share_bytes, peer,
                          shares + (size_t)(peer - peer % held) * share_bytes, peer, t->count * (size_t)held,
                          NULL);
    }
    return status;
}

static xylem_status call_barrier(const struct trial *t, const void *in, void *out, xylem_request **request)
{
    (void)in;
    (void)out;
    return xylem_barrier(t->comm, request);
}

static struct origin whole_reduction(const struct trial *t, int share)
{
    (void)t;
    (void)share;
    return (struct origin){ALL_RANKS, 0};
}

static struct origin own_share_of_reduction(const struct trial *t, int share)
{
    (void)share;
    return (struct origin){ALL_RANKS, t->offsets[t->rank]};
}

static struct origin input_of_root(const struct trial *t, int share)
{
    (void)share;
    return (struct origin){t->root, 0};
}

static struct origin own_share_of_root(const struct trial *t, int share)
{
    (void)share;
    return (struct origin){t->root, t->offsets[t->rank]};
}

static struct origin input_of_each(const struct trial *t, int share)
{
    (void)t;
    return (struct origin){share, 0};
}

static struct origin own_share_of_each(const struct trial *t, int share)
{
    return (struct origin){share, trial_share(t, share, t->rank).offset};
}

static struct origin input_of_previous(const struct trial *t, int share)
{
    (void)share;
    return (struct origin){previous_rank(t), 0};
}

static double all_but_own_share(int ranks)
{
    return (ranks - 1.0) / ranks;
}

static double twice_all_but_own_share(int ranks)
{
    return 2 * all_but_own_share(ranks);
}

static double whole_message(int ranks)
{
    (void)ranks;
    return 1;
}

const struct collective collectives[] = {
    {.name = "allreduce",
     .input = {OWN_SHARE, EVERY_RANK},
     .output = {OWN_SHARE, EVERY_RANK},
     .reduces = true,
     .call = call_allreduce,
     .expect = whole_reduction,
     .bus_factor = twice_all_but_own_share},
    {.name = "reduce",
     .input = {OWN_SHARE, EVERY_RANK},
     .output = {OWN_SHARE, ROOT_ONLY},
     .reduces = true,
     .call = call_reduce,
     .expect = whole_reduction,
     .bus_factor = whole_message},
    {.name = "reduce_scatter",
     .input = {SHARE_PER_RANK, EVERY_RANK},
     .output = {OWN_SHARE, EVERY_RANK},
     .reduces = true,
     .call = call_reduce_scatter,
     .expect = own_share_of_reduction,
     .bus_factor = all_but_own_share},
    {.name = "broadcast",
     .input = {OWN_SHARE, ROOT_ONLY},
     .output = {OWN_SHARE, ALL_BUT_ROOT},
     .call = call_broadcast,
     .expect = input_of_root,
     .bus_factor = whole_message},
    {.name = "scatter",
     .input = {SHARE_PER_RANK, ROOT_ONLY},
     .output = {OWN_SHARE, EVERY_RANK},
     .call = call_scatter,
     .expect = own_share_of_root,
     .bus_factor = all_but_own_share},
    {.name = "gather",
     .input = {OWN_SHARE, EVERY_RANK},
     .output = {SHARE_PER_RANK, ROOT_ONLY},
     .call = call_gather,
     .expect = input_of_each,
     .bus_factor = all_but_own_share},
    {.name = "allgather",
     .input = {OWN_SHARE, EVERY_RANK},
     .output = {SHARE_PER_RANK, EVERY_RANK},
     .call = call_allgather,
     .expect = input_of_each,
     .bus_factor = all_but_own_share},
    {.name = "alltoall",
     .input = {SHARE_PER_RANK, EVERY_RANK},
     .output = {SHARE_PER_RANK, EVERY_RANK},
     .call = call_alltoall,
     .expect = own_share_of_each,
     .bus_factor = all_but_own_share},
    {.name = "reduce_scatterv",
     .input = {SHARE_PER_RANK, EVERY_RANK},
     .output = {OWN_SHARE, EVERY_RANK},
     .reduces = true,
     .uneven = true,
     .call = call_reduce_scatterv,
     .expect = own_share_of_reduction,
     .bus_factor = all_but_own_share},
    {.name = "scatterv",
     .input = {SHARE_PER_RANK, ROOT_ONLY},
     .output = {OWN_SHARE, EVERY_RANK},
     .uneven = true,
     .call = call_scatterv,
     .expect = own_share_of_root,
     .bus_factor = all_but_own_share},
    {.name = "gatherv",
     .input = {OWN_SHARE, EVERY_RANK},
     .output = {SHARE_PER_RANK, ROOT_ONLY},
     .uneven = true,
     .call = call_gatherv,
     .expect = input_of_each,
     .bus_factor = all_but_own_share},
    {.name = "allgatherv",
     .input = {OWN_SHARE, EVERY_RANK},
     .output = {SHARE_PER_RANK, EVERY_RANK},
     .uneven = true,
     .call = call_allgatherv,
     .expect = input_of_each,
     .bus_factor = all_but_own_share},
    {.name = "alltoallv",
     .input = {SHARE_PER_RANK, EVERY_RANK},
     .output = {SHARE_PER_RANK, EVERY_RANK},
     .uneven = true,
     .call = call_alltoallv,
     .expect = own_share_of_each,
     .bus_factor = all_but_own_share},
    {.name = "sendrecv",
     .input = {OWN_SHARE, EVERY_RANK},
     .output = {OWN_SHARE, EVERY_RANK},
     .never_in_place = true,
     .call = call_sendrecv,
     .expect = input_of_previous,
     .bus_factor = whole_message},
    {.name = "barrier", .call = call_barrier, .bus_factor = whole_message},
    {.name = NULL},
};

const struct collective hypercube = {
    .name = "hypercube",
    .input = {OWN_SHARE, EVERY_RANK},
    .output = {SHARE_PER_RANK, EVERY_RANK},
    .needs_power_of_two = true,
    .omits_own_share = true,
    .call = call_hypercube,
    .expect = input_of_each,
    .bus_factor = whole_message,
};

const struct collective alltoallv_by_traffic = {
    .name = "alltoallv",
    .input = {SHARE_PER_RANK, EVERY_RANK},
    .output = {SHARE_PER_RANK, EVERY_RANK},
    .by_traffic = true,
    .never_in_place = true,
    .call = call_alltoallv_by_traffic,
    .expect = own_share_of_each,
    .bus_factor = all_but_own_share,
};
