/* Opens a route's devices, and sizes its slots from what its links cost. */
#include "channel/route.h"

#include "channel/wire.h"
#include "memory/lock_limit.h"
#include "memory/pin_cost.h"
#include "memory/region.h"
#include "util/log.h"
#include "util/text.h"

#include <math.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A slot saves a trip for the clear-to-send, and costs a copy at each end. */
static const double two_copies_bytes_per_second = 5e9;

/* Each rail adds lanes, and every device pins the scratch memory of all of them. */
static uint64_t locked_bytes_for(uint64_t rails)
{
    return 5 * MIB * rails * rails;
}

static uint32_t usable_rails(const struct device *first)
{
    return (uint32_t)smaller(first->info.count, MAX_RAILS);
}

static uint32_t affordable_rails(const struct device *first)
{
    uint32_t wanted = usable_rails(first), rails = wanted;
    uint64_t limit = first->info.pins && wanted > 1 ? locked_memory_limit() : UINT64_MAX;
    while (rails > 1 && locked_bytes_for(rails) > limit)
        rails--;
    if (rails < wanted)
        log_at(
            XYLEM_LOG_WARN,
            "using %u of %u adapters, since the locked-memory limit is %s; raise it to %s with `ulimit -l`",
            rails, wanted, phrase_bytes(limit).text, phrase_bytes(locked_bytes_for(wanted)).text);
    return rails;
}

void route_read_limits(struct route *route)
{
    unsigned node = 0;
    syscall(SYS_getcpu, NULL, &node, NULL);
    route->max_write = UINT64_MAX;
    route->bandwidth = -1;
    route->rails = route->own_rails = route->near_devices = 0;
    route->pins = route->guesses_bandwidth = false;
    route->recovers = !route->maps;
    for (uint32_t i = 0; i < route->device_count; i++) {
        const xylem_device_info *info = &route->devices[i]->info;
        route->pins |= info->pins;
        route->recovers &= device_can(route->devices[i], XYLEM_DEVICE_CLOSES_LINKS);
        route->max_write = smaller(route->max_write, info->max_write);
        route->near_devices |= (uint32_t)(route->devices[i]->numa_node == (int)node) << i;
        if (route_standing(route, i) != RAIL_DOUBTED && info->bandwidth > route->bandwidth) {
            route->bandwidth = info->bandwidth;
            route->latency = info->latency;
            route->guesses_bandwidth = info->guesses_bandwidth;
        }
    }
    for (uint32_t i = 0; i < route->device_count; i++) {
        bool is_fast = route->devices[i]->info.bandwidth > route->bandwidth / 2;
        route->rails += is_fast && route_standing(route, i) != RAIL_DOUBTED;
        route->own_rails += is_fast && route_standing(route, i) == RAIL_OWN;
    }
}

uint32_t route_paths(const struct route *route, uint32_t rail)
{
    return route->fills_bonds
               ? (uint32_t)smaller(larger(route->devices[rail]->info.paths, 1), MAX_QUEUE_PAIRS)
               : 1;
}

/* Pinned memory is cheap to send, but keeps the call to a few devices. Each direction has the whole rate. */
bool route_pinning_pays(const struct route *route, size_t buffer_bytes, size_t crossing_bytes)
{
    uint32_t first = (uint32_t)__builtin_ctz(~(route->spare_devices | route->doubted_devices));
    double all = (double)larger(route->own_rails, 1), few = fmin(all, MOST_DEVICES_FOR_A_CALL);
    double on_one_wire = (double)crossing_bytes / 2 / route->bandwidth;
    return few * pin_seconds(&route->devices[first]->info, buffer_bytes) + on_one_wire / few <
           staging_seconds(crossing_bytes) + on_one_wire / all;
}

/* A device that comes up or goes down meanwhile renumbers the others. */
static xylem_status add_device(struct route *route, const struct device_choice *choice)
{
    struct device *device;
    TRY(device_acquire(choice, &device));
    for (uint32_t i = 0; i < route->device_count; i++)
        if (strcmp(route->devices[i]->info.name, device->info.name) == 0) {
            device_release(device);
            return fail(XYLEM_ERR_TRANSPORT, "the host's devices changed while they were being opened");
        }
    route->devices[route->device_count++] = device;
    return XYLEM_OK;
}

static xylem_status open_devices(struct route *route, const struct device_choice *first, int queue_pairs,
                                 uint32_t (*count)(const struct device *first))
{
    *route = (struct route){.maps = transport_maps(first->transport),
                            .queue_pairs = (uint32_t)larger((uint64_t)queue_pairs, 1),
                            .fills_bonds = queue_pairs == 0};
    TRY(device_acquire(first, &route->devices[0]));
    route->device_count = 1;
    struct device_choice choice;
    memcpy(&choice, first, sizeof choice);
    uint32_t wanted = route->maps ? 1 : count(route->devices[0]);
    for (choice.index = 1; choice.index < wanted; choice.index++)
        if (add_device(route, &choice) != XYLEM_OK)
            log_at(XYLEM_LOG_WARN, "leaving out a device of %s: %s", first->transport->name, error_latest());
    route->multi_link =
        !route->maps && (route->device_count > 1 || queue_pairs > 1 || route_paths(route, 0) > 1);
    route_read_limits(route);
    return XYLEM_OK;
}

