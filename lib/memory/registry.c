/* The memory that the caller has allocated or registered, for all communicators of the process. */
#include "memory/registry.h"

#include "memory/heap.h"
#include "util/error.h"
#include "util/numbers.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct entry {
    struct region region;
    struct allocation allocation; /* if region.segment */
    unsigned registrations;
};

/* Sorted by address; of those that start together, the latest comes last. */
struct table {
    struct entry **entries;
    size_t count, capacity;
    size_t longest; /* bounds how far back a search must look */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table allocated, registered;

/* The number of entries that start at or before the address. */
static size_t count_through(const struct table *table, const void *address)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)table->entries[middle]->region.base <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct entry *find_covering(const struct table *table, const void *memory, size_t bytes)
{
    for (size_t i = count_through(table, memory); i-- > 0;) {
        struct entry *entry = table->entries[i];
        size_t offset = (uintptr_t)memory - (uintptr_t)entry->region.base;
        if (offset + bytes <= entry->region.bytes)
            return entry;
        if (offset >= table->longest)
            break;
    }
    return NULL;
}

static struct entry *find_starting_at(const struct table *table, const void *memory)
{
    size_t count = count_through(table, memory);
    return count && table->entries[count - 1]->region.base == memory ? table->entries[count - 1] : NULL;
}

/* Returns a blank entry, and makes room for it. */
static struct entry *reserve_entry(struct table *table)
{
    if (table->count == table->capacity) {
        size_t capacity = 2 * table->capacity + 16;
        struct entry **entries = reallocarray(table->entries, capacity, sizeof(struct entry *));
        if (!entries)
            return NULL;
        table->entries = entries;
        table->capacity = capacity;
    }
    return calloc(1, sizeof(struct entry));
}

static void insert(struct table *table, struct entry *entry)
{
    size_t at = count_through(table, entry->region.base);
    memmove(&table->entries[at + 1], &table->entries[at], (table->count++ - at) * sizeof(struct entry *));
    table->entries[at] = entry;
    table->longest = larger(table->longest, entry->region.bytes);
}

/* The entry is the latest of those at its address. */
static void erase(struct table *table, struct entry *entry)
{
    size_t at = count_through(table, entry->region.base) - 1;
    memmove(&table->entries[at], &table->entries[at + 1], (--table->count - at) * sizeof(struct entry *));
    region_unpin_all(&entry->region);
    if (entry->region.segment)
        heap_free(&entry->allocation);
    free(entry);
}

static void lock_registry(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_registry(void)
{
    pthread_mutex_unlock(&lock);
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
    struct entry *entry = reserve_entry(&allocated);
    xylem_status status = entry ? heap_allocate(&entry->allocation, bytes) : fail_no_memory("an allocation");
    if (status == XYLEM_OK) {
        const struct allocation *pages = &entry->allocation;
        entry->region = (struct region){
            .base = pages->base, .bytes = pages->bytes, .segment = pages->segment, .kind = REGION_USER};
        insert(&allocated, entry);
        *memory = pages->base;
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
    struct entry *entry = find_starting_at(&allocated, memory);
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
    struct entry *entry = find_starting_at(&registered, memory);
    if ((!entry || entry->region.bytes != bytes) && (entry = reserve_entry(&registered))) {
        entry->region = (struct region){.base = memory, .bytes = bytes, .kind = REGION_USER};
        insert(&registered, entry);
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
    struct entry *entry = find_starting_at(&registered, memory);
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
    struct entry *entry = find_covering(&allocated, memory, bytes);
    if (!entry)
        entry = find_covering(&registered, memory, bytes);
    if (entry)
        entry->region.leases++;
    unlock_registry();
    lease->own = (struct region){
        .base = (uint8_t *)memory, .bytes = bytes, .kind = REGION_CALL, .source_only = source_only};
    lease->region = entry ? &entry->region : &lease->own;
}

void lease_end(struct lease *lease)
{
    if (lease->region == &lease->own)
        region_unpin_all(&lease->own);
    else if (lease->region)
        lease->region->leases--;
    lease->region = NULL;
}
