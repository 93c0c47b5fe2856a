/* Makes and keeps the stagings. Unpinning memory waits for every stream of the process, held ones too. So a
 * staging that is given up is kept for the next communicator, and freed only when no other is in use. */
#include "gpu/staging.h"

#include "engine/life.h"
#include "gpu/gpu.h"
#include "memory/registry.h"

#include <stdlib.h>
#include <unistd.h>

/* Just below the wrap, so that every long run crosses it. */
static const uint32_t first_ticket = UINT32_MAX - 63;

/* It is taken before an engine's, and never held over a call of CUDA's that can block. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list stagings = {&stagings, &stagings};

static void reset_flags(struct pinned_memory *memory, uint32_t ticket)
{
    memory->flags->ready = memory->flags->done = memory->flags->copied = memory->last_queued = ticket;
}

static void unpin(struct pinned_memory *memory)
{
    if (!memory->base)
        return;
    driver.cuMemHostUnregister(memory->base);
    registry_free(memory->base);
    memory->base = NULL;
}

static xylem_status pin(struct pinned_memory *memory, size_t flags_offset)
{
    memory->bytes = round_up(flags_offset + sizeof *memory->flags, page_bytes());
    TRY(registry_allocate(memory->bytes, &memory->base));
    memory->flags = (struct gpu_flags *)((uint8_t *)memory->base + flags_offset);
    reset_flags(memory, first_ticket);
    xylem_status status = CUDA(cuMemHostRegister, memory->base, memory->bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (status == XYLEM_OK)
        status = CUDA(cuMemHostGetDevicePointer, &memory->flags_on_gpu, memory->flags, 0);
    if (status == XYLEM_OK)
        return XYLEM_OK;
    unpin(memory);
    return fail(status, "cannot pin %s for the GPU: %s", phrase_bytes(memory->bytes).text, error_latest());
}

static bool memory_is_drained(const struct pinned_memory *memory)
{
    return !memory->base || flag_has_reached(&memory->flags->copied, memory->last_queued);
}

static bool is_spare(const struct staging *staging)
{
    if (staging->users)
        return false;
    list_each(struct message_buffer, buffer, &staging->message_buffers)
        if (!memory_is_drained(&buffer->memory))
            return false;
    return memory_is_drained(&staging->ring);
}

static void destroy_handles(struct staging *staging)
{
    CUstream streams[] = {staging->outward, staging->inward, staging->unheld};
    for (size_t i = 0; i < LENGTH_OF(streams) && streams[i]; i++)
        driver.cuStreamDestroy(streams[i]);
    for (size_t i = 0; i < BAYS && staging->bay_is_free[i]; i++)
        driver.cuEventDestroy(staging->bay_is_free[i]);
    if (staging->junction)
        driver.cuEventDestroy(staging->junction);
}

/* A context that has been destroyed has taken its handles and its pins with it. */
static void destroy(struct staging *staging)
{
    unsigned long long id;
    bool has_context = driver.cuCtxGetId(staging->context, &id) == CUDA_SUCCESS &&
                       id == staging->context_id && driver.cuCtxPushCurrent(staging->context) == CUDA_SUCCESS;
    if (has_context)
        destroy_handles(staging);
    unpin(&staging->ring);
    list_each_safe(struct message_buffer, buffer, &staging->message_buffers) {
        unpin(&buffer->memory);
        free(buffer);
    }
    if (has_context)
        driver_leave();
    free(staging);
}

static xylem_status make_handles(struct staging *staging)
{
    TRY(CUDA(cuStreamCreate, &staging->outward, CU_STREAM_NON_BLOCKING));
    TRY(CUDA(cuStreamCreate, &staging->inward, CU_STREAM_NON_BLOCKING));
    TRY(CUDA(cuStreamCreate, &staging->unheld, CU_STREAM_NON_BLOCKING));
    for (size_t i = 0; i < BAYS; i++)
        TRY(CUDA(cuEventCreate, &staging->bay_is_free[i], CU_EVENT_DISABLE_TIMING));
    return CUDA(cuEventCreate, &staging->junction, CU_EVENT_DISABLE_TIMING);
}

/* The driver's own exit handler waits for the streams. It was set up before this one, and so runs after it.
 */
static void release_streams_at_exit(void)
{
    if (gpu_load() != XYLEM_OK)
        return; /* in a forked child */
    pthread_mutex_lock(&lock);
    list_each(struct staging, staging, &stagings)
        if (staging->engine && engine_has_passages(staging->engine))
            engine_break(staging->engine,
                         fail(XYLEM_ERR_ABORTED, "it exited while a call on its GPU was pending"));
    pthread_mutex_unlock(&lock);
}

static void prepare_for_exit(void)
{
    (void)atexit(release_streams_at_exit);
}

static void release_streams_first(void *unused)
{
    (void)unused;
    release_streams_at_exit();
}

/* A handler that is set up later runs earlier, and might free GPU memory, which waits for the streams. The
 * main thread's destructors run before them all. */
