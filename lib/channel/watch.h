/* Finds the links that have gone silent, and tries dead ones again. */
#ifndef XYLEM_WATCH_H
#define XYLEM_WATCH_H

#include "channel/peer.h"

/* For a QUERY or a RECEIPT. Returns false if it is out of turn. */
bool watch_take_note(struct channel *channel, struct peer *peer, const struct link_note *note);

#endif
