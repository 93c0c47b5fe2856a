/* Puts messages into a peer's slots, in order and under credit. */
#ifndef XYLEM_OUTBOX_H
#define XYLEM_OUTBOX_H

#include "channel/peer.h"

void outbox_send_eager(struct channel *channel, struct peer *peer, struct transfer *transfer);
void outbox_submit(struct channel *channel, struct peer *peer, struct parcel *parcel);
void outbox_answer(struct channel *channel, struct peer *peer, struct header header);

/* Puts a FULL at the head of the queue, for the next outbox_pump. */
void outbox_say_full(struct channel *channel, struct peer *peer, bool full);

/* Sends an empty message over this very link, if there is credit for one. */
void outbox_test_link(struct channel *channel, struct link *link);

/* Sends as much of the queue as the credit allows, and an acknowledgement if one is due. */
void outbox_pump(struct channel *channel, struct peer *peer);

void outbox_written(struct channel *channel, struct flight *flight);
void outbox_end_offer(struct channel *channel, struct parcel *offer);

void outbox_discard(struct channel *channel, struct peer *peer);

#endif
