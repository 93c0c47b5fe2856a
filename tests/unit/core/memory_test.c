/* Allocations, registrations, and the leases that operations hold on them. */
#include "memory/registry.h"
#include "status.h"
#include "util/numbers.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static uint8_t own[4096];

static uint8_t *allocate(size_t bytes)
{
    void *memory;
    assert_ok(xylem_mem_alloc(bytes, &memory));
    cr_assert_eq((uintptr_t)memory % page_bytes(), 0);
    return memory;
}

static bool holds_only(const uint8_t *memory, size_t bytes, uint8_t value)
{
    return memory[0] == value && memcmp(memory, memory + 1, bytes - 1) == 0;
}

static bool is_covered(const void *memory, size_t bytes)
{
    struct lease lease;
    lease_begin(&lease, memory, bytes, false);
    bool covered = lease.region->kind == REGION_USER;
    lease_end(&lease);
    return covered;
}

Test(heap, reuses_a_freed_gap_and_hands_it_out_as_zeros)
{
    size_t bytes = 3 * page_bytes();
    uint8_t *blocks[3];
    for (int i = 0; i < 3; i++)
        memset(blocks[i] = allocate(bytes), i + 1, bytes);
    assert_ok(xylem_mem_free(blocks[1]));
    cr_assert_neq(allocate(bytes + 1), blocks[1]);
    cr_assert_eq(allocate(bytes), blocks[1]);
    cr_expect(holds_only(blocks[0], bytes, 1));
    cr_expect(holds_only(blocks[1], bytes, 0));
    cr_expect(holds_only(blocks[2], bytes, 3));
}

Test(heap, live_allocations_never_overlap)
{
    enum {
        SLOTS = 48,
        ROUNDS = 1000
    };
    static const size_t sizes[] = {0, 1, 4097, 100000, 2 * MIB - 1, 2 * MIB, 5 * MIB + 1, 70 * MIB};
    struct {
        uint8_t *base;
        size_t bytes;
    } live[SLOTS] = {0};
    uint32_t seed = 7;
    for (int round = 0; round < ROUNDS; round++) {
        seed = seed * 1664525 + 1013904223;
        size_t slot = (seed >> 16) % SLOTS, bytes = sizes[(seed >> 8) % LENGTH_OF(sizes)];
        assert_ok(xylem_mem_free(live[slot].base));
        live[slot].bytes = 0;
        uint8_t *base = allocate(bytes);
        bytes = larger(bytes, 1);
        bool overlaps = false;
        for (size_t i = 0; i < SLOTS; i++)
            overlaps |= live[i].bytes && base < live[i].base + live[i].bytes && live[i].base < base + bytes;
        cr_assert(!overlaps && base[0] == 0 && base[bytes - 1] == 0, "round %d", round);
        base[0] = base[bytes - 1] = 1;
        live[slot].base = base;
        live[slot].bytes = bytes;
    }
}

Test(heap, a_thousand_allocations_share_a_segment)
{
    struct lease first, last;
    lease_begin(&first, allocate(1), 1, false);
    for (int i = 0; i < 1000; i++)
        allocate(1);
    lease_begin(&last, allocate(1), 1, false);
    cr_assert_not_null(first.region->segment);
    cr_assert_eq(first.region->segment, last.region->segment);
}

Test(heap, refuses_absurd_sizes_and_carries_on)
{
    static const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 4095, SIZE_MAX / 2, (size_t)1 << 50};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        void *memory = own;
        assert_refused(xylem_mem_alloc(sizes[i], &memory), XYLEM_ERR_RESOURCE, "this host has");
        cr_assert_null(memory);
    }
    assert_refused(xylem_mem_alloc(1, NULL), XYLEM_ERR_ARGUMENT, "null");
    allocate(1);
}

Test(heap, works_within_the_file_size_limit_and_names_it_beyond)
{
    struct rlimit limit;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = 8 * MIB;
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
    allocate(MIB);
    void *memory;
    assert_refused(xylem_mem_alloc(9 * MIB, &memory), XYLEM_ERR_RESOURCE, "ulimit -f");
}

