/* Keeps the receives that peers have been cleared to write to. */
#ifndef XYLEM_GRANTS_H
#define XYLEM_GRANTS_H

#include "channel/peer.h"

bool grant_open(struct channel *channel, struct peer *peer, struct parcel *cts);

#endif
