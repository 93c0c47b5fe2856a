/* What the tests need of a GPU, real or not. The driver is whichever libcuda.so.1 the loader finds. */
#ifndef XYLEM_TESTS_GPU_H
#define XYLEM_TESTS_GPU_H

#include <cuda.h>
#include <xylem.h>

/* Null if the driver lacks it. */
void *gpu_symbol(const char *name);
void gpu_check(CUresult result, const char *call); /* aborts the process at an error */

#define AS_TEXT(name) #name
#define DRIVER(name) ((__typeof__(name) *)gpu_symbol(AS_TEXT(name)))
#define CUDA(name, ...) gpu_check(DRIVER(name)(__VA_ARGS__), #name)

/* Gives this thread the first GPU's context. */
void gpu_start(void);
CUstream gpu_new_stream(void);
xylem_comm *gpu_view(xylem_comm *comm, CUstream stream);

/* Both in the stream's order, and the second waits for it. */
void *gpu_upload(const void *data, size_t bytes, CUstream stream);
void gpu_download(void *data, const void *memory, size_t bytes, CUstream stream);

#endif
