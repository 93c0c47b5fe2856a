/* Hands batched writes to the transport, and wakes the peers on this host that sleep. */
#ifndef XYLEM_FLUSH_H
#define XYLEM_FLUSH_H

#include "channel/peer.h"

/* Sends the acknowledgements that channel_flush has put off. */
void flush_owed_acks(struct channel *channel);

#endif
