/* Finds which of two ranks' devices reach each other, where there is a choice. */
#ifndef XYLEM_BRAID_H
#define XYLEM_BRAID_H

#include "channel/peer.h"

xylem_status braid_begin(struct channel *channel, struct peer *peer);

/* Returns false if the note is out of turn. */
bool braid_take_note(struct channel *channel, struct peer *peer, const struct link_note *note);
void braid_take_probe(struct channel *channel, struct peer *peer, const struct port *port, uint32_t number);

/* Ends a round whose links have all answered, or whose time is up. */
void braid_advance(struct channel *channel, struct peer *peer);

#endif
