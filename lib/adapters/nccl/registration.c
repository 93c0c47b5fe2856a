/* Counts registrations. NCCL registers one buffer with many connections, and pinning it for each would count
 * against the locked-memory limit each time. */
#include "registration.h"

#include "util/error.h"

#include <pthread.h>
#include <stdlib.h>

/* Each of NCCL's registrations is one of the region's leases, which also keep it pinned. */
struct registration {
    struct list node;
    struct region region;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list registrations = {&registrations, &registrations};

static struct region *find_or_add(void *data, size_t bytes)
{
    list_each(struct registration, known, &registrations)
        if (known->region.base == data && known->region.bytes == bytes)
            return &known->region;
    struct registration *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = (struct registration){.region = {.base = data, .bytes = bytes, .kind = REGION_USER}};
    list_append(&registrations, &added->node);
    return &added->region;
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
        struct registration *registration = container_of(region, struct registration, region);
        region_unpin_all(region);
        list_remove(&registration->node);
        free(registration);
    }
    pthread_mutex_unlock(&lock);
}
