/* Pairs transfers with messages, and checks that both ends mean the same transfer. */
#include "channel/match.h"

struct transfer *match_transfer(struct list *transfers, uint64_t tag)
{
    list_each(struct transfer, transfer, transfers)
        if (transfer->tag == tag) {
            list_remove(&transfer->node);
            return transfer;
        }
    return NULL;
}

struct parcel *match_parcel(struct list *parcels, uint64_t tag)
{
    list_each(struct parcel, parcel, parcels)
        if (parcel->header.tag == tag) {
            list_remove(&parcel->node);
            return parcel;
        }
    return NULL;
}

bool match_check_signature(struct channel *channel, const struct peer *peer, const struct transfer *transfer,
                           const struct header *header)
{
    if (header->bytes == transfer->bytes && header->count == transfer->signature.count &&
        header->shape == transfer->signature.shape)
        return true;
    if (channel_failed(channel))
        return false;
    channel_fail(
        channel, peer,
        fail(XYLEM_ERR_MISMATCH, "its transfer of %u bytes met one of %u", header->bytes, transfer->bytes));
    /* Only here are the two signatures known that make it a mismatch. */
    channel->failure->status = XYLEM_ERR_MISMATCH;
    channel->failure->tag = header->tag;
    channel->failure->ours = transfer->signature;
    channel->failure->theirs = (struct signature){header->count, header->shape};
    return false;
}

bool channel_find_unexpected(const struct channel *channel,
                             bool (*wanted)(void *context, int peer, uint64_t tag,
                                            struct signature signature),
                             void *context)
{
    for (const struct peer *peer = channel->peers; peer; peer = peer->next) {
        const struct list *lists[] = {&peer->unexpected, &peer->early_cts};
        for (size_t i = 0; i < LENGTH_OF(lists); i++) {
            const struct header *oldest =
                list_empty(lists[i]) ? NULL : &list_first(lists[i], struct parcel)->header;
            if (oldest &&
                wanted(context, peer->rank, oldest->tag, (struct signature){oldest->count, oldest->shape}))
                return true;
        }
    }
    return false;
}

static bool has_p2p(const struct peer *peer, uint64_t tag)
{
    list_each(struct parcel, parcel, &peer->unexpected_p2p)
        if (parcel->header.tag == tag)
            return true;
    return false;
}

int channel_pick_sender(struct channel *channel, uint64_t tag)
{
    int count = channel->owner.peer_count, soonest = count, gone = 0;
    for (const struct peer *peer = channel->peers; peer; peer = peer->next) {
        int turn = (peer->rank - channel->last_sender - 1 + count) % count;
        if (turn < soonest && has_p2p(peer, tag))
            soonest = turn;
        gone += peer->gone;
    }
    if (soonest < count)
        return channel->last_sender = (channel->last_sender + 1 + soonest) % count;
    return channel->peers && gone == count - 1 ? channel->peers->rank : -1;
}
