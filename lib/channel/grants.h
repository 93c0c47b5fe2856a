/* Keeps the grants: the receives for which a CTS was sent. */
#ifndef XYLEM_GRANTS_H
#define XYLEM_GRANTS_H

#include "channel/peer.h"

/* Fills in the place that a CTS names. That fixes the link, so it is done only when the CTS has a slot. */
bool grant_open(struct channel *channel, struct peer *peer, struct parcel *cts);

/* Null unless the notification names a grant that is open. */
struct grant *grant_find(const struct channel *channel, uint32_t notification);

struct grant *grant_of(const struct channel *channel, const struct transfer *transfer); /* or null */

/* For a grant whose link is closed: the pieces that have landed stay, and the rest may come over this one. */
bool grant_move(struct channel *channel, struct grant *grant, struct link *link, xylem_remote *target);

void grant_close(struct channel *channel, struct grant *grant);

#endif