Test(heap, a_forked_child_leaves_its_parents_pages_alone)
{
    uint8_t *kept = memset(allocate(100), 5, 100);
    pid_t child = fork();
    if (child == 0) {
        void *fresh;
        if (xylem_mem_free(kept) != XYLEM_OK || xylem_mem_alloc(MIB, &fresh) != XYLEM_OK)
            _exit(1);
        memset(fresh, 9, MIB);
        _exit(0);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    cr_expect(holds_only(kept, 100, 5));
    cr_expect(holds_only(allocate(MIB), MIB, 0));
}

Test(registry, frees_only_what_it_allocated_and_only_once)
{
    uint8_t *memory = allocate(100);
    assert_refused(xylem_mem_free(own), XYLEM_ERR_ARGUMENT, "did not return it");
    assert_refused(xylem_mem_free(memory + 1), XYLEM_ERR_ARGUMENT, "did not return it");
    assert_refused(xylem_mem_deregister(memory), XYLEM_ERR_ARGUMENT, "not registered");
    assert_ok(xylem_mem_free(memory));
    assert_refused(xylem_mem_free(memory), XYLEM_ERR_ARGUMENT, "freed");
}

Test(registry, counts_registrations)
{
    for (int i = 0; i < 3; i++)
        assert_ok(xylem_mem_register(own, sizeof own));
    for (int i = 0; i < 3; i++) {
        cr_assert(is_covered(own, sizeof own));
        assert_ok(xylem_mem_deregister(own));
    }
    cr_assert_not(is_covered(own, 1));
    assert_refused(xylem_mem_deregister(own), XYLEM_ERR_ARGUMENT, "not registered");
}

Test(registry, a_buffer_needs_one_registration_that_covers_all_of_it)
{
    assert_ok(xylem_mem_register(own + 100, 1900));
    assert_ok(xylem_mem_register(own + 200, 10));
    assert_ok(xylem_mem_register(own + 1000, 2000));
    cr_expect(is_covered(own + 300, 1700));
    cr_expect(is_covered(own + 1500, 1500));
    cr_expect_not(is_covered(own + 300, 1701));
    cr_expect_not(is_covered(own + 99, 2));
    assert_ok(xylem_mem_deregister(own + 100));
    cr_expect_not(is_covered(own + 300, 1));
    cr_expect(is_covered(own + 200, 10));
    cr_expect(is_covered(own + 1000, 2000));
}

Test(registry, registrations_at_one_address_end_latest_first)
{
    assert_ok(xylem_mem_register(own, 100));
    assert_ok(xylem_mem_register(own, 200));
    cr_expect(is_covered(own, 200));
    assert_ok(xylem_mem_deregister(own));
    cr_expect_not(is_covered(own, 101));
    cr_expect(is_covered(own, 100));
}

Test(registry, keeps_an_allocation_until_its_last_lease_ends)
{
    uint8_t *memory = allocate(1000);
    struct lease leases[2];
    for (int i = 0; i < 2; i++)
        lease_begin(&leases[i], memory + 10, 20, false);
    for (int i = 0; i < 2; i++) {
        assert_refused(xylem_mem_free(memory), XYLEM_ERR_ARGUMENT, "in use");
        lease_end(&leases[i]);
    }
    assert_ok(xylem_mem_free(memory));
}

Test(registry, keeps_the_last_registration_of_memory_in_use)
{
    assert_ok(xylem_mem_register(own, sizeof own));
    assert_ok(xylem_mem_register(own, sizeof own));
    struct lease lease;
    lease_begin(&lease, own + 1, 1, true);
    assert_ok(xylem_mem_deregister(own));
    assert_refused(xylem_mem_deregister(own), XYLEM_ERR_ARGUMENT, "in use");
    lease_end(&lease);
    assert_ok(xylem_mem_deregister(own));
}

Test(registry, takes_read_only_memory_and_refuses_what_is_not_there)
{
    size_t page = page_bytes();
    uint8_t *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(pages, MAP_FAILED);
    assert_ok(xylem_mem_register(pages + 1, page - 1));
    munmap(pages + page, page);
    assert_refused(xylem_mem_register(pages + 1, page), XYLEM_ERR_ARGUMENT, "mapped");
    assert_refused(xylem_mem_register(pages, SIZE_MAX), XYLEM_ERR_ARGUMENT, "overflow");
    assert_refused(xylem_mem_register(NULL, 1), XYLEM_ERR_ARGUMENT, "null");
}
