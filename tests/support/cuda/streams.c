/* The stand-in's streams and events. Each queue has a thread, which runs its work in order, and late. */
#include "state.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    QUEUE_DEPTH = 1024, /* past this, the caller blocks */
    MOST_LATENESS_MICROSECONDS = 200,
    POLL_MICROSECONDS = 20,
    REFUSAL_MICROSECONDS = 3000 /* so that what was queued before can finish first */
};

struct queue {
    struct work *first, **end;
    size_t depth;
    pthread_cond_t has_work;
    bool has_thread;
};

/* Destroyed ones are kept for reuse, so that a thread never outlives its queue. */
struct CUstream_st {
    struct queue own;
    size_t pending;
    bool is_capturing, is_destroyed;
    CUstream next;
};

/* One recording of an event. */
struct mark {
    unsigned references;
    _Atomic bool is_reached;
};

struct CUevent_st {
    struct mark *latest;
};

static struct CUstream_st default_stream = {.own.has_work = PTHREAD_COND_INITIALIZER};
static CUstream streams = &default_stream;
static size_t pending;
static _Thread_local unsigned steps_to_refusal;

static _Atomic(CUstream) global_capture; /* one at a time */
static _Atomic bool is_capture_spoilt;
static _Thread_local CUstreamCaptureMode thread_mode;

static CUstream resolve(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD ? &default_stream : stream;
}

static CUresult enter_for(CUstream stream)
{
    return resolve(stream) == &default_stream ? enter_context() : enter_driver();
}

static void *serve(void *argument)
{
    struct queue *queue = argument;
    unsigned seed = (unsigned)(uintptr_t)queue;
    for (pthread_mutex_lock(&state_lock);; pthread_cond_broadcast(&state_changed)) {
        bool was_idle = !queue->first;
        while (!queue->first || sticky_error)
            pthread_cond_wait(&queue->has_work, &state_lock);
        struct work *work = queue->first;
        pthread_mutex_unlock(&state_lock);
        if (was_idle)
            usleep((unsigned)rand_r(&seed) % MOST_LATENESS_MICROSECONDS);
        while (!sticky_error && !work->run(work))
            usleep(POLL_MICROSECONDS);
        pthread_mutex_lock(&state_lock);
        queue->first = work->next;
        queue->depth--;
        work->stream->pending--;
        pending--;
        free(work);
    }
    return NULL;
}

unsigned cuda_stand_in_refuse(unsigned step)
{
    unsigned left = steps_to_refusal;
    steps_to_refusal = step;
    return left;
}

CUresult queue_work(CUstream stream, struct work work)
{
    RETURN_UNLESS_OK(enter_for(stream));
    if (steps_to_refusal && --steps_to_refusal == 0) {
        usleep(REFUSAL_MICROSECONDS);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    work.stream = resolve(stream);
    struct work *queued = work.stream->is_capturing ? NULL : malloc(sizeof work);
    if (!queued)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    *queued = work;
    struct queue *queue = has_hazard("one-queue") ? &default_stream.own : &work.stream->own;
    pthread_t thread;
    pthread_mutex_lock(&state_lock);
    if (!queue->has_thread && (pthread_create(&thread, NULL, serve, queue) || pthread_detach(thread)))
        abort();
    queue->has_thread = true;
    while (queue->depth == QUEUE_DEPTH && !sticky_error)
        pthread_cond_wait(&state_changed, &state_lock);
    *(queue->first ? queue->end : &queue->first) = queued;
    queue->end = &queued->next;
    queue->depth++;
    work.stream->pending++;
    pending++;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&state_lock);
    return CUDA_SUCCESS;
}

static CUresult await_zero(const size_t *count)
{
    pthread_mutex_lock(&state_lock);
    while (*count > 0 && !sticky_error)
        pthread_cond_wait(&state_changed, &state_lock);
    pthread_mutex_unlock(&state_lock);
    return sticky_error;
}

