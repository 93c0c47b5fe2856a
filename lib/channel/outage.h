/* Times how long a peer has been out of reach, and ends an outage that lasts too long. */
#ifndef XYLEM_OUTAGE_H
#define XYLEM_OUTAGE_H

#include "channel/peer.h"

/* A link also breaks when its peer dies or leaves, which is no news of the link. That shows well within this.
 */
static const double unanswered_seconds = 3;

bool peer_misses_writes(const struct peer *peer);

/* Only time in which the peer is needed counts. */
void outage_time(struct channel *channel, struct peer *peer, bool needed, double now);

#endif
