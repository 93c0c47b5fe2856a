/* Turns flights into writes, and gathers them on their links until the next flush. */
#ifndef XYLEM_BATCH_H
#define XYLEM_BATCH_H

#include "channel/peer.h"

struct link *batch_quickest_link(const struct peer *peer, size_t bytes);

void batch_message(struct channel *channel, struct flight *flight, uint32_t sequence);
void batch_piece(struct channel *channel, struct flight *flight, uint32_t sequence);

/* Undoes the latest write on the flight's link, which must be that of its message. */
void batch_take_back(struct channel *channel, struct flight *flight);

/* Writes a lost flight again, under its old number. A piece's shipment must be able to go. */
void batch_resend(struct channel *channel, struct peer *peer, uint32_t sequence);

void batch_probe(struct channel *channel, struct link *link);
void batch_set_probing(struct channel *channel, struct link *link, bool probing);

void batch_drop(struct channel *channel, struct link *link);
void batch_drop_probe(struct channel *channel, struct link *link);

#endif
