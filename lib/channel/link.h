/* Sets up one link to a peer, for the first time or in place of one that has failed. */
#ifndef XYLEM_LINK_H
#define XYLEM_LINK_H

#include "channel/peer.h"

void link_open(struct channel *channel, struct peer *peer, uint16_t own_rail, uint16_t their_rail);

/* Begins the next epoch of a link that is down. The lower rank does so first, and the higher one follows. */
void link_reopen(struct channel *channel, struct link *link);

void link_take_address(struct channel *channel, struct link *link, const struct link_note *note);
void link_take_ready(struct channel *channel, struct link *link);
void link_connected(struct channel *channel, struct link *link);

/* The peer's probe has come through; and it says that this end's has. */
void link_take_probe(struct channel *channel, struct link *link);
void link_take_probed(struct channel *channel, struct link *link);

/* Something has come through the link. */
void link_has_delivered(struct channel *channel, struct link *link);

#endif
