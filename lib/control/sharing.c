/* Shares a host's adapters out among its ranks. Each rank works out its own part, alike, without talking. */
#include "control/sharing.h"

#include <stdlib.h>
#include <string.h>

enum {
    ANY_NODE = -1,
    FEWEST_OWN = 2 /* so that a link that fails has a sibling */
};

/* Devices, by their rails. */
struct pool_of_devices {
    uint8_t rails[MAX_RAILS];
    uint32_t count;
};

static int by_position(const void *first, const void *second, void *context)
{
    const struct route *route = context;
    const struct device *a = route->devices[*(const uint8_t *)first],
                        *b = route->devices[*(const uint8_t *)second];
    if (a->numa_node != b->numa_node)
        return a->numa_node - b->numa_node;
    if (a->pci_address != b->pci_address)
        return a->pci_address < b->pci_address ? -1 : 1;
    return strverscmp(a->info.name, b->info.name);
}

/* A rank that had only a slow device would hold up all the others. */
static struct pool_of_devices fast_devices_on(struct route *route, int node)
{
    struct pool_of_devices pool = {.count = 0};
    for (uint8_t rail = 0; rail < (uint8_t)route->device_count; rail++)
        if (route_standing(route, rail) != RAIL_DOUBTED &&
            route->devices[rail]->info.bandwidth > route->bandwidth / 2 &&
            (node == ANY_NODE || route->devices[rail]->numa_node == node))
            pool.rails[pool.count++] = rail;
    qsort_r(pool.rails, pool.count, sizeof *pool.rails, by_position, route);
    return pool;
}

struct turn {
    uint32_t index, count;
};

/* Among the host's members that are bound to the node, or among all of them. */
static struct turn own_turn(const struct job *job, int node)
{
    struct turn turn = {0};
    const struct host_info *host = job->members[job->settings.rank].host;
    for (int i = 0; i < job->settings.size; i++)
        if (job->members[i].host == host && (node == ANY_NODE || job->members[i].numa_node == node)) {
            turn.index += i < job->settings.rank;
            turn.count++;
        }
    return turn;
}

/* Neighbours in the pool have a PCIe switch in common, if any devices do. */
static uint32_t part_of(const struct pool_of_devices *pool, struct turn turn)
{
    uint32_t first = turn.index * pool->count / turn.count, end = (turn.index + 1) * pool->count / turn.count;
    if (end - first < FEWEST_OWN)
        end = (first -= first % FEWEST_OWN) + FEWEST_OWN;
    uint32_t part = 0;
    for (uint32_t i = first; i < end; i++)
        part |= UINT32_C(1) << pool->rails[i % pool->count];
    return part;
}

void sharing_choose_own_devices(const struct job *job, struct route *route)
{
    if (route->device_count <= FEWEST_OWN || device_choice_is_listed(&route->devices[0]->choice) ||
        own_turn(job, ANY_NODE).count == 1)
        return;
    int node = job->members[job->settings.rank].numa_node;
    if (fast_devices_on(route, node).count < FEWEST_OWN)
        node = ANY_NODE;
    struct pool_of_devices pool = fast_devices_on(route, node);
    if (pool.count >= FEWEST_OWN)
        route->spare_devices = ~part_of(&pool, own_turn(job, node));
    route->turn = own_turn(job, ANY_NODE).index;
}
