/* Pairs transfers with messages, and checks that both ends mean the same transfer. */
#include "channel/match.h"

static void set_turn(struct parcel *parcel, struct keyed_list *turns)
{
    if (parcel->turns)
        keyed_remove(parcel->turns, &parcel->turn);
    parcel->turns = turns;
    if (turns)
        keyed_append(turns, &parcel->turn, parcel->header.tag);
}

void match_keep_p2p(struct channel *channel, struct peer *peer, struct parcel *parcel)
{
    keyed_append(&peer->unexpected_p2p, &parcel->entry, parcel->header.tag);
    parcel->sender = peer->rank;
    parcel->turns = NULL;
    set_turn(parcel, &channel->unseen_p2p);
}

static struct parcel *oldest_p2p(struct peer *peer, uint64_t tag)
{
    return keyed_item(keyed_find(&peer->unexpected_p2p, tag), struct parcel, entry);
}

struct parcel *match_p2p(struct channel *channel, struct peer *peer, uint64_t tag)
{
    struct parcel *parcel = match_parcel(&peer->unexpected_p2p, tag);
    if (!parcel)
        return NULL;
    /* The peer's next message with this tag goes behind those of the other peers. */
    struct parcel *next = parcel->turns == &channel->next_p2p ? oldest_p2p(peer, tag) : NULL;
    if (next && !next->turns)
        set_turn(next, &channel->next_p2p);
    set_turn(parcel, NULL);
    return parcel;
}

void match_fail(struct channel *channel, const struct peer *peer, const struct transfer *transfer,
                const struct header *header)
{
    if (channel_failed(channel))
        return;
    channel_fail(
        channel, peer,
        fail(XYLEM_ERR_MISMATCH, "its transfer of %u bytes met one of %u", header->bytes, transfer->bytes));
    /* Only here are the two signatures known that make it a mismatch. */
    channel->failure->status = XYLEM_ERR_MISMATCH;
    channel->failure->tag = header->tag;
    channel->failure->ours = transfer->signature;
    channel->failure->theirs = (struct signature){header->count, header->shape};
}

bool channel_find_unexpected(const struct channel *channel,
                             bool (*wanted)(void *context, int peer, uint64_t tag,
                                            struct signature signature),
                             void *context)
{
    list_each(struct peer, peer, &channel->active) {
        const struct list *lists[] = {&peer->unexpected.entries, &peer->early_cts.entries};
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

bool channel_next_p2p_tag(struct channel *channel, uint64_t *tag)
{
    struct parcel *parcel = keyed_item(keyed_oldest(&channel->unseen_p2p), struct parcel, turn);
    if (!parcel)
        return false;
    *tag = parcel->header.tag;
    set_turn(parcel,
             oldest_p2p(channel->peer_at[parcel->sender], *tag) == parcel ? &channel->next_p2p : NULL);
    return true;
}

bool channel_is_deserted(const struct channel *channel)
{
    return channel->peers && channel->peers_gone == channel->owner.peer_count - 1;
}

int channel_pick_sender(struct channel *channel, uint64_t tag)
{
    const struct parcel *parcel = keyed_item(keyed_find(&channel->next_p2p, tag), struct parcel, turn);
    if (parcel)
        return parcel->sender;
    return channel_is_deserted(channel) && keyed_empty(&channel->unseen_p2p) ? channel->peers->rank : -1;
}
