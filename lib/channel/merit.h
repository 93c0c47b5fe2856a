/* Rates how likely two devices are to be cabled together. */
#ifndef XYLEM_MERIT_H
#define XYLEM_MERIT_H

#include "channel/peer.h"

/* What speaks for a pair of devices. Each outweighs all that follow it. A host's names count its ports that
 * are down, and its PCI addresses are its model's, so neither shifts as a list of working ports would. */
enum {
    MERIT_ONE_SUBNET = 1 << 4,
    MERIT_OWN_RAIL = 1 << 3, /* the two ranks would have the same rails, were no port down */
    MERIT_BOTH_OWN = 1 << 2,
    MERIT_SAME_SLOT = 1 << 1,
    MERIT_SAME_NAME = 1 << 0,
    MERIT_SAME_POSITION = MERIT_SAME_SLOT | MERIT_SAME_NAME,
    BEST_MERIT = 2 * MERIT_ONE_SUBNET - 1
};

unsigned merit_of(const struct peer *peer, uint16_t own, uint16_t their);

/* On a scale of its own, for the search that follows a failure. */
uint32_t merit_as_stand_in(const struct peer *peer, uint16_t own, uint16_t their);

/* Whether a link uses either device. One that is tried again counts as usable. */
bool pair_is_taken(const struct peer *peer, uint16_t own, uint16_t their, bool usable_only);

#endif
