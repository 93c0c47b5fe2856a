/* Keeps the grants: the receives for which a CTS was sent. */
#ifndef XYLEM_GRANTS_H
#define XYLEM_GRANTS_H

#include "channel/peer.h"

bool grant_open(struct channel *channel, struct peer *peer, struct parcel *cts);

#endif
