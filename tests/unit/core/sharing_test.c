/* Which of a host's adapters a rank takes, and what follows for pinning and for the choice of algorithm. */
#include "control/sharing.h"
#include "tuning/model.h"
#include "util/numbers.h"

#include <criterion/criterion.h>

enum {
    UNBOUND = -1
};

static struct device devices[MAX_RAILS];
static struct member members[MAX_RAILS];
static struct host_info host;

/* The first half of the slots are on one NUMA node. The transport lists them backwards. */
static struct route host_with(uint32_t count)
{
    struct route route = {.device_count = count};
    for (uint32_t slot = 0; slot < count; slot++) {
        devices[slot] = (struct device){.info = {.bandwidth = 50e9, .pins = true},
                                        .numa_node = 2 * slot >= count,
                                        .pci_address = slot + 1};
        route.devices[count - 1 - slot] = &devices[slot];
    }
    route_read_limits(&route);
    return route;
}

/* Returns a bit for each slot. */
static uint32_t share(struct route route, int rank, int size, int (*node_of)(int rank))
{
    static struct job job;
    for (int i = 0; i < size; i++)
        members[i] = (struct member){&host, .numa_node = (int16_t)(node_of ? node_of(i) : UNBOUND)};
    job.members = members;
    job.settings.rank = rank;
    job.settings.size = size;
    sharing_choose_own_devices(&job, &route);
    uint32_t slots = 0;
    for (uint32_t rail = 0; rail < route.device_count; rail++)
        slots |= (uint32_t)(route_standing(&route, rail) == RAIL_OWN) << (route.devices[rail] - devices);
    return slots;
}

Test(sharing, every_adapter_has_a_rank_and_every_rank_two_adapters)
{
    for (uint32_t count = 2; count <= MAX_RAILS; count++)
        for (int size = 1; size <= MAX_RAILS; size++) {
            uint32_t used = 0;
            for (int rank = 0; rank < size; rank++) {
                uint32_t own = share(host_with(count), rank, size, NULL);
                cr_assert(__builtin_popcount(own) >= 2 && (uint64_t)__builtin_popcount(own) <=
                                                              larger(2, divide_up(count, (uint64_t)size)),
                          "rank %d of %d takes %#x of %u", rank, size, own, count);
                used |= own;
            }
            cr_assert_eq(used, UINT32_MAX >> (MAX_RAILS - count), "%d ranks, %u adapters", size, count);
        }
}

static int round_robin(int rank)
{
    return rank % 2;
}

Test(sharing, bound_ranks_take_the_adapters_of_their_own_node)
{
    static const uint32_t expected[] = {0x03, 0x30, 0x0c, 0xc0};
    for (int rank = 0; rank < 4; rank++)
        cr_expect_eq(share(host_with(8), rank, 4, round_robin), expected[rank]);
    cr_expect_eq(share(host_with(8), 0, 1, round_robin), 0xff);
}

Test(sharing, slow_and_doubted_adapters_are_nobodys_own)
{
    struct route route = host_with(6);
    devices[0].info.bandwidth = 3e9;
    route.doubted_devices = 1; /* the last slot */
    cr_expect(share(route, 0, 2, NULL) == 0x06 && share(route, 1, 2, NULL) == 0x18);
}

Test(sharing, pinning_pays_only_if_enough_crosses_for_the_adapters_that_must_pin)
{
    struct route one = host_with(1);
    devices[0].info.register_seconds_per_byte = 0.06e-9;
    cr_expect(route_pinning_pays(&one, 64 * MIB, 64 * MIB) && !route_pinning_pays(&one, 64 * MIB, 8 * MIB));
    struct route eight = host_with(8);
    devices[7].info.register_seconds_per_byte = 0.06e-9;
    cr_expect(route_pinning_pays(&eight, 64 * MIB, 96 * MIB) &&
              !route_pinning_pays(&eight, 64 * MIB, 64 * MIB));
}

Test(sharing, a_ring_is_priced_at_the_rate_of_one_ranks_adapters)
{
    struct model model = {.scale = {.ranks = 32, .hosts = 4, .per_host = 8},
                          .local = shared_memory_cost,
                          .network = link_cost_of(2e-6, 1e9, 8, true),
                          .crowding = 1,
                          .core_cache_bytes = MIB};
    struct call call = {OPERATION_ALLREDUCE, XYLEM_FLOAT32, XYLEM_SUM, .count = 256 * MIB};
    model.network.narrowing = 4;
    cr_expect_geq(model_estimate(&model, &ring_allreduce, &call).seconds, 1.9 * 1024 * MIB / 2e9);
    cr_expect_eq(model_choose(&model, &call).form->algorithm, ALGORITHM_HIERARCHICAL);
}
