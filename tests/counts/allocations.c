/* Once a call has been made a few times, making it again allocates, maps and registers nothing, on any
 * thread. */
#include "buffer.h"
#include "cases.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SMALL_CALLS = 100, /* in a batch */
    LARGE_CALLS = 8,
    LARGE_BYTES = 2 << 20,
    /* Pools grow to the most that was needed at once, and timing decides in which batch that happens. */
    MOST_BATCHES = 8
};

static _Atomic uint64_t allocations;

/* These replace glibc's functions in the whole process, and hand on to its own. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*) */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);

void *malloc(size_t bytes)
{
    allocations++;
    return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    allocations++;
    return __libc_calloc(count, bytes);
}

void *realloc(void *memory, size_t bytes)
{
    allocations++;
    return __libc_realloc(memory, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    allocations++;
    return __libc_memalign(alignment, bytes);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    *memory = aligned_alloc(alignment, bytes);
    return *memory ? 0 : ENOMEM;
}

void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset)
{
    allocations++;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*) */

static xylem_status add_up(xylem_comm *comm, const struct buffer *in, struct buffer *out, bool by_request)
{
    xylem_request *request = NULL;
    xylem_status status = xylem_allreduce(comm, in->data, out->data, in->bytes / sizeof(uint32_t),
                                          XYLEM_UINT32, XYLEM_SUM, by_request ? &request : NULL);
    return status == XYLEM_OK && by_request ? xylem_wait(request) : status;
}

/* The most that any rank allocates and registers. */
static uint64_t count_in_batch(xylem_comm *comm, const struct buffer *in, struct buffer *out, bool by_request)
{
    xylem_status status = XYLEM_OK;
    uint64_t registered = stats_of(comm).registrations;
    uint64_t before = allocations;
    for (int left = in->bytes < LARGE_BYTES ? SMALL_CALLS : LARGE_CALLS; left > 0 && status == XYLEM_OK;
         left--)
        status = add_up(comm, in, out, by_request);
    uint64_t count = allocations - before;
    assert_ok(status);
    registered = stats_of(comm).registrations - registered;
    /* Large buffers that the caller has not registered may be pinned for one call, and cannot stay so. */
    uint64_t allowed = in->kind == MEMORY_MALLOC && in->bytes >= LARGE_BYTES ? 2 * LARGE_CALLS : 0;
    count += registered > allowed ? registered - allowed : 0;
    assert_ok(xylem_allreduce(comm, &count, &count, 1, XYLEM_UINT64, XYLEM_MAX, NULL));
    return count;
}

static void check_settles(xylem_comm *comm, size_t bytes, bool by_request)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
        struct buffer in = buffer_create(kind, bytes, 0), out = buffer_create(kind, bytes, 0);
        memset(in.data, xylem_comm_rank(comm) + 1, bytes);
        uint64_t count = 1;
        for (int batch = 0; batch < MOST_BATCHES && count > 0; batch++)
            count = count_in_batch(comm, &in, &out, by_request);
        cr_assert_eq(count, 0,
                     "%zu bytes of %s memory: still %" PRIu64 " allocations and registrations a batch", bytes,
                     memory_kind_name(kind), count);
        buffer_destroy(&in);
        buffer_destroy(&out);
    }
}

Case(steady, the_count_sees_what_the_library_allocates, ON_AUTO)
{
    (void)comm;
    xylem_config *config = NULL;
    uint64_t before = allocations;
    xylem_status status = xylem_config_create(&config);
    uint64_t count = allocations - before;
    assert_ok(status);
    cr_assert_gt(count, 0, "the library's allocations are not counted");
    xylem_config_destroy(config);
}

Case(steady, a_blocking_call_allocates_and_registers_nothing, "@(auto|ring)")
{
    check_settles(comm, sizeof(uint64_t), false);
    check_settles(comm, LARGE_BYTES, false);
}

Case(steady, a_call_by_request_allocates_and_registers_nothing, "@(auto|ring)")
{
    check_settles(comm, sizeof(uint64_t), true);
    check_settles(comm, LARGE_BYTES, true);
}
