/* Makes any test program run on a GPU. The linker sends its operations here, and each is then made on a CUDA
 * view, with its buffers copied to the GPU before it and back after it.
 *
 * Blocking calls take turns at the ways of waiting. VIA_GPU_REQUESTS leaves out the one with no request,
 * whose failure has other words. */
#include "../faults/injection/injection.h"
#include "gpu.h"
#include "reference.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct span {
    uint8_t *host, *gpu;
    size_t bytes;
};

struct call {
    struct call *next;
    xylem_comm *view;
    xylem_request *request, **place; /* the latter is what the operation is given */
    struct span in, out;
    uint8_t *allocations[2];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call *pending;
static _Thread_local unsigned turn;

static CUstream own_stream(void)
{
    static _Thread_local CUstream stream;
    return stream ? stream : (stream = gpu_new_stream());
}

static struct span span_of(const void *memory, size_t count, xylem_type type)
{
    return (struct span){(uint8_t *)memory, NULL, memory ? count * reference_bytes(type) : 0};
}

static struct span span_of_shares(xylem_comm *comm, const void *memory, const size_t *counts,
                                  const size_t *offsets, xylem_type type)
{
    size_t end = 0, packed = 0;
    for (int rank = 0; counts && rank < xylem_comm_size(comm); packed += counts[rank++]) {
        size_t share_end = (offsets ? offsets[rank] : packed) + counts[rank];
        end = counts[rank] && share_end > end ? share_end : end;
    }
    return span_of(memory, end, type);
}

static bool holds(struct span outer, struct span inner)
{
    return inner.host >= outer.host && inner.host + inner.bytes <= outer.host + outer.bytes;
}

static struct call *begin(xylem_comm *comm, struct span in, struct span out, xylem_request **request)
{
    struct call *call = malloc(sizeof *call);
    if (!call)
        abort();
    CUstream stream = own_stream();
    *call = (struct call){.view = gpu_view(comm, stream), .in = in, .out = out};
    struct span *larger = in.bytes > out.bytes ? &call->in : &call->out,
                *smaller = larger == &call->in ? &call->out : &call->in;
    larger->gpu = call->allocations[0] = gpu_upload(larger->host, larger->bytes, stream);
    if (holds(*larger, *smaller))
        smaller->gpu = larger->gpu + (smaller->host - larger->host);
    else
        smaller->gpu = call->allocations[1] = gpu_upload(smaller->host, smaller->bytes, stream);
    call->place = request || ++turn % 3 || getenv("VIA_GPU_REQUESTS") ? &call->request : NULL;
    return call;
}

/* Shares may have gaps between them, and the test checks that those are left alone. */
static xylem_status conclude(struct call *call, xylem_status status)
{
    CUstream stream = own_stream();
    gpu_download(call->out.host, call->out.gpu, status == XYLEM_OK ? call->out.bytes : 0, stream);
    for (size_t i = 0; i < 2 && call->allocations[i]; i++)
        CUDA(cuMemFreeAsync, (CUdeviceptr)call->allocations[i], stream);
    xylem_comm_destroy(call->view);
    free(call);
    return status;
}

static struct call *take_pending(const xylem_request *request)
{
    pthread_mutex_lock(&lock);
    struct call **place = &pending;
    while (*place && (*place)->request != request)
        place = &(*place)->next;
    struct call *call = *place;
    if (call)
        *place = call->next;
    pthread_mutex_unlock(&lock);
    return call;
}

static void keep_pending(struct call *call)
{
    pthread_mutex_lock(&lock);
    call->next = pending;
    pending = call;
    pthread_mutex_unlock(&lock);
}

WRAP(xylem_status, xylem_wait, (xylem_request * request))
{
    struct call *call = take_pending(request);
    xylem_status status = real_xylem_wait(request);
    return call ? conclude(call, status) : status;
}

WRAP(xylem_status, xylem_test, (xylem_request * request, bool *done))
{
    struct call *call = done ? take_pending(request) : NULL;
    xylem_status status = real_xylem_test(request, done);
    if (call && !*done)
        keep_pending(call);
    return call && *done ? conclude(call, status) : status;
}

/* With no request, only the communicator can tell of a failure, and it may have failed since. */
static xylem_status outcome_without_request(const struct call *call)
{
    CUDA(cuStreamSynchronize, own_stream());
    return xylem_comm_status(call->view);
}

/* The output is read before the host waits, so only the stream's wait can have made it right. */
static xylem_status conclude_in_stream_order(struct call *call)
{
    uint8_t *early = malloc(call->out.bytes + 1);
    if (!early || xylem_stream_wait(call->request, own_stream()) != XYLEM_OK)
        abort();
    gpu_download(early, call->out.gpu, call->out.bytes, own_stream());
    xylem_status status = real_xylem_wait(call->request);
    if (status == XYLEM_OK && call->out.bytes)
        memcpy(call->out.host, early, call->out.bytes);
    free(early);
    call->out.bytes = 0;
    return conclude(call, status);
}

static xylem_status end(struct call *call, xylem_status status, xylem_request **request)
{
    if (request)
        *request = call->request;
    if (status != XYLEM_OK)
        return conclude(call, status);
    if (request) {
        keep_pending(call);
        return status;
    }
    if (!call->place)
        return conclude(call, outcome_without_request(call));
    return turn % 3 == 1 ? conclude_in_stream_order(call) : conclude(call, real_xylem_wait(call->request));
}

#define NOTHING ((struct span){0})
#define ONE(memory) span_of(memory, count, type)
#define ALL(memory) span_of(memory, (size_t)xylem_comm_size(comm) * count, type)
#define SHARES(memory, counts, offsets) span_of_shares(comm, memory, counts, offsets, type)
#define AT_ROOT(span) (xylem_comm_rank(comm) == root ? (span) : NOTHING)
#define IN call->in.gpu
#define OUT call->out.gpu

/* The last arguments are the operation's own, between the communicator and the request. */
#define VIA_GPU(name, parameters, in_span, out_span, ...)                                                    \
    WRAP(xylem_status, name, parameters)                                                                     \
    {                                                                                                        \
        struct call *call = begin(comm, in_span, out_span, request);                                         \
        return end(call, real_##name(call->view, __VA_ARGS__, call->place), request);                        \
    }

#define EVEN(...)                                                                                            \
    (xylem_comm * comm, const void *in, void *out, size_t count, __VA_ARGS__, xylem_request **request)
#define TYPE xylem_type type
#define MESSAGE(data, peer)                                                                                  \
    (xylem_comm * comm, data, size_t count, xylem_type type, peer, int tag, xylem_request **request)
#define COUNTS const size_t *counts, const size_t *offsets

/* clang-format off */
VIA_GPU(xylem_allreduce, EVEN(TYPE, xylem_op op), ONE(in), ONE(out), IN, OUT, count, type, op)
VIA_GPU(xylem_reduce, EVEN(TYPE, xylem_op op, int root), ONE(in), AT_ROOT(ONE(out)), IN, OUT, count, type, op, root)
VIA_GPU(xylem_reduce_scatter, EVEN(TYPE, xylem_op op), ALL(in), ONE(out), IN, OUT, count, type, op)
VIA_GPU(xylem_scatter, EVEN(TYPE, int root), AT_ROOT(ALL(in)), ONE(out), IN, OUT, count, type, root)
VIA_GPU(xylem_gather, EVEN(TYPE, int root), ONE(in), AT_ROOT(ALL(out)), IN, OUT, count, type, root)
VIA_GPU(xylem_allgather, EVEN(TYPE), ONE(in), ALL(out), IN, OUT, count, type)
VIA_GPU(xylem_alltoall, EVEN(TYPE), ALL(in), ALL(out), IN, OUT, count, type)
VIA_GPU(xylem_broadcast,
        (xylem_comm *comm, void *data, size_t count, xylem_type type, int root, xylem_request **request),
        NOTHING, ONE(data), OUT, count, type, root)
VIA_GPU(xylem_send, MESSAGE(const void *data, int peer), ONE(data), NOTHING, IN, count, type, peer, tag)
VIA_GPU(xylem_recv, MESSAGE(void *data, int peer), NOTHING, ONE(data), OUT, count, type, peer, tag)
VIA_GPU(xylem_recv_any, MESSAGE(void *data, int *peer), NOTHING, ONE(data), OUT, count, type, peer, tag)
VIA_GPU(xylem_reduce_scatterv,
        (xylem_comm *comm, const void *in, void *out, COUNTS, xylem_type type, xylem_op op, xylem_request **request),
        SHARES(in, counts, offsets), span_of(out, counts[xylem_comm_rank(comm)], type),
        IN, OUT, counts, offsets, type, op)
VIA_GPU(xylem_allgatherv,
        (xylem_comm *comm, const void *in, void *out, COUNTS, xylem_type type, xylem_request **request),
        span_of(in, counts[xylem_comm_rank(comm)], type), SHARES(out, counts, offsets), IN, OUT, counts, offsets, type)
VIA_GPU(xylem_scatterv,
        (xylem_comm *comm, const void *in, COUNTS, void *out, size_t count, xylem_type type, int root,
         xylem_request **request),
        AT_ROOT(SHARES(in, counts, offsets)), ONE(out), IN, counts, offsets, OUT, count, type, root)
VIA_GPU(xylem_gatherv,
        (xylem_comm *comm, const void *in, size_t count, void *out, COUNTS, xylem_type type, int root,
         xylem_request **request),
        ONE(in), AT_ROOT(SHARES(out, counts, offsets)), IN, count, OUT, counts, offsets, type, root)
VIA_GPU(xylem_alltoallv,
        (xylem_comm *comm, const void *in, const size_t *in_counts, const size_t *in_offsets, void *out, COUNTS,
         xylem_type type, xylem_request **request),
        SHARES(in, in_counts, in_offsets), SHARES(out, counts, offsets),
        IN, in_counts, in_offsets, OUT, counts, offsets, type)
/* clang-format on */
