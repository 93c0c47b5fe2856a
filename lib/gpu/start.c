/* Starts an operation on CUDA memory. */
#include "gpu/gpu.h"

#include "gpu/copies.h"
#include "tuning/model.h"

#include <stdlib.h>

/* A slice takes at least one element of every rank's share. */
static const int most_ranks = GPU_SLICE_BYTES / sizeof(uint64_t);

static xylem_status check_buffers(const struct engine *engine, const struct xylem_request *wanted)
{
    if (engine->group.size > most_ranks)
        return fail(XYLEM_ERR_UNSUPPORTED, "a CUDA view takes at most %d ranks", most_ranks);
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++) {
        const uint8_t *start = wanted->buffers[buffer];
        size_t bytes = wanted->buffer_bytes[buffer];
        if (bytes && driver_find_gpu(start) < 0)
            return fail(
                XYLEM_ERR_ARGUMENT,
                "%p is not CUDA memory; pass host memory to the communicator itself, and not to a CUDA view",
                (const void *)start);
        if (bytes && driver_find_gpu(start + bytes - 1) < 0)
            return fail(XYLEM_ERR_ARGUMENT, "the CUDA memory at %p is shorter than %zu bytes",
                        (const void *)start, bytes);
    }
    return XYLEM_OK;
}

static xylem_status prepare_message(struct gpu_call *call, struct xylem_request *wanted)
{
    enum buffer buffer = wanted->call.operation == OPERATION_SEND ? BUFFER_IN : BUFFER_OUT;
    TRY(staging_claim_buffer(call->staging, wanted->buffer_bytes[buffer], &call->message));
    struct pinned_memory *memory = &call->message->memory;
    wanted->buffers[buffer] = memory->base;
    call->passage.claim = &call->message->is_claimed;
    call->passage.flags = memory->flags;
    call->passage.first_ticket = call->passage.last_ticket = memory->last_queued + 1;
    call->lacks_copy = buffer == BUFFER_OUT;
    call->passage.is_gated = !call->lacks_copy;
    return XYLEM_OK;
}

static xylem_status prepare_collective(struct engine *engine, struct gpu_call *call,
                                       struct xylem_request *wanted)
{
    struct pinned_memory *ring = &call->staging->ring;
    TRY(staging_make_ring(call->staging));
    TRY(engine_prepare_passage(engine, wanted, ring->base));
    call->passage.flags = ring->flags;
    call->passage.is_gated = true;
    passage_cut(&call->passage, wanted->plan, ring->last_queued);
    return XYLEM_OK;
}

/* A receive that has a handle holds no stream until one waits for it. Otherwise two ranks that each receive
 * and then send would deadlock. */
static xylem_status queue(struct gpu_call *call, xylem_request *request, CUstream stream)
{
    struct staging *staging = call->staging;
    CUstream last = stream;
    if (!call->message) {
        last = staging->inward;
        staging->ring.last_queued = call->passage.last_ticket;
        TRY(copies_queue_collective(call, stream));
    } else if (!call->lacks_copy) {
        TRY(copies_queue_send(call, stream));
    } else if (!call->event) {
        engine_await_passage(request, true);
        TRY(copies_queue_receive(call, stream));
    }
    if (call->event)
        return CUDA(cuEventRecord, call->event, last);
    return last == stream ? XYLEM_OK : staging_join(staging, stream, last);
}

/* The engine has the request before anything is queued, since a full queue blocks until the engine empties
 * it. Once it has started, a failure belongs to the request. */
static xylem_status start(struct engine *engine, struct gpu_call *call, CUstream stream,
                          struct xylem_request *wanted, bool has_handle, xylem_request **request)
{
    xylem_status status =
        request_is_p2p(wanted) ? prepare_message(call, wanted) : prepare_collective(engine, call, wanted);
    if (status == XYLEM_OK && has_handle)
        status = CUDA(cuEventCreate, &call->event, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
    TRY(status);
    wanted->passage = &call->passage;
    TRY(engine_run(engine, wanted, request));
    if ((status = queue(call, *request, stream)) != XYLEM_OK) {
        engine_break(engine, status);
        copies_queue_failure(call, stream);
    }
    return XYLEM_OK;
}

static xylem_status start_in_turn(struct engine *engine, CUcontext context, struct gpu_call *call,
                                  CUstream stream, struct xylem_request *wanted, bool has_handle,
                                  xylem_request **request)
{
    /* It says why, and a communicator that has been destroyed must get no staging. */
    if (engine->group.failure != XYLEM_OK)
        return engine_run(engine, wanted, request);
    TRY(staging_for(engine, context, &call->staging));
    pthread_mutex_lock(&call->staging->lock);
    xylem_status status = start(engine, call, stream, wanted, has_handle, request);
    pthread_mutex_unlock(&call->staging->lock);
    return status;
}

static bool breaks_communicator(xylem_status status)
{
    return status != XYLEM_ERR_ARGUMENT && status != XYLEM_ERR_UNSUPPORTED;
}

static xylem_status run_in_context(struct engine *engine, CUcontext context, CUstream stream,
                                   struct xylem_request *wanted, xylem_request **handle)
{
    struct gpu_call *call = calloc(1, sizeof *call);
    if (!call)
        return fail_no_memory("a call on a GPU");
    /* A barrier has no buffers, so it matches one on the host. */
    wanted->call.on_gpu = wanted->call.operation != OPERATION_BARRIER;
    passage_describe(&call->passage, wanted, engine->group.rank, engine->group.size);
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        call->buffers[buffer] = wanted->buffers[buffer];
    xylem_request *request = NULL;
    xylem_status status = start_in_turn(engine, context, call, stream, wanted, handle != NULL, &request);
    if (status == XYLEM_OK && !handle)
        return engine_detach(request);
    if (status == XYLEM_OK) {
        staging_retain(call->staging);
        *handle = request;
        return XYLEM_OK;
    }
    if (breaks_communicator(status))
        copies_spoil_output(call, stream);
    if (call->event)
        driver.cuEventDestroy(call->event);
    passage_free(&call->passage);
    return status;
}

xylem_status gpu_run(struct engine *engine, void *stream, struct xylem_request *wanted,
                     xylem_request **handle)
{
    SPARE_CAPTURES();
    CUcontext context = staging_context_of(engine);
    const char *name = operations[wanted->call.operation].name;
    enum buffer any = wanted->buffer_bytes[BUFFER_IN] ? BUFFER_IN : BUFFER_OUT;
    xylem_status status = engine_check_owner(engine);
    if (status == XYLEM_OK)
        status = check_buffers(engine, wanted);
    if (status == XYLEM_OK)
        status = driver_enter(stream, wanted->buffer_bytes[any] ? wanted->buffers[any] : NULL, &context);
    if (status == XYLEM_OK) {
        status = run_in_context(engine, context, stream, wanted, handle);
        driver_leave();
    }
    engine_return_table(engine, wanted->table);
    if (status == XYLEM_OK || status == engine->group.failure)
        return status;
    /* The other ranks may be waiting in this call. */
    if (breaks_communicator(status))
        engine_break(engine, status);
    return fail(status, "%s: %s", name, error_latest());
}
