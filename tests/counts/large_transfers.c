/* Over the costless transport, a large call keeps a fast link full, with little library memory. */
#include "cases.h"
#include "costless.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    MIB = 1 << 20,
    FULL_LINK_BYTES = 500000, /* 400 Gbit/s for 10 us */
    TRANSFER_BYTES = 16 * MIB,
    MOST_OWN_BYTES = 4 * MIB,
    MODEST_BYTES = 100 * MIB,
    HUGE_BYTES = 1024 * MIB
};

static uint64_t bytes_flown, bytes_flown_on_full_link;

static void note_flight(uint64_t bytes)
{
    bytes_flown += bytes;
    bytes_flown_on_full_link += bytes >= FULL_LINK_BYTES ? bytes : 0;
}

static void observe_flights(flight_observer *observer)
{
    void *module = dlopen(getenv("XYLEM_TRANSPORT"), RTLD_NOW | RTLD_NOLOAD);
    flight_observer *_Atomic *place = module ? dlsym(module, "costless_observer") : NULL;
    if (place)
        *place = observer;
    cr_assert_not_null(place, "XYLEM_TRANSPORT must be the costless transport's path");
    dlclose(module);
}

static void *registered_zeros(size_t bytes)
{
    void *memory = calloc(1, bytes);
    assert_ok(xylem_mem_register(memory, bytes));
    return memory;
}

static void release(void *memory)
{
    assert_ok(xylem_mem_deregister(memory));
    free(memory);
}

static void add_up(xylem_comm *comm, const void *in, void *out, size_t bytes)
{
    assert_ok(xylem_allreduce(comm, in, out, bytes / sizeof(float), XYLEM_FLOAT32, XYLEM_SUM, NULL));
}

Case(costless, a_large_transfer_keeps_500_kb_in_flight, "@(auto|ring)")
{
    void *in = registered_zeros(TRANSFER_BYTES), *out = registered_zeros(TRANSFER_BYTES);
    meet(comm);
    bytes_flown = bytes_flown_on_full_link = 0;
    observe_flights(note_flight);
    add_up(comm, in, out, TRANSFER_BYTES);
    observe_flights(NULL);
    cr_assert_geq(bytes_flown, TRANSFER_BYTES, "only %" PRIu64 " bytes were seen", bytes_flown);
    /* The rest is for filling and draining the pipeline. */
    cr_assert_geq(bytes_flown_on_full_link, bytes_flown / 4 * 3,
                  "only %" PRIu64 " of %" PRIu64 " bytes left with the link full", bytes_flown_on_full_link,
                  bytes_flown);
    release(in);
    release(out);
}

static uint64_t own_bytes_after(xylem_comm *comm, size_t bytes)
{
    void *in = registered_zeros(bytes), *out = registered_zeros(bytes);
    add_up(comm, in, out, bytes);
    add_up(comm, out, out, bytes);
    release(in);
    release(out);
    return stats_of(comm).buffer_bytes;
}

Case(huge, a_ring_holds_under_4_mib_of_its_own_and_no_more_at_1_gib_than_at_100_mib, ON_RING)
{
    uint64_t modest = own_bytes_after(comm, MODEST_BYTES);
    uint64_t huge = own_bytes_after(comm, HUGE_BYTES);
    cr_assert(modest > 0 && modest < MOST_OWN_BYTES, "it holds %" PRIu64 " bytes at 100 MiB", modest);
    cr_assert_eq(huge, modest, "it holds %" PRIu64 " bytes at 1 GiB, and %" PRIu64 " at 100 MiB", huge,
                 modest);
}
