/* This rank's GPU: its context, one stream, and memory. A function that fails has said why. */
#ifndef PERF_GPU_H
#define PERF_GPU_H

#include "bench.h"

/* Whether the host shows an NVIDIA device to this process. It does not load the driver. */
bool gpu_device_exists(void);

/* Takes the GPU of this rank's place on its host, and notes it in `mine`. Close it even if this fails. */
bool gpu_open(struct bench *bench, struct identity *mine);
bool gpu_close(struct bench *bench);

/* The rest need an open GPU. New memory holds zeros. */
bool gpu_allocate(const struct bench *bench, size_t bytes, void **memory);
bool gpu_free(const struct bench *bench, void *memory);

/* Copies in either direction, after the stream's earlier work, and waits for the end. */
bool gpu_copy(const struct bench *bench, void *to, const void *from, size_t bytes);
bool gpu_synchronize(const struct bench *bench);

/* The library's view loads and starts the driver, or gives the reason why there is no GPU to use. */
static inline xylem_status gpu_load_driver(xylem_comm *comm)
{
    xylem_comm *view;
    xylem_status status =
        xylem_comm_view(comm, &(xylem_view){sizeof(xylem_view), XYLEM_MEMORY_CUDA, NULL}, &view);

    return status == XYLEM_OK ? xylem_comm_destroy(view) : status;
}

#endif
