/* The memory that the caller has allocated or registered, for all communicators of the process. */
#include "memory/registry.h"

#include "memory/heap.h"
#include "memory/ranges.h"
#include "util/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

struct entry {
    struct range range;
    struct region region;
    struct allocation allocation; /* if region.segment */
    unsigned registrations;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ranges allocated, registered;

static struct entry *entry_of(struct range *range)
{
    return range ? container_of(range, struct entry, range) : NULL;
}

static void discard(struct entry *entry)
{
    if (entry->region.segment)
        heap_free(&entry->allocation);
    free(entry);
}

/* If memory runs out, this discards the entry and returns false. */
static bool insert(struct ranges *set, struct entry *entry)
{
    entry->range = (struct range){.start = (uintptr_t)entry->region.base, .bytes = entry->region.bytes};
    if (ranges_add(set, &entry->range))
        return true;
    discard(entry);
    return false;
}

static void lock_registry(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_registry(void)
{
    pthread_mutex_unlock(&lock);
}

/* Undoing a registration is slow, and every call needs the lock to find its buffers. */
static void erase(struct ranges *set, struct entry *entry)
{
    ranges_remove(set, &entry->range);
    unlock_registry();
    region_unpin_all(&entry->region);
    lock_registry();
    discard(entry);
}

static void before_fork(void)
{
    lock_registry();
    pins_before_fork();
}

static void after_fork_in_parent(void)
{
    pins_after_fork(false);
    unlock_registry();
}

static void after_fork_in_child(void)
{
    heap_disown();
    pins_after_fork(true);
    unlock_registry();
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

xylem_status registry_allocate(size_t bytes, void **memory)
{
    lock_registry();
    struct entry *entry = calloc(1, sizeof *entry);
    xylem_status status = entry ? heap_allocate(&entry->allocation, bytes) : fail_no_memory("an allocation");
    if (status == XYLEM_OK) {
        const struct allocation *pages = &entry->allocation;
        entry->region = (struct region){
            .base = pages->base, .bytes = pages->bytes, .segment = pages->segment, .kind = REGION_USER};
        if (insert(&allocated, entry))
            *memory = pages->base;
        else
            status = fail_no_memory("an allocation");
    } else {
        free(entry);
    }
    unlock_registry();
    return status;
}

static xylem_status fail_in_use(const char *verb, const void *memory)
{
    return fail(XYLEM_ERR_ARGUMENT, "cannot %s %p: it is in use by an operation; wait for its request first",
                verb, memory);
}

xylem_status registry_free(void *memory)
{
    xylem_status status = XYLEM_OK;
    lock_registry();
    struct entry *entry = entry_of(ranges_starting_at(&allocated, memory));
    if (!entry)
        status = fail(XYLEM_ERR_ARGUMENT, "cannot free %p: xylem_mem_alloc did not return it, or it is freed",
                      memory);
    else if (entry->region.leases)
        status = fail_in_use("free", memory);
    else
        erase(&allocated, entry);
    unlock_registry();
    return status;
}

static bool is_mapped(void *memory, size_t bytes)
{
    size_t offset = (uintptr_t)memory % page_bytes();
    return msync((uint8_t *)memory - offset, bytes + offset, MS_ASYNC) == 0 || errno != ENOMEM;
}

xylem_status registry_register(void *memory, size_t bytes)
{
    if (!is_mapped(memory, bytes))
        return fail(XYLEM_ERR_ARGUMENT, "cannot register %zu bytes at %p: not all of them are mapped", bytes,
                    memory);
    lock_registry();
    struct entry *entry = entry_of(ranges_starting_at(&registered, memory));
    if ((!entry || entry->region.bytes != bytes) && (entry = calloc(1, sizeof *entry))) {
        entry->region = (struct region){.base = memory, .bytes = bytes, .kind = REGION_USER};
        entry = insert(&registered, entry) ? entry : NULL;
    }
    if (entry)
        entry->registrations++;
    unlock_registry();
    return entry ? XYLEM_OK : fail_no_memory("a registration");
}

xylem_status registry_deregister(void *memory)
{
    xylem_status status = XYLEM_OK;
    lock_registry();
    struct entry *entry = entry_of(ranges_starting_at(&registered, memory));
    if (!entry)
        status = fail(XYLEM_ERR_ARGUMENT, "cannot deregister %p: it is not registered", memory);
    else if (entry->registrations == 1 && entry->region.leases)
        status = fail_in_use("deregister", memory);
    else if (--entry->registrations == 0)
        erase(&registered, entry);
    unlock_registry();
    return status;
}

void lease_begin(struct lease *lease, const void *memory, size_t bytes, bool source_only)
{
    lock_registry();
    struct entry *entry = entry_of(ranges_covering(&allocated, memory, bytes));
    if (!entry)
        entry = entry_of(ranges_covering(&registered, memory, bytes));
    if (entry)
        entry->region.leases++;
    unlock_registry();
    lease->own = (struct region){
        .base = (uint8_t *)memory, .bytes = bytes, .kind = REGION_CALL, .source_only = source_only};
    lease->region = entry ? &entry->region : &lease->own;
}

void lease_share(struct lease *lease, const struct lease *other)
{
    lease->region = other->region;
    if (lease->region)
        lease->region->leases++;
}

void lease_end(struct lease *lease)
{
    if (lease->region == &lease->own)
        region_unpin_all(&lease->own);
    else if (lease->region)
        lease->region->leases--;
    lease->region = NULL;
}
