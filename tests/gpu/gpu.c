/* What the tests need of a GPU, real or not. */
#include "gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;

static void load(void)
{
    if (!(library = dlopen("libcuda.so.1", RTLD_NOW))) {
        (void)fprintf(stderr, "%s\n", dlerror());
        abort();
    }
}

void *gpu_symbol(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return dlsym(library, name);
}

void gpu_check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    (void)fprintf(stderr, "%s gave CUDA error %d\n", call, result);
    abort();
}

void gpu_start(void)
{
    CUdevice gpu;
    CUcontext context;
    CUDA(cuInit, 0);
    CUDA(cuDeviceGet, &gpu, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, gpu);
    CUDA(cuCtxSetCurrent, context);
}

CUstream gpu_new_stream(void)
{
    CUstream stream;
    gpu_start();
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

xylem_comm *gpu_view(xylem_comm *comm, CUstream stream)
{
    xylem_comm *view;
    if (xylem_comm_view(comm, &(xylem_view){sizeof(xylem_view), XYLEM_MEMORY_CUDA, stream}, &view) !=
        XYLEM_OK) {
        (void)fprintf(stderr, "%s\n", xylem_last_error());
        abort();
    }
    return view;
}

void *gpu_upload(const void *data, size_t bytes, CUstream stream)
{
    CUdeviceptr memory;
    CUDA(cuMemAllocAsync, &memory, bytes + !bytes, stream);
    CUDA(cuMemcpyAsync, memory, (CUdeviceptr)data, bytes, stream);
    return (void *)(uintptr_t)memory; /* NOLINT(performance-no-int-to-ptr) */
}

void gpu_download(void *data, const void *memory, size_t bytes, CUstream stream)
{
    CUDA(cuMemcpyAsync, (CUdeviceptr)data, (CUdeviceptr)memory, bytes, stream);
    CUDA(cuStreamSynchronize, stream);
}
