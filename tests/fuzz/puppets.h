/* Peers that do whatever a script says, behind one transport that writes and one that maps. */
#ifndef XYLEM_TESTS_PUPPETS_H
#define XYLEM_TESTS_PUPPETS_H

#include "fuzz.h"

#include "channel/channel.h"

enum {
    RANKS = 4,
    SELF = 1,
    PUPPET_ROUTES = 2
};

extern const uint8_t route_of_puppet[RANKS];

/* Forgets the last input. The routes are good until puppets_end. */
void puppets_begin(struct route routes[PUPPET_ROUTES]);

/* After the channel is destroyed. Checks that it gave back all that it took. */
void puppets_end(struct route routes[PUPPET_ROUTES]);

int puppets_pick(struct script *script); /* any rank but SELF */

/* One peer does one thing, which the channel finds when it next makes progress. `tag` names the transfer. */
void puppets_act(struct channel *channel, struct script *script, uint64_t (*tag)(struct script *script));

#endif
