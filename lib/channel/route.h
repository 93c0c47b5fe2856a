/* A way to reach peers: a transport's devices, and the limits that all ranks agree to use with them. */
#ifndef XYLEM_ROUTE_H
#define XYLEM_ROUTE_H

#include "memory/device.h"
#include "util/text.h"

enum {
    MAX_RAILS = 32,
    /* A staged offer is also one copy, so a slot saves only two messages, which is little against more. */
    MOST_MAPPED_PAYLOAD = 16384
};

/* Beyond this latency, a trip costs far more than a copy or a larger ring of slots. */
#define LONG_LINK_SECONDS 1e-3

/* How readily a rank pairs one of its devices. */
enum rail_standing {
    RAIL_OWN,
    RAIL_SPARE,  /* it is left to other ranks of the host, but for a peer that needs this rail */
    RAIL_DOUBTED /* it led nowhere at start-up */
};

struct route {
    struct device *devices[MAX_RAILS];       /* this rank's, in the transport's order */
    uint32_t device_count;                   /* may be 0 */
    uint32_t near_devices;                   /* a bit for each that is on this rank's NUMA node */
    uint32_t spare_devices, doubted_devices; /* likewise */
    uint32_t rails;                          /* fast devices that every member's host has; 0 stands for 1 */
    uint32_t own_rails;                      /* those of them that every member has for its own */
    uint32_t queue_pairs;                    /* links for each pair of devices */
    uint32_t turn;                           /* of this rank, among those that share its devices out */
    bool fills_bonds;                        /* the user has left the number of links to the devices */
    uint64_t max_write;
    double latency, bandwidth; /* of one device */
    bool maps, pins;
    bool guesses_bandwidth;
    bool needed;     /* two members or more can talk through it */
    bool multi_link; /* some members have several links between them, so all links are tried before use */
    bool recovers;   /* every member can replace a link that fails */
    bool stands_by;  /* a peer has one link, and spare devices only stand in for it */
    uint32_t slots;  /* for each peer and direction; a power of two */
    uint32_t eager_limit; /* the longest payload that travels in a slot */
    /* What any of the job's communicators has warned of: a bit for each device, and then one for them all. */
    _Atomic uint64_t warned;
};

/* What one rank's devices allow. Ranks send these to each other, so it has fixed sizes and no padding. */
struct route_limits {
    uint64_t max_write;
    double latency, bandwidth;
    uint16_t rails, own_rails, queue_pairs;
    uint16_t maps, pins, guesses_bandwidth;
    uint16_t multi_link, recovers;
};

/* Opens as many devices as one channel can afford to use together, and gives the route their limits. Only the
 * first one's failure is an error. With 0 for `queue_pairs`, the devices decide. */
xylem_status route_open(struct route *route, const struct device_choice *first, int queue_pairs);

/* The same with every usable device, for an owner whose channels each use one at a time. */
xylem_status route_open_all(struct route *route, const struct device_choice *first);

/* Works the limits out again, after the devices' standing has changed. */
void route_read_limits(struct route *route);

static inline enum rail_standing route_standing(const struct route *route, uint32_t rail)
{
    if (route->doubted_devices >> rail & 1)
        return RAIL_DOUBTED;
    return route->spare_devices >> rail & 1 ? RAIL_SPARE : RAIL_OWN;
}

/* The links to one peer that it takes to fill the device. */
uint32_t route_paths(const struct route *route, uint32_t rail);

/* Whether a call should pin a plain buffer, of which so many bytes are sent or received, or stage them. */
bool route_pinning_pays(const struct route *route, size_t buffer_bytes, size_t crossing_bytes);

struct route_limits route_limits_of(const struct route *route);

/* Whether a working device could have reported them. */
bool route_limits_are_possible(struct route_limits limits);

/* Lowers the route's limits to what a peer's allow too, and sizes its slots. Ranks that have taken the same
 * limits, in any order, size their slots and choose algorithms alike. Begin with route_forget_limits. */
void route_take_limits(struct route *route, struct route_limits limits);
void route_forget_limits(struct route *route);

/* Returns true the first time for each rail, and the first time for MAX_RAILS. Any thread may call it. */
bool route_claim_warning(const struct route *route, unsigned rail);

/* Whether a link of that latency needs many chunks under way. */
bool route_is_long(const struct route *route, double latency);

/* Derives `slots` and `eager_limit` from the other fields. */
void route_size_slots(struct route *route);

/* Widens the slots of a route that maps, as far as those of all the peers fit a core's cache. */
void route_fit_slots_to_cache(struct route *route, uint64_t core_cache_bytes, uint64_t peers);

/* "mlx5_0:1,mlx5_1:1" */
struct phrase route_name_devices(const struct route *route);

void route_release(struct route *route);

#endif
