/* Drives this rank's GPU through the driver that the library has loaded. */
#include "gpu.h"

#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

/* The header renames some to their current versions, and the names are looked up as it leaves them. */
/* clang-format off */
#define DRIVER_CALLS(X) \
    X(cuGetErrorName) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDevicePrimaryCtxRetain) \
    X(cuDevicePrimaryCtxRelease) X(cuCtxSetCurrent) X(cuMemAlloc) X(cuMemFree) X(cuMemcpyAsync) \
    X(cuMemsetD8Async) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize)
/* clang-format on */

#define AS_TEXT(name) #name
#define DECLARE_CALL(name) __typeof__(name) *(name);
#define FIND_CALL(name) driver.name = find(library, AS_TEXT(name), &complete);
#define CUDA(bench, call, ...) driver_succeeded(bench, driver.call(__VA_ARGS__), #call)

static struct {
    DRIVER_CALLS(DECLARE_CALL)
    DECLARE_CALL(cuDeviceGetName) /* may be null */
} driver;

/* A process has one rank, and so one GPU. */
static CUdevice device;
static CUcontext context;

static bool driver_succeeded(const struct bench *bench, CUresult result, const char *call)
{
    const char *name = NULL;

    if (result == CUDA_SUCCESS)
        return true;
    driver.cuGetErrorName(result, &name);
    return complain("rank %d: CUDA's %s gave %s%s", bench->rank, call, name ? name : "an unknown error",
                    result == CUDA_ERROR_OUT_OF_MEMORY ? "; lower -e or -m, or free the GPU" : "");
}

static void *find(void *library, const char *name, bool *complete)
{
    void *function = dlsym(library, name);

    if (!function)
        *complete = complain("the CUDA driver lacks %s; install one for CUDA 12.0 or later", name);
    return function;
}

/* The library never unloads the driver, so the calls outlast this handle. */
static bool find_calls(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    bool complete = true;

    if (!library)
        return complain("the library has not loaded libcuda.so.1; use the xylem-perf that was built with it");
    DRIVER_CALLS(FIND_CALL)
    driver.cuDeviceGetName = dlsym(library, "cuDeviceGetName");
    dlclose(library);
    return complete;
}

bool gpu_device_exists(void)
{
    return access("/dev/nvidiactl", F_OK) == 0;
}

static bool choose_device(const struct bench *bench, struct identity *mine)
{
    int count = 0;

    if (!CUDA(bench, cuDeviceGetCount, &count))
        return false;
    if (count < 1)
        return complain("rank %d: the CUDA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                        bench->rank);
    mine->gpu = (uint64_t)(ranks_on_this_host(bench, bench->rank) % count);
    return CUDA(bench, cuDeviceGet, &device, (int)mine->gpu) &&
           (!driver.cuDeviceGetName ||
            CUDA(bench, cuDeviceGetName, mine->gpu_name, sizeof mine->gpu_name - 1, device));
}

bool gpu_open(struct bench *bench, struct identity *mine)
{
    CUcontext retained;
    CUstream stream;

    if (!succeeded(bench, gpu_load_driver(bench->comm)) || !find_calls() || !choose_device(bench, mine) ||
        !CUDA(bench, cuDevicePrimaryCtxRetain, &retained, device))
        return false;
    context = retained;
    if (!CUDA(bench, cuCtxSetCurrent, context) ||
        !CUDA(bench, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING))
        return false;
    bench->stream = stream;
    return true;
}

bool gpu_close(struct bench *bench)
{
    bool closed = !bench->stream || CUDA(bench, cuStreamDestroy, bench->stream);

    closed &= !context || CUDA(bench, cuDevicePrimaryCtxRelease, device);
    bench->stream = NULL;
    context = NULL;
    return closed;
}

bool gpu_allocate(const struct bench *bench, size_t bytes, void **memory)
{
    CUdeviceptr address;

    if (!CUDA(bench, cuMemAlloc, &address, bytes))
        return false;
    if (!CUDA(bench, cuMemsetD8Async, address, 0, bytes, bench->stream)) {
        driver.cuMemFree(address);
        return false;
    }
    *memory = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    return true;
}

bool gpu_free(const struct bench *bench, void *memory)
{
    return CUDA(bench, cuMemFree, (CUdeviceptr)memory);
}

bool gpu_copy(const struct bench *bench, void *to, const void *from, size_t bytes)
{
    return CUDA(bench, cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, bench->stream) &&
           gpu_synchronize(bench);
}

bool gpu_synchronize(const struct bench *bench)
{
    return CUDA(bench, cuStreamSynchronize, bench->stream);
}
