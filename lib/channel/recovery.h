/* Sends again exactly what a dead link has lost.
 *
 *   this end                                  the peer
 *   closes its end, and takes what landed
 *   CLOSED event          --- BROKEN -->      does the same
 *   knows what was lost   <-- BROKEN ---      CLOSED event
 *   writes lost messages over another link
 *   for lost pieces       ---- MOVE --->      pins their grant for that link
 *   writes them           <--- MOVED ---
 *
 * BROKEN holds a receipt from an end that is closed, so a write that it lacks can never land. Each write
 * keeps its number, and none arrives twice. If the second link dies too, the same happens again. */
#ifndef XYLEM_RECOVERY_H
#define XYLEM_RECOVERY_H

#include "channel/peer.h"

struct receipt receipt_for(const struct peer *peer);

/* Returns false if it confirms writes that were never made. */
bool recovery_take_receipt(struct channel *channel, struct peer *peer, struct receipt receipt);

/* A write of the latest ring is missing until the peer has it and the transport has finished with it. On a
 * cable that is cut one way, an adapter's write may land and never end. */
bool recovery_is_missing(const struct peer *peer, uint32_t sequence);
uint32_t recovery_first_missing(const struct peer *peer); /* `sent` if none is */

/* The first follows the closing of this end of the link, and the second that of both. */
void recovery_ground_flights(struct channel *channel, struct link *link);
void recovery_count_losses(struct channel *channel, struct link *link);

/* Goes on with whatever was lost, as far as the links allow. */
void recovery_resend(struct channel *channel, struct peer *peer);

/* Both return false if the note is out of turn. */
bool recovery_take_move(struct channel *channel, struct link *link, const struct link_note *note);
bool recovery_take_moved(struct channel *channel, struct link *link, const struct link_note *note);

#endif
