/* The buffers that NCCL has registered, shared by all connections of the process. */
#ifndef XYLEM_NCCL_REGISTRATION_H
#define XYLEM_NCCL_REGISTRATION_H

#include "memory/region.h"
#include "util/keyed.h"

/* `leases` is one connection's record of what was registered through it, which only these calls touch. `gpu`
 * is null for host memory, and its descriptor stays the caller's. */
xylem_status registration_acquire(struct keyed_list *leases, void *data, size_t bytes,
                                  const xylem_gpu_memory *gpu, struct region **region);
void registration_release(struct keyed_list *leases, struct region *region);
bool registration_has_any(const struct keyed_list *leases);

/* NCCL closes a connection without deregistering its user's buffers, and other memory may later be
 * allocated at their addresses. */
void registration_release_all(struct keyed_list *leases);

#endif
