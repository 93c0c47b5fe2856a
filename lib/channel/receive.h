/* What the receiving half of a transfer does with the sender's messages and writes. */
#ifndef XYLEM_RECEIVE_H
#define XYLEM_RECEIVE_H

#include "channel/peer.h"

void receive_take_message(struct channel *channel, struct peer *peer, const struct header *header,
                          const uint8_t *body);
void receive_drop_unexpected(struct channel *channel, struct peer *peer); /* the oldest */

/* Returns the piece's sender, or null if no such grant stands. */
struct peer *receive_take_piece(struct channel *channel, uint32_t notification, enum arrival *arrival);

#endif
