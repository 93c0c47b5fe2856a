/* The CUDA driver, which is loaded on first use. */
#ifndef XYLEM_DRIVER_H
#define XYLEM_DRIVER_H

#include "util/error.h"

#include <cuda.h>

/* The header renames some to their current versions, and the names are looked up as it leaves them. */
#define DRIVER_CALLS(X)                                                                                      \
    X(cuInit)                                                                                                \
    X(cuDriverGetVersion)                                                                                    \
    X(cuGetErrorName)                                                                                        \
    X(cuDeviceGet)                                                                                           \
    X(cuDevicePrimaryCtxRetain)                                                                              \
    X(cuDevicePrimaryCtxRelease)                                                                             \
    X(cuCtxGetId)                                                                                            \
    X(cuCtxPushCurrent)                                                                                      \
    X(cuCtxPopCurrent) X(cuPointerGetAttributes) X(cuMemHostRegister) X(cuMemHostUnregister)                 \
        X(cuMemHostGetDevicePointer) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuStreamCreate)                   \
            X(cuStreamDestroy) X(cuStreamGetCtx) X(cuStreamIsCapturing) X(cuStreamWaitEvent)                 \
                X(cuStreamWaitValue32) X(cuStreamWriteValue32) X(cuEventCreate) X(cuEventDestroy)            \
                    X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize)

#define DECLARE_DRIVER_CALL(name) __typeof__(name) *(name);

/* Constant once gpu_load has succeeded. */
extern struct driver {
    DRIVER_CALLS(DECLARE_DRIVER_CALL)
} driver;

/* Any error but success is XYLEM_ERR_RESOURCE. */
xylem_status driver_status(CUresult result, const char *call);

#define CUDA(call, ...) driver_status(driver.call(__VA_ARGS__), #call)

/* Makes current the stream's context or, for the default stream of a thread that has none, the primary one of
 * the GPU that holds `memory`. Refuses a stream that is being captured. */
xylem_status driver_enter(CUstream stream, const void *memory, CUcontext *context);
void driver_leave(void);

/* The GPU that holds the memory, or -1 if none does. */
int driver_find_gpu(const void *memory);

#endif
