/* The buffers that NCCL has registered, shared by all connections of the process. */
#ifndef XYLEM_NCCL_REGISTRATION_H
#define XYLEM_NCCL_REGISTRATION_H

#include "memory/region.h"

xylem_status registration_acquire(void *data, size_t bytes, struct region **region);
void registration_release(struct region *region);

#endif
