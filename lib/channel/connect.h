/* Sets up a peer when either end first needs it, and closes it when it leaves.
 *
 * The notes travel over the owner's control connection. Both ends do the same, so either may begin:
 *
 *   this end                            the peer
 *   opens a link      -- ADDRESS -->    opens its end, if it has not
 *   connects          <-- ADDRESS --    connects
 *   CONNECTED event   --- READY --->
 *   the link is used  <--- READY ---    CONNECTED event
 *        ...
 *   has sent all      -- GOODBYE -->    takes messages up to the number in the note
 *   may close         <--- HEARD ---    (only over a transport that writes)
 *
 * Where a peer may have several links, RAIL notes come first and a probe follows READY: see pairing.c. A link
 * that replaces a dead one is probed too, and each end confirms the other's probe with PROBED. */
#ifndef XYLEM_CONNECT_H
#define XYLEM_CONNECT_H

#include "channel/peer.h"

/* Both give null after a failure. A peer that is only added has no slots and no links. */
struct peer *peer_add(struct channel *channel, int rank);
struct peer *peer_open(struct channel *channel, int rank);

static inline struct peer *peer_for(struct channel *channel, int rank)
{
    struct peer *peer = channel->peer_at[rank];
    if (!peer)
        return peer_open(channel, rank);
    peer_heed(channel, peer);
    return peer;
}

/* Closes a leaving peer once its last message has been taken. */
void peer_check_leaving(struct channel *channel, struct peer *peer);
void peer_close(struct channel *channel, struct peer *peer);
void peer_destroy(struct peer *peer);

#endif
