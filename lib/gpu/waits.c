/* Ends the request of an operation on CUDA memory.
 *
 * A thread that is inside the driver may stay there until a held stream runs on. So a waiter drives the
 * engine only between its calls of CUDA's, and the progress thread does meanwhile. */
#include "gpu/gpu.h"

#include "gpu/copies.h"

/* The stream may be another than the one that the receive was started on. */
static xylem_status queue_copy_behind_event(struct gpu_call *call, CUstream stream)
{
    TRY(CUDA(cuStreamWaitEvent, stream, call->event, 0));
    TRY(copies_queue_receive(call, stream));
    return CUDA(cuEventRecord, call->event, stream);
}

static xylem_status queue_missing_copy(xylem_request *request, CUstream stream)
{
    struct gpu_call *call = gpu_call_of(request);
    xylem_status status = queue_copy_behind_event(call, stream);
    if (status == XYLEM_OK)
        return status;
    status = engine_break(request->engine, status);
    driver.cuStreamWaitEvent(stream, call->event, 0);
    copies_queue_failure(call, stream);
    return status;
}

static xylem_status make_stream_wait(xylem_request *request, CUstream stream, CUcontext context)
{
    struct gpu_call *call = gpu_call_of(request);
    if (call->lacks_copy && context != call->staging->context)
        return fail(XYLEM_ERR_ARGUMENT,
                    "the first stream to wait for a receive must be of the receive's GPU");
    /* Nothing waits for a send but for its copy, so it need not be received yet. */
    if (request->call.operation != OPERATION_SEND)
        engine_await_passage(request, true);
    return call->lacks_copy ? queue_missing_copy(request, stream)
                            : CUDA(cuStreamWaitEvent, stream, call->event, 0);
}

xylem_status gpu_stream_wait(xylem_request *request, void *stream)
{
    CUcontext context = gpu_call_of(request)->staging->context;
    TRY(engine_check_owner(request->engine));
    xylem_status status = driver_enter(stream, NULL, &context);
    if (status == XYLEM_OK) {
        status = make_stream_wait(request, stream, context);
        driver_leave();
    }
    return status == XYLEM_ERR_RESOURCE ? engine_break(request->engine, status) : status;
}

/* For a receive whose data has come. */
static xylem_status copy_unless_queued(xylem_request *request)
{
    struct gpu_call *call = gpu_call_of(request);
    if (!call->lacks_copy)
        return XYLEM_OK;
    TRY(CUDA(cuCtxPushCurrent, call->staging->context));
    queue_missing_copy(request, call->staging->unheld); /* if refused, its event still has to be waited for */
    driver_leave();
    return XYLEM_OK;
}

/* The GPU has finished with the caller's buffers, or has failed with the thread's last error. */
static xylem_status finish(xylem_request *request, xylem_status of_gpu)
{
    struct gpu_call *call = gpu_call_of(request);
    struct staging *staging = call->staging;
    if (of_gpu == XYLEM_OK && call->was_refused)
        of_gpu = fail(XYLEM_ERR_RESOURCE, "CUDA refused a step of the call, so its output is all ones");
    if (of_gpu != XYLEM_OK)
        engine_break(request->engine, of_gpu);
    struct error_text cause = error_copy();
    xylem_status status = engine_wait(request);
    if (status != XYLEM_OK)
        cause = error_copy();
    else
        status = of_gpu;
    driver.cuEventDestroy(call->event);
    passage_free(&call->passage);
    staging_release(staging);
    return status == XYLEM_OK ? status : fail(status, "%s", cause.text);
}

xylem_status gpu_wait(xylem_request *request)
{
    struct gpu_call *call = gpu_call_of(request);
    TRY(engine_check_owner(request->engine));
    SPARE_CAPTURES();
    if (call->lacks_copy) {
        /* Its deadline starts only once its stream has reached it. A failure here comes again below. */
        driver.cuEventSynchronize(call->event);
        engine_drive_to_end(request);
    } else {
        engine_await_passage(request, false);
    }
    xylem_status status = copy_unless_queued(request);
    return finish(request, status == XYLEM_OK ? CUDA(cuEventSynchronize, call->event) : status);
}

xylem_status gpu_test(xylem_request *request, bool *done)
{
    struct gpu_call *call = gpu_call_of(request);
    TRY(engine_check_owner(request->engine));
    SPARE_CAPTURES();
    if (call->lacks_copy && driver.cuEventQuery(call->event) == CUDA_ERROR_NOT_READY)
        return XYLEM_OK;
    bool has_ended = engine_has_ended(request);
    xylem_status status = has_ended ? copy_unless_queued(request) : XYLEM_OK;
    CUresult copies = driver.cuEventQuery(call->event);
    if (status == XYLEM_OK && copies != CUDA_ERROR_NOT_READY)
        status = driver_status(copies, "cuEventQuery");
    *done = status != XYLEM_OK || (has_ended && copies == CUDA_SUCCESS);
    return *done ? finish(request, status) : XYLEM_OK;
}
