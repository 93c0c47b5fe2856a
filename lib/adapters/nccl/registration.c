/* Counts registrations. NCCL registers one buffer with many connections, and pinning it for each would count
 * against the locked-memory limit each time. */
#include "registration.h"

#include "util/error.h"
#include "util/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

struct registration {
    struct region region;
    xylem_gpu_memory gpu;
};

struct region_lease {
    struct keyed entry;
    struct region *region;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A tree of regions. Each of NCCL's registrations is one of a region's leases, which also keep it pinned. */
static void *regions;

static int by_extent(const void *a, const void *b)
{
    const struct region *left = a, *right = b;
    if (left->kind != right->kind)
        return left->kind < right->kind ? -1 : 1;
    if (left->base != right->base)
        return (uintptr_t)left->base < (uintptr_t)right->base ? -1 : 1;
    return (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

static void destroy(struct registration *registration)
{
    descriptor_close(&registration->gpu.dma_buf);
    free(registration);
}

/* NCCL closes a dma-buf's descriptor at once, and a device that stands in later needs one too. */
static xylem_status keep_gpu_memory(struct registration *registration, const xylem_gpu_memory *gpu)
{
    registration->region.gpu = &registration->gpu;
    registration->gpu = *gpu;
    if (gpu->access == XYLEM_GPU_BY_DMA_BUF &&
        (registration->gpu.dma_buf = fcntl(gpu->dma_buf, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot keep the descriptor of a dma-buf");
    return XYLEM_OK;
}

static xylem_status add(const struct region *wanted, const xylem_gpu_memory *gpu, struct region **region)
{
    struct registration *added = malloc(sizeof *added);
    if (!added)
        return fail_no_memory("a registration");
    *added = (struct registration){.region = *wanted, .gpu.dma_buf = -1};
    xylem_status status = gpu ? keep_gpu_memory(added, gpu) : XYLEM_OK;
    if (status == XYLEM_OK && !tsearch(&added->region, &regions, by_extent))
        status = fail_no_memory("a registration");
    if (status == XYLEM_OK)
        *region = &added->region;
    else
        destroy(added);
    return status;
}

xylem_status registration_acquire(struct keyed_list *leases, void *data, size_t bytes,
                                  const xylem_gpu_memory *gpu, struct region **region)
{
    struct region wanted = {.base = data, .bytes = bytes, .kind = gpu ? REGION_GPU : REGION_USER};
    struct region_lease *lease = malloc(sizeof *lease);
    if (!lease)
        return fail_no_memory("a registration");
    pthread_mutex_lock(&lock);
    struct region *const *known = tfind(&wanted, &regions, by_extent);
    *region = known ? *known : NULL;
    xylem_status status = known ? XYLEM_OK : add(&wanted, gpu, region);
    if (*region) {
        (*region)->leases++;
        lease->region = *region;
        keyed_append(leases, &lease->entry, (uintptr_t)*region);
    } else {
        free(lease);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static void end_lease(struct keyed_list *leases, struct keyed *entry)
{
    struct region_lease *lease = container_of(entry, struct region_lease, entry);
    struct region *region = lease->region;
    keyed_remove(leases, entry);
    free(lease);
    if (--region->leases > 0)
        return;
    region_unpin_all(region);
    tdelete(region, &regions, by_extent);
    destroy(container_of(region, struct registration, region));
}

void registration_release(struct keyed_list *leases, struct region *region)
{
    pthread_mutex_lock(&lock);
    struct keyed *entry = keyed_find(leases, (uintptr_t)region);
    if (entry)
        end_lease(leases, entry);
    pthread_mutex_unlock(&lock);
}

bool registration_has_any(const struct keyed_list *leases)
{
    pthread_mutex_lock(&lock);
    bool has_any = !keyed_empty(leases);
    pthread_mutex_unlock(&lock);
    return has_any;
}

void registration_release_all(struct keyed_list *leases)
{
    pthread_mutex_lock(&lock);
    list_each_safe(struct keyed, entry, &leases->entries)
        end_lease(leases, entry);
    keyed_clear(leases);
    pthread_mutex_unlock(&lock);
}
