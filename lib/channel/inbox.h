/* Takes messages from a peer's slots, in order. */
#ifndef XYLEM_INBOX_H
#define XYLEM_INBOX_H

#include "channel/peer.h"

bool inbox_is_empty(const struct peer *peer);
/* Not while too many of the peer's messages are unexpected. */
bool inbox_has_message(const struct channel *channel, const struct peer *peer);

/* Returns true if it took anything. */
bool inbox_drain(struct channel *channel, struct peer *peer);
void inbox_notified(struct channel *channel, const struct endpoint *endpoint, uint32_t notification);

#endif