static void prepare_thread_for_exit(void)
{
    /* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): glibc's way to C++'s thread_local */
    extern void *__dso_handle;
    extern int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *library);
    /* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
    static _Thread_local bool is_prepared;
    if (!is_prepared && gettid() == getpid())
        __cxa_thread_atexit_impl(release_streams_first, NULL, (void *)&__dso_handle);
    is_prepared = true;
}

static xylem_status add_spare(CUcontext context, unsigned long long id)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_exit);
    struct staging *staging = malloc(sizeof *staging);
    if (!staging)
        return fail_no_memory("a GPU's streams");
    *staging = (struct staging){.context = context, .context_id = id, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&staging->message_buffers);
    xylem_status status = make_handles(staging);
    if (status != XYLEM_OK) {
        destroy(staging);
        return status;
    }
    pthread_mutex_lock(&lock);
    list_append(&stagings, &staging->node);
    pthread_mutex_unlock(&lock);
    return XYLEM_OK;
}

/* Null if the engine has none, and none is spare. */
static struct staging *own_or_adopt(struct engine *engine, unsigned long long id)
{
    pthread_mutex_lock(&lock);
    list_each(struct staging, staging, &stagings)
        if (!engine->gpu && staging->context_id == id && is_spare(staging)) {
            if (staging->ring.base)
                reset_flags(&staging->ring, staging->ring.last_queued);
            staging->engine = engine;
            staging->users = 1;
            engine->gpu = staging;
        }
    pthread_mutex_unlock(&lock);
    return engine->gpu;
}

CUcontext staging_context_of(const struct engine *engine)
{
    const struct staging *staging = engine->gpu;
    return staging ? staging->context : NULL;
}

xylem_status staging_for(struct engine *engine, CUcontext context, struct staging **out)
{
    prepare_thread_for_exit();
    unsigned long long id;
    TRY(CUDA(cuCtxGetId, context, &id));
    for (*out = engine->gpu; !*out && !(*out = own_or_adopt(engine, id));)
        TRY(add_spare(context, id));
    if ((*out)->context_id != id)
        return fail(XYLEM_ERR_ARGUMENT,
                    "the stream is of another GPU or context than this communicator's first call; "
                    "make a communicator for each");
    return XYLEM_OK;
}

void staging_retain(struct staging *staging)
{
    pthread_mutex_lock(&lock);
    staging->users++;
    pthread_mutex_unlock(&lock);
}

static struct staging *take_one_to_free(void)
{
    struct staging *spare = NULL;
    list_each(struct staging, staging, &stagings) {
        if (!is_spare(staging))
            return NULL;
        spare = staging;
    }
    if (spare)
        list_remove(&spare->node);
    return spare;
}

void staging_release(struct staging *staging)
{
    SPARE_CAPTURES();
    pthread_mutex_lock(&lock);
    bool was_last = --staging->users == 0;
    for (struct staging *spare; was_last && (spare = take_one_to_free()); pthread_mutex_lock(&lock)) {
        pthread_mutex_unlock(&lock);
        destroy(spare);
    }
    pthread_mutex_unlock(&lock);
}

xylem_status gpu_close_engine(struct engine *engine)
{
    struct staging *staging = engine_is_inherited(engine) ? NULL : engine->gpu;
    if (!staging)
        return engine_close(engine);
    pthread_mutex_lock(&lock);
    staging->engine = NULL;
    engine->gpu = NULL; /* a view keeps the engine for longer than the staging */
    pthread_mutex_unlock(&lock);
    xylem_status status = engine_close(engine);
    struct error_text cause = error_copy();
    staging_release(staging);
    return status == XYLEM_OK ? status : fail(status, "%s", cause.text);
}

xylem_status staging_make_ring(struct staging *staging)
{
    return staging->ring.base ? XYLEM_OK : pin(&staging->ring, offsetof(struct bounce_ring, flags));
}

/* Four sizes to each doubling, so that messages of varying length find a buffer, and little is wasted. */
static size_t capacity_for(size_t bytes)
{
    return round_up(larger(bytes, 1), larger(((size_t)1 << log2_up(larger(bytes, 1))) / 8, 2 * KIB));
}

static xylem_status add_buffer(struct staging *staging, size_t capacity, struct message_buffer **out)
{
    struct message_buffer *buffer = calloc(1, sizeof *buffer);
    xylem_status status = buffer ? pin(&buffer->memory, capacity) : fail_no_memory("a message");
    if (status != XYLEM_OK) {
        free(buffer);
        return status;
    }
    buffer->capacity = capacity;
    list_append(&staging->message_buffers, &buffer->node);
    *out = buffer;
    return XYLEM_OK;
}

/* A claimed buffer moves to the back, so the likeliest to be free are looked at first. */
xylem_status staging_claim_buffer(struct staging *staging, size_t bytes, struct message_buffer **out)
{
    size_t capacity = capacity_for(bytes);
    *out = NULL;
    list_each(struct message_buffer, buffer, &staging->message_buffers)
        if (buffer->capacity >= capacity && buffer->capacity <= 2 * capacity && !buffer->is_claimed &&
            memory_is_drained(&buffer->memory)) {
            *out = buffer;
            break;
        }
    if (!*out)
        TRY(add_buffer(staging, capacity, out));
    list_remove(&(*out)->node);
    list_append(&staging->message_buffers, &(*out)->node);
    reset_flags(&(*out)->memory, (*out)->memory.last_queued);
    (*out)->is_claimed = true;
    return XYLEM_OK;
}

xylem_status staging_join(struct staging *staging, CUstream waiter, CUstream leader)
{
    TRY(CUDA(cuEventRecord, staging->junction, leader));
    return CUDA(cuStreamWaitEvent, waiter, staging->junction, 0);
}
