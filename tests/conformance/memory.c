/* Any mix of plain, registered and allocated memory gives the same results. */
#include "trial.h"

#include <sys/mman.h>
#include <unistd.h>

/* Too large for an eager slot, so that the kind of memory decides the path. */
static size_t large_count(void)
{
    return largest_bytes() / 4 / sizeof(float) + 7;
}

/* With a stride of 1, neighbouring ranks use different kinds. */
static void check_kinds(xylem_comm *comm, int stride)
{
    int shift = stride * xylem_comm_rank(comm);
    for (int in = 0; in < MEMORY_KINDS; in++) {
        for (int out = 0; out <= MEMORY_KINDS; out++) {
            struct shape shape = plain_shape(9);
            shape.in_kind = (enum memory_kind)((in + shift) % MEMORY_KINDS);
            shape.out_kind = (enum memory_kind)((out + shift) % MEMORY_KINDS);
            shape.in_place = out == MEMORY_KINDS;
            check_collective(comm, shape);
            shape.count = large_count();
            check_collective(comm, shape);
        }
    }
}

Case(memory, input_and_output_may_be_of_any_kinds, ON_MAIN_ALGORITHMS)
{
    check_kinds(comm, 0);
}

Case(memory, ranks_may_use_different_kinds, ON_MAIN_ALGORITHMS)
{
    check_kinds(comm, 1);
}

static void check_between(xylem_comm *comm, void *in, void *out, const char *description)
{
    struct dataset data = fresh_dataset(comm, XYLEM_FLOAT32, XYLEM_SUM);
    reference_input(&data, xylem_comm_rank(comm), 0, large_count(), in);
    assert_ok(xylem_allreduce(comm, in, out, large_count(), data.type, data.op, NULL));
    assert_reduced(&data, out, large_count(), description);
}

Case(memory, registrations_may_overlap, ON_AUTO)
{
    size_t bytes = large_count() * sizeof(float);
    struct buffer whole = buffer_create(MEMORY_MALLOC, 3 * bytes, 0);
    unsigned char *first = whole.data;
    unsigned char *second = first + bytes;
    unsigned char *third = second + bytes;
    assert_ok(xylem_mem_register(first, 2 * bytes));
    assert_ok(xylem_mem_register(second, 2 * bytes));
    check_between(comm, first, second, "into two registrations");
    check_between(comm, second, third, "out of two registrations");
    assert_ok(xylem_mem_deregister(first));
    check_between(comm, second, third, "within the registration that is left");
    check_between(comm, third, first + bytes / 8 * 4, "into memory that is registered in part");
    assert_ok(xylem_mem_deregister(second));
    check_between(comm, first, second, "after both registrations");
    buffer_destroy(&whole);
}

Case(memory, registrations_are_counted, ON_AUTO)
{
    struct buffer buffer = buffer_create(MEMORY_MALLOC, large_count() * sizeof(float), 0);
    assert_ok(xylem_mem_register(buffer.data, buffer.bytes));
    assert_ok(xylem_mem_register(buffer.data, buffer.bytes));
    check_between(comm, buffer.data, buffer.data, "registered twice");
    assert_ok(xylem_mem_deregister(buffer.data));
    check_between(comm, buffer.data, buffer.data, "registered once");
    assert_ok(xylem_mem_deregister(buffer.data));
    assert_status(xylem_mem_deregister(buffer.data), XYLEM_ERR_ARGUMENT);
    buffer_destroy(&buffer);
}

static void *map_pages(void *address, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    void *pages = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    cr_assert_neq(pages, MAP_FAILED, "cannot map %zu bytes", bytes);
    return pages;
}

Case(memory, the_input_may_be_read_only, ON_EVERY_ALGORITHM)
{
    for (int registered = 0; registered < 2; registered++) {
        struct dataset data = fresh_dataset(comm, XYLEM_FLOAT32, XYLEM_SUM);
        struct buffer out = buffer_create(MEMORY_REGISTERED, large_count() * sizeof(float), 0);
        void *in = map_pages(NULL, out.bytes);
        reference_input(&data, xylem_comm_rank(comm), 0, large_count(), in);
        cr_assert_eq(mprotect(in, out.bytes, PROT_READ), 0);
        if (registered)
            assert_ok(xylem_mem_register(in, out.bytes));
        assert_ok(xylem_allreduce(comm, in, out.data, large_count(), data.type, data.op, NULL));
        assert_reduced(&data, out.data, large_count(), "from read-only memory");
        if (registered)
            assert_ok(xylem_mem_deregister(in));
        munmap(in, out.bytes);
        buffer_destroy(&out);
    }
}

/* A registration that outlived the caller's would make the adapter use the old pages. */
Case(memory, new_pages_at_an_old_address_are_the_ones_used, ON_AUTO)
{
    size_t bytes = large_count() * sizeof(float);
    void *pages = NULL;
    for (int round = 0; round < 4; round++) {
        bool registered = round < 2;
        pages = map_pages(pages, bytes);
        if (registered)
            assert_ok(xylem_mem_register(pages, bytes));
        check_between(comm, pages, pages, "on pages mapped anew");
        if (registered)
            assert_ok(xylem_mem_deregister(pages));
    }
    munmap(pages, bytes);
}

Case(memory, is_page_aligned_and_serves_communicators_made_later, ON_AUTO)
{
    void *memory = NULL;
    assert_ok(xylem_mem_alloc(large_count() * sizeof(float), &memory));
    cr_assert_eq((uintptr_t)memory % (uintptr_t)sysconf(_SC_PAGESIZE), 0, "%p is not page-aligned", memory);
    xylem_comm *later = join(NULL);
    check_between(later, memory, memory, "on memory older than the communicator");
    leave(later);
    check_between(comm, memory, memory, "on memory that outlived a communicator");
    assert_ok(xylem_mem_free(memory));
}
