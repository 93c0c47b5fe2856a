/* Sets up a peer when either end first needs it, and closes it when it leaves. */
#ifndef XYLEM_CONNECT_H
#define XYLEM_CONNECT_H

#include "channel/peer.h"

/* Both give null after a failure. A peer that is only added has no slots and no links. */
struct peer *peer_add(struct channel *channel, int rank);
struct peer *peer_open(struct channel *channel, int rank);

static inline struct peer *peer_for(struct channel *channel, int rank)
{
    struct peer *peer = channel->peer_at[rank];
    return peer ? peer : peer_open(channel, rank);
}

/* Closes a leaving peer once its last message has been taken. */
void peer_check_leaving(struct channel *channel, struct peer *peer);
void peer_close(struct channel *channel, struct peer *peer);
void peer_destroy(struct peer *peer);

#endif
