/* Pairs transfers with messages, and checks that both ends mean the same transfer. */
#ifndef XYLEM_MATCH_H
#define XYLEM_MATCH_H

#include "channel/peer.h"

/* Both searches remove what they find. */
static inline struct transfer *match_transfer(struct keyed_list *transfers, uint64_t tag)
{
    return keyed_item(keyed_take(transfers, tag), struct transfer, entry);
}

static inline struct parcel *match_parcel(struct keyed_list *parcels, uint64_t tag)
{
    return keyed_item(keyed_take(parcels, tag), struct parcel, entry);
}

/* These keep a P2P message that no receive has matched, and take it out again. */
void match_keep_p2p(struct channel *channel, struct peer *peer, struct parcel *parcel);
struct parcel *match_p2p(struct channel *channel, struct peer *peer, uint64_t tag);

__attribute__((cold)) void match_fail(struct channel *channel, const struct peer *peer,
                                      const struct transfer *transfer, const struct header *header);

static inline bool match_check_signature(struct channel *channel, const struct peer *peer,
                                         const struct transfer *transfer, const struct header *header)
{
    if (header->bytes == transfer->bytes && header->count == transfer->signature.count &&
        header->shape == transfer->signature.shape)
        return true;
    match_fail(channel, peer, transfer, header);
    return false;
}

#endif