xylem_status route_open(struct route *route, const struct device_choice *first, int queue_pairs)
{
    return open_devices(route, first, queue_pairs, affordable_rails);
}

xylem_status route_open_all(struct route *route, const struct device_choice *first)
{
    return open_devices(route, first, 1, usable_rails);
}

struct route_limits route_limits_of(const struct route *route)
{
    return (struct route_limits){.max_write = route->max_write,
                                 .latency = route->latency,
                                 .bandwidth = route->bandwidth,
                                 .rails = (uint16_t)route->rails,
                                 .own_rails = (uint16_t)route->own_rails,
                                 .queue_pairs = (uint16_t)route->queue_pairs,
                                 .maps = route->maps,
                                 .pins = route->pins,
                                 .guesses_bandwidth = route->guesses_bandwidth,
                                 .multi_link = route->multi_link,
                                 .recovers = route->recovers};
}

bool route_limits_are_possible(struct route_limits limits)
{
    return limits.max_write >= 256 && limits.latency >= 0 && limits.latency < 10 && limits.bandwidth > 0;
}

void route_forget_limits(struct route *route)
{
    route->maps = route->pins = route->guesses_bandwidth = route->multi_link = false;
    route->recovers = true;
    route->rails = route->own_rails = MAX_RAILS;
    route->queue_pairs = 1;
    route->max_write = UINT64_MAX;
    route->latency = 0;
    route->bandwidth = INFINITY;
    route_size_slots(route);
}

void route_take_limits(struct route *route, struct route_limits limits)
{
    route->maps |= limits.maps != 0;
    route->pins |= limits.pins != 0;
    route->guesses_bandwidth |= limits.guesses_bandwidth != 0;
    route->multi_link |= limits.multi_link && !limits.maps;
    route->recovers &= limits.recovers && !limits.maps;
    route->rails = (uint32_t)smaller(route->rails, limits.rails);
    route->own_rails = (uint32_t)smaller(route->own_rails, limits.own_rails);
    route->queue_pairs = (uint32_t)smaller(larger(route->queue_pairs, limits.queue_pairs), MAX_QUEUE_PAIRS);
    route->max_write = smaller(route->max_write, limits.max_write);
    route->latency = fmax(route->latency, limits.latency);
    route->bandwidth = fmin(route->bandwidth, limits.bandwidth);
    route_size_slots(route);
}

bool route_claim_warning(const struct route *route, unsigned rail)
{
    uint64_t bit = UINT64_C(1) << rail;
    return !(atomic_fetch_or((_Atomic uint64_t *)&route->warned, bit) & bit);
}

struct phrase route_name_devices(const struct route *route)
{
    struct phrase names = {""};
    for (uint32_t i = 0; i < route->device_count; i++) {
        const char *name = route->devices[i]->info.name;
        if (strlen(names.text) + strlen(name) + sizeof ", and 32 more" > sizeof names.text) {
            text_append(names.text, sizeof names.text, " and %u more", route->device_count - i);
            break;
        }
        text_append(names.text, sizeof names.text, "%s%s", i ? "," : "", name);
    }
    return names;
}

static const uint32_t least_mapped_slot = 2 * KIB;

bool route_is_long(const struct route *route, double latency)
{
    return latency > LONG_LINK_SECONDS || latency * route->bandwidth > MIB;
}

void route_fit_slots_to_cache(struct route *route, uint64_t core_cache_bytes, uint64_t peers)
{
    uint64_t share = core_cache_bytes / route->slots / larger(peers, 1);
    while (2 * (uint64_t)route->eager_limit <= smaller(share, MOST_MAPPED_PAYLOAD))
        route->eager_limit *= 2;
}

void route_size_slots(struct route *route)
{
    if (route->maps) {
        route->slots = MAX_SLOTS / 2;
        route->eager_limit = least_mapped_slot;
        return;
    }
    uint64_t break_even = UINT64_C(1) << log2_up((uint64_t)(route->latency * two_copies_bytes_per_second));
    uint64_t affordable = route->pins ? 8 * KIB : 64 * KIB;
    /* Each chunk under way takes two, and each adapter needs about four chunks. */
    route->slots = route->own_rails > 4                                       ? MAX_SLOTS
                   : route->rails > 1 || route_is_long(route, route->latency) ? MAX_SLOTS / 2
                                                                              : MAX_SLOTS / 4;
    route->eager_limit = (uint32_t)smaller(smaller(larger(break_even, 4 * KIB), affordable),
                                           route->max_write - sizeof(struct header));
}

void route_release(struct route *route)
{
    for (uint32_t i = 0; i < route->device_count; i++)
        device_release(route->devices[i]);
    *route = (struct route){0};
}
