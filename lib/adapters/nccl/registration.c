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

xylem_status registration_acquire(void *data, size_t bytes, const xylem_gpu_memory *gpu,
                                  struct region **region)
{
    struct region wanted = {.base = data, .bytes = bytes, .kind = gpu ? REGION_GPU : REGION_USER};
    pthread_mutex_lock(&lock);
    struct region *const *known = tfind(&wanted, &regions, by_extent);
    *region = known ? *known : NULL;
    xylem_status status = known ? XYLEM_OK : add(&wanted, gpu, region);
    if (*region)
        (*region)->leases++;
    pthread_mutex_unlock(&lock);
    return status;
}

void registration_release(struct region *region)
{
    pthread_mutex_lock(&lock);
    if (--region->leases == 0) {
        region_unpin_all(region);
        tdelete(region, &regions, by_extent);
        destroy(container_of(region, struct registration, region));
    }
    pthread_mutex_unlock(&lock);
}
