/* The buffers that NCCL has registered, shared by all connections of the process. */
#ifndef XYLEM_NCCL_REGISTRATION_H
#define XYLEM_NCCL_REGISTRATION_H

#include "memory/region.h"

/* `gpu` is null for host memory. Its descriptor stays the caller's. */
xylem_status registration_acquire(void *data, size_t bytes, const xylem_gpu_memory *gpu,
                                  struct region **region);
void registration_release(struct region *region);

#endif
