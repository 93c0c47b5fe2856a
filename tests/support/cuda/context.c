/* The stand-in's start, its one context, and the lock that a module load holds. */
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEEPEST_PUSH = 8,
    MICROSECONDS_BETWEEN_LOADS = 1000
};

pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t state_changed = PTHREAD_COND_INITIALIZER;
_Atomic CUresult sticky_error;

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t initializer;
static _Thread_local CUcontext contexts[DEEPEST_PUSH];
static _Thread_local size_t depth;

bool has_hazard(const char *name)
{
    const char *chosen = getenv("CUDA_STAND_IN");
    return chosen && strcmp(chosen, name) == 0;
}

CUcontext only_context(void)
{
    return (CUcontext)&initializer;
}

static void forget_in_child(void)
{
    initializer = -1;
}

CUresult check_initialized(void)
{
    return initializer > 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult enter_driver(void)
{
    RETURN_UNLESS_OK(check_initialized());
    pthread_mutex_lock(&driver_lock);
    pthread_mutex_unlock(&driver_lock);
    return sticky_error;
}

CUresult enter_context(void)
{
    RETURN_UNLESS_OK(enter_driver());
    return contexts[depth] ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult with_streams_drained(void (*act)(void *subject), void *subject)
{
    RETURN_UNLESS_OK(check_initialized());
    pthread_mutex_lock(&driver_lock);
    drain_streams();
    if (act)
        act(subject);
    pthread_mutex_unlock(&driver_lock);
    return sticky_error;
}

static void *keep_loading(void *unused)
{
    while (usleep(MICROSECONDS_BETWEEN_LOADS) == 0)
        with_streams_drained(NULL, NULL);
    return unused;
}

static void drain_at_exit(void)
{
    with_streams_drained(NULL, NULL);
}

static void start(void)
{
    pthread_t loader;
    initializer = getpid();
    pthread_atfork(NULL, NULL, forget_in_child);
    if (atexit(drain_at_exit) != 0 ||
        (has_hazard("module-loads") &&
         (pthread_create(&loader, NULL, keep_loading, NULL) || pthread_detach(loader))))
        abort();
}

CUresult cuInit(unsigned int Flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (Flags || (visible && !*visible))
        return Flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
    pthread_once(&once, start);
    return check_initialized();
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
#define NAMED(result)                                                                                        \
    {                                                                                                        \
        result, #result                                                                                      \
    }
    static const struct {
        CUresult result;
        const char *name;
    } names[] = {NAMED(CUDA_SUCCESS),
                 NAMED(CUDA_ERROR_INVALID_VALUE),
                 NAMED(CUDA_ERROR_OUT_OF_MEMORY),
                 NAMED(CUDA_ERROR_NOT_INITIALIZED),
                 NAMED(CUDA_ERROR_NO_DEVICE),
                 NAMED(CUDA_ERROR_INVALID_CONTEXT),
                 NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
                 NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)};
    *pStr = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].result == error)
            *pStr = names[i].name;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 1;
    return check_initialized();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = 0;
    return ordinal == 0 ? check_initialized() : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    *pctx = only_context();
    return dev == 0 ? enter_driver() : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    return dev == 0 ? enter_driver() : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId)
{
    *ctxId = 1;
    return ctx == only_context() ? check_initialized() : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    contexts[depth] = ctx;
    return check_initialized();
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    *pctx = contexts[depth];
    return check_initialized();
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    if (ctx != only_context() || depth + 1 == DEEPEST_PUSH)
        return CUDA_ERROR_INVALID_CONTEXT;
    contexts[++depth] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    if (depth == 0)
        abort(); /* it would take the caller's own context away */
    *pctx = contexts[depth--];
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    RETURN_UNLESS_OK(enter_context());
    drain_streams();
    return sticky_error;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    *module = (CUmodule)image;
    return with_streams_drained(NULL, NULL);
}

void cuda_stand_in_fault(void)
{
    pthread_mutex_lock(&state_lock);
    sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    pthread_cond_broadcast(&state_changed);
    pthread_mutex_unlock(&state_lock);
}
