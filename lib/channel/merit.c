/* Rates how likely two devices are to be cabled together. */
#include "channel/merit.h"

#include <stdlib.h>
#include <string.h>

bool pair_is_taken(const struct peer *peer, uint16_t own, uint16_t their, bool usable_only)
{
    for (uint32_t i = 0; i < peer->link_count; i++) {
        const struct link *link = peer->links[i];
        if ((link->own_rail == own || link->their_rail == their) &&
            (link->state == LINK_UP || link_is_wanted(link) || !usable_only))
            return true;
    }
    return false;
}

unsigned merit_of(const struct peer *peer, uint16_t own, uint16_t their)
{
    const struct device *device = peer->route->devices[own];
    const struct rail_info *theirs = &peer->pairing->theirs[their];
    unsigned merit = device->info.network && device->info.network == theirs->network ? MERIT_ONE_SUBNET : 0;
    if (route_standing(peer->route, own) == RAIL_OWN && theirs->standing == RAIL_OWN)
        merit |= MERIT_BOTH_OWN;
    if (theirs->is_listed || device_choice_is_listed(&device->choice))
        return merit;
    if (device->pci_address && device->pci_address == theirs->pci_address)
        merit |= MERIT_SAME_SLOT;
    if (strcmp(device->info.name, theirs->name) == 0)
        merit |= MERIT_SAME_NAME;
    return merit | (merit & MERIT_SAME_POSITION && theirs->turn == peer->route->turn ? MERIT_OWN_RAIL : 0);
}

static uint32_t distance_from_own(const struct route *route, uint16_t rail)
{
    return (uint32_t)abs(rail - __builtin_ctz(~route->spare_devices));
}

/* The two devices that were chosen come first. After them it is best to be cabled together, then to share no
 * device with a link that has failed, and then to be a neighbour, which is likely to be near the same GPU. */
uint32_t merit_as_stand_in(const struct peer *peer, uint16_t own, uint16_t their)
{
    unsigned merit = merit_of(peer, own, their);
    if (merit & MERIT_BOTH_OWN)
        return UINT32_MAX;
    return merit << 16 | (uint32_t)!pair_is_taken(peer, own, their, false) << 8 |
           (MAX_RAILS - distance_from_own(peer->route, own)) << 1 | (own == their);
}
