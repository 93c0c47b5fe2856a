/* Loads the CUDA driver, and finds the context that a call is meant for. */
#include "gpu/driver.h"

#include "gpu/gpu.h"
#include "util/numbers.h"
#include "util/streams.h"

#include <dlfcn.h>

#define LIBRARY_NAME "libcuda.so.1"
#define AS_TEXT(name) #name
#define FIND_DRIVER_CALL(name) driver.name = find(library, AS_TEXT(name));

enum {
    OLDEST_DRIVER = 12000 /* earlier ones wait on a value only under an option of the kernel module */
};

struct driver driver;

static struct error_text refusal;
static unsigned loaded_at_depth;

static const char *name_of(CUresult result)
{
    const char *name = NULL;
    driver.cuGetErrorName(result, &name);
    return name ? name : "an unknown error";
}

xylem_status driver_status(CUresult result, const char *call)
{
    return result == CUDA_SUCCESS ? XYLEM_OK
                                  : fail(XYLEM_ERR_RESOURCE, "CUDA's %s gave %s", call, name_of(result));
}

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function && !refusal.text[0])
        text_append(refusal.text, sizeof refusal.text,
                    "the CUDA driver lacks %s; xylem needs one for CUDA 12.0 or later", name);
    return function;
}

static void load(void)
{
    RESERVE_STANDARD_STREAMS();
    loaded_at_depth = fork_depth;
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        text_append(refusal.text, sizeof refusal.text,
                    "cannot load the CUDA driver (%s); in a container, pass the GPUs in", dlerror());
        return;
    }
    DRIVER_CALLS(FIND_DRIVER_CALL)
    if (refusal.text[0])
        return;
    int version = 0;
    CUresult result = driver.cuInit(0);
    if (result != CUDA_SUCCESS)
        text_append(refusal.text, sizeof refusal.text,
                    "the CUDA driver finds no GPU to use (%s); check nvidia-smi and CUDA_VISIBLE_DEVICES",
                    name_of(result));
    else if (driver.cuDriverGetVersion(&version) != CUDA_SUCCESS || version < OLDEST_DRIVER)
        text_append(refusal.text, sizeof refusal.text, "the driver is for CUDA %d; xylem needs 12.0 or later",
                    version / 1000);
}

xylem_status gpu_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (refusal.text[0])
        return fail(XYLEM_ERR_UNSUPPORTED, "%s", refusal.text);
    if (loaded_at_depth != fork_depth)
        return fail(XYLEM_ERR_UNSUPPORTED,
                    "CUDA does not work in the forked child of a process that has used it");
    return XYLEM_OK;
}

int driver_find_gpu(const void *memory)
{
    unsigned type = 0;
    int gpu = -1;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[] = {&type, &gpu};
    CUresult result = driver.cuPointerGetAttributes(LENGTH_OF(names), names, values, (CUdeviceptr)memory);
    return result == CUDA_SUCCESS && type == CU_MEMORYTYPE_DEVICE ? gpu : -1;
}

/* The reference is given up at once, since whoever allocated the memory holds one. */
static xylem_status find_primary_context(const void *memory, CUcontext *context)
{
    CUdevice gpu;
    int ordinal = driver_find_gpu(memory);
    if (ordinal < 0)
        return fail(XYLEM_ERR_ARGUMENT, "this thread has no current CUDA context for the default stream");
    TRY(CUDA(cuDeviceGet, &gpu, ordinal));
    TRY(CUDA(cuDevicePrimaryCtxRetain, context, gpu));
    return CUDA(cuDevicePrimaryCtxRelease, gpu);
}

static xylem_status check_not_capturing(CUstream stream)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = driver.cuStreamIsCapturing(stream, &capture);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return fail(XYLEM_ERR_UNSUPPORTED, "the stream is being captured, and a CUDA graph cannot replay "
                                           "xylem's calls; make them between graphs");
    return driver_status(result, "cuStreamIsCapturing");
}

xylem_status driver_enter(CUstream stream, const void *memory, CUcontext *context)
{
    CUcontext of_stream;
    CUresult result = driver.cuStreamGetCtx(stream, &of_stream);
    if (result == CUDA_ERROR_INVALID_HANDLE)
        return fail(XYLEM_ERR_ARGUMENT, "%p is not a CUDA stream", (void *)stream);
    if (result == CUDA_SUCCESS)
        *context = of_stream;
    else if (result != CUDA_ERROR_INVALID_CONTEXT)
        return driver_status(result, "cuStreamGetCtx");
    else if (!*context)
        TRY(find_primary_context(memory, context));
    TRY(CUDA(cuCtxPushCurrent, *context));
    xylem_status status = check_not_capturing(stream);
    if (status != XYLEM_OK)
        driver_leave();
    return status;
}

void driver_leave(void)
{
    CUcontext context;
    driver.cuCtxPopCurrent(&context);
}