void drain_streams(void)
{
    await_zero(&pending);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
    RETURN_UNLESS_OK(enter_context());
    if (Flags != CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_NOT_SUPPORTED; /* it would have to follow the default stream */
    pthread_mutex_lock(&state_lock);
    CUstream stream = streams;
    while (stream && (!stream->is_destroyed || stream->pending))
        stream = stream->next;
    if (!stream && (stream = malloc(sizeof *stream))) {
        *stream = (struct CUstream_st){.own.has_work = PTHREAD_COND_INITIALIZER, .next = streams};
        streams = stream;
    }
    if (stream)
        stream->is_destroyed = false;
    pthread_mutex_unlock(&state_lock);
    return (*phStream = stream) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    RETURN_UNLESS_OK(enter_driver());
    pthread_mutex_lock(&state_lock);
    hStream->is_destroyed = true;
    pthread_mutex_unlock(&state_lock);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    *pctx = only_context();
    return enter_for(hStream);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    RETURN_UNLESS_OK(enter_for(hStream));
    return await_zero(&resolve(hStream)->pending);
}

CUresult cuStreamQuery(CUstream hStream)
{
    RETURN_UNLESS_OK(enter_for(hStream));
    pthread_mutex_lock(&state_lock);
    bool is_idle = resolve(hStream)->pending == 0;
    pthread_mutex_unlock(&state_lock);
    return is_idle ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult check_spares_captures(void)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED || !global_capture)
        return CUDA_SUCCESS;
    is_capture_spoilt = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
        global_capture = hStream;
    hStream->is_capturing = true;
    return enter_driver();
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    *phGraph = NULL;
    hStream->is_capturing = false;
    if (atomic_compare_exchange_strong(&global_capture, &hStream, NULL) &&
        atomic_exchange(&is_capture_spoilt, false))
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return enter_driver();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    *captureStatus =
        resolve(hStream)->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return enter_for(hStream);
}

static bool call_function(struct work *work)
{
    work->function(work->to);
    return true;
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    return queue_work(hStream, (struct work){.run = call_function, .function = fn, .to = userData});
}

static bool write_value(struct work *work)
{
    *(_Atomic uint32_t *)work->to = work->value;
    return true;
}

static bool has_value(struct work *work)
{
    return (int32_t)(*(_Atomic uint32_t *)work->to - work->value) >= 0;
}

static CUresult queue_on_word(CUstream stream, CUdeviceptr address, struct work work, unsigned flags)
{
    work.to = reach_from_gpu(address, sizeof work.value);
    return work.to && !flags && address % sizeof work.value == 0 ? queue_work(stream, work)
                                                                 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned int flags)
{
    return queue_on_word(stream, addr, (struct work){.run = write_value, .value = value}, flags);
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned int flags)
{
    return queue_on_word(stream, addr, (struct work){.run = has_value, .value = value}, flags);
}

static struct mark *share_mark(CUevent event)
{
    pthread_mutex_lock(&state_lock);
    struct mark *mark = event->latest;
    if (mark)
        mark->references++;
    pthread_mutex_unlock(&state_lock);
    return mark;
}

static void drop_mark(struct mark *mark)
{
    pthread_mutex_lock(&state_lock);
    bool was_last = mark && --mark->references == 0;
    pthread_mutex_unlock(&state_lock);
    if (was_last)
        free(mark);
}

static CUresult await_mark(struct mark *mark)
{
    pthread_mutex_lock(&state_lock);
    while (mark && !mark->is_reached && !sticky_error)
        pthread_cond_wait(&state_changed, &state_lock);
    pthread_mutex_unlock(&state_lock);
    drop_mark(mark);
    return sticky_error;
}

static bool reach_mark(struct work *work)
{
    ((struct mark *)work->to)->is_reached = true;
    drop_mark(work->to);
    return true;
}

static bool follow_mark(struct work *work)
{
    await_mark(work->to);
    return true;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
    (void)Flags;
    RETURN_UNLESS_OK(enter_context());
    return (*phEvent = calloc(1, sizeof **phEvent)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    CUresult result = enter_driver();
    drop_mark(hEvent->latest);
    free(hEvent);
    return result;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    struct mark *mark = malloc(sizeof *mark);
    if (!mark)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *mark = (struct mark){.references = 2};
    CUresult result = queue_work(hStream, (struct work){.run = reach_mark, .to = mark});
    if (result != CUDA_SUCCESS) {
        free(mark);
        return result;
    }
    pthread_mutex_lock(&state_lock);
    struct mark *earlier = hEvent->latest;
    hEvent->latest = mark;
    pthread_mutex_unlock(&state_lock);
    drop_mark(earlier);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags)
{
    struct mark *mark = share_mark(hEvent);
    CUresult result =
        Flags ? CUDA_ERROR_INVALID_VALUE : queue_work(hStream, (struct work){.run = follow_mark, .to = mark});
    if (result != CUDA_SUCCESS)
        drop_mark(mark);
    return result;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    RETURN_UNLESS_OK(check_spares_captures());
    RETURN_UNLESS_OK(enter_driver());
    return await_mark(share_mark(hEvent));
}

CUresult cuEventQuery(CUevent hEvent)
{
    RETURN_UNLESS_OK(check_spares_captures());
    RETURN_UNLESS_OK(enter_driver());
    struct mark *mark = share_mark(hEvent);
    bool is_reached = !mark || mark->is_reached;
    drop_mark(mark);
    return is_reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
