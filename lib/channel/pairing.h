/* Finds which of two ranks' devices reach each other, where there is a choice. */
#ifndef XYLEM_PAIRING_H
#define XYLEM_PAIRING_H

#include "channel/peer.h"

xylem_status pairing_begin(struct channel *channel, struct peer *peer);

/* For a RAIL, an UNREACHABLE, or the first note about a link, which this opens. Returns false if the note is
 * out of turn. */
bool pairing_take_note(struct channel *channel, struct peer *peer, const struct link_note *note);
void pairing_take_probe(struct channel *channel, struct peer *peer, const struct endpoint *endpoint,
                        uint32_t number);

/* Ends a round whose links have all answered, or whose time is up. */
void pairing_advance(struct channel *channel, struct peer *peer);

#endif
