/* What the sending half of a transfer does with the receiver's messages. */
#ifndef XYLEM_SEND_H
#define XYLEM_SEND_H

#include "channel/peer.h"

void send_take_cts(struct channel *channel, struct peer *peer, const struct header *header,
                   const uint8_t *body);
void send_take_release(struct channel *channel, struct peer *peer, const struct header *header);

#endif
