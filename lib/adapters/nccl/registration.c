/* Counts registrations. NCCL registers one buffer with many connections, and pinning it for each would count
 * against the locked-memory limit each time. */
#include "registration.h"

#include "util/error.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A tree of regions. Each of NCCL's registrations is one of a region's leases, which also keep it pinned. */
static void *regions;

static int by_extent(const void *a, const void *b)
{
    const struct region *left = a, *right = b;
    if (left->base != right->base)
        return (uintptr_t)left->base < (uintptr_t)right->base ? -1 : 1;
    return (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

static struct region *find_or_add(void *data, size_t bytes)
{
    struct region *const *known = tfind(&(struct region){.base = data, .bytes = bytes}, &regions, by_extent);
    if (known)
        return *known;
    struct region *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = (struct region){.base = data, .bytes = bytes, .kind = REGION_USER};
    if (tsearch(added, &regions, by_extent))
        return added;
    free(added);
    return NULL;
}

xylem_status registration_acquire(void *data, size_t bytes, struct region **region)
{
    pthread_mutex_lock(&lock);
    if ((*region = find_or_add(data, bytes)))
        (*region)->leases++;
    pthread_mutex_unlock(&lock);
    return *region ? XYLEM_OK : fail_no_memory("a registration");
}

void registration_release(struct region *region)
{
    pthread_mutex_lock(&lock);
    if (--region->leases == 0) {
        region_unpin_all(region);
        tdelete(region, &regions, by_extent);
        free(region);
    }
    pthread_mutex_unlock(&lock);
}
