/* The CUDA driver, which is loaded on first use. */
#ifndef XYLEM_DRIVER_H
#define XYLEM_DRIVER_H

#include "util/error.h"

#include <cuda.h>

/* The header renames some to their current versions, and the names are looked up as it leaves them. */
/* clang-format off */
#define DRIVER_CALLS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuThreadExchangeStreamCaptureMode) \
    X(cuDeviceGet) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) \
    X(cuCtxGetId) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuPointerGetAttributes) X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemHostGetDevicePointer) \
    X(cuMemcpyAsync) X(cuMemsetD8Async) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamGetCtx) X(cuStreamIsCapturing) \
    X(cuStreamWaitEvent) X(cuStreamWaitValue32) X(cuStreamWriteValue32) \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize)
/* clang-format on */

#define DECLARE_DRIVER_CALL(name) __typeof__(name) *(name);

/* Constant once gpu_load has succeeded. */
extern struct driver {
    DRIVER_CALLS(DECLARE_DRIVER_CALL)
} driver;

/* Any error but success is XYLEM_ERR_RESOURCE. */
xylem_status driver_status(CUresult result, const char *call);

#define CUDA(call, ...) driver_status(driver.call(__VA_ARGS__), #call)

static inline CUstreamCaptureMode driver_swap_capture_mode(CUstreamCaptureMode mode)
{
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static inline void driver_restore_capture_mode(const CUstreamCaptureMode *mode)
{
    driver_swap_capture_mode(*mode);
}

/* Until the end of the block. Otherwise a wait or a pin here would spoil a capture on any other stream. */
#define SPARE_CAPTURES()                                                                                     \
    __attribute__((cleanup(driver_restore_capture_mode), unused)) const CUstreamCaptureMode capture_mode =   \
        driver_swap_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED)

/* Makes the stream's context current, and gives it. For the default stream of a thread that has none, that is
 * the one given or else the primary one of the GPU that holds `memory`. Refuses a stream that is being
 * captured. */
xylem_status driver_enter(CUstream stream, const void *memory, CUcontext *context);
void driver_leave(void);

/* The GPU that holds the memory, or -1 if none does. */
int driver_find_gpu(const void *memory);

#endif
