/* Sizes a route's slots from what its link costs. */
#include "channel/route.h"

#include "channel/peer.h"

/* A slot saves a trip for the clear-to-send, and costs a copy at each end. */
static const double two_copies_bytes_per_second = 5e9;

void route_size_slots(struct route *route)
{
    if (route->maps) {
        /* A staged offer is also one copy and no wait, and is read in place: slots only spare it an answer.
         */
        route->slots = MAX_SLOTS;
        route->eager_limit = KIB;
        return;
    }
    uint64_t break_even = UINT64_C(1) << log2_up((uint64_t)(route->latency * two_copies_bytes_per_second));
    uint64_t affordable = route->pins ? 8 * KIB : 64 * KIB;
    route->slots = MAX_SLOTS / 2;
    route->eager_limit = (uint32_t)smaller(smaller(larger(break_even, 4 * KIB), affordable),
                                           route->max_write - sizeof(struct header));
}

void route_release(struct route *route)
{
    for (uint32_t i = 0; i < route->device_count; i++)
        device_release(route->devices[i]);
    *route = (struct route){0};
}
