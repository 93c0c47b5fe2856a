/* Pairs transfers with messages, and checks that both ends mean the same transfer. */
#ifndef XYLEM_MATCH_H
#define XYLEM_MATCH_H

#include "channel/peer.h"

/* Both searches remove what they find. */
struct transfer *match_transfer(struct list *transfers, uint64_t tag);
struct parcel *match_parcel(struct list *parcels, uint64_t tag);

bool match_check_signature(struct channel *channel, const struct peer *peer, const struct transfer *transfer,
                           const struct header *header);

#endif
