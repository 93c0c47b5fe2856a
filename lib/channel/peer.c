/* What every part of the channel may do: fail, take memory, send a note, and give a peer up. */
#include "channel/peer.h"

#include "util/clock.h"
#include "util/text.h"

/* How long a round of pairing waits for silent links. One that answers later is still used. */
static const double round_seconds = 2;

void channel_fail(struct channel *channel, const struct peer *peer, xylem_status status)
{
    if (channel_failed(channel))
        return;
    /* A module may fail with any status, but these would blame the program's call. */
    bool misleads =
        status == XYLEM_ERR_ARGUMENT || status == XYLEM_ERR_UNSUPPORTED || status == XYLEM_ERR_MISMATCH;
    channel->failure->status = misleads ? XYLEM_ERR_TRANSPORT : status;
    channel->failure->peer = peer ? peer->rank : -1;
    text_copy(channel->failure->text, sizeof channel->failure->text, error_latest());
}

void channel_fail_protocol(struct channel *channel, const struct peer *peer, const char *what)
{
    channel_fail(channel, peer, fail(XYLEM_ERR_TRANSPORT, "%s %s", peer ? "it" : "a peer", what));
}

struct block *channel_take_block(struct channel *channel, size_t bytes)
{
    struct block *block = pool_take_block(&channel->pool, bytes);
    if (!block)
        channel_fail(channel, NULL, XYLEM_ERR_RESOURCE);
    return block;
}

void channel_return_block(struct channel *channel, struct block *block)
{
    pool_return_block(&channel->pool, block);
}

struct parcel *channel_take_parcel(struct channel *channel, size_t payload_bytes)
{
    struct parcel *parcel = pool_take_parcel(&channel->pool, payload_bytes);
    if (!parcel)
        channel_fail(channel, NULL, XYLEM_ERR_RESOURCE);
    return parcel;
}

void peer_send_note(struct channel *channel, const struct peer *peer, struct link_note note)
{
    note.sent = peer->sent;
    channel->owner.carry(channel->owner.context, peer->rank, &note);
}

static bool suits_messages_better(const struct link *link, const struct link *other)
{
    if (link->bandwidth != other->bandwidth)
        return link->bandwidth > other->bandwidth;
    return link->endpoint->near && !other->endpoint->near;
}

void peer_choose_primary(struct peer *peer)
{
    peer->primary = NULL;
    for (uint32_t i = 0; i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        if (link->state == LINK_UP && (!peer->primary || suits_messages_better(link, peer->primary)))
            peer->primary = link;
    }
}

bool peer_has_wanted_link(const struct peer *peer)
{
    for (uint32_t i = 0; i < peer->link_count; i++)
        if (link_is_wanted(peer->links[i]))
            return true;
    return false;
}

void peer_activate(struct channel *channel, struct peer *peer)
{
    peer->active = true;
    list_remove(&peer->node);
    list_append(&channel->active, &peer->node);
}

struct transfer *channel_take_ended(struct channel *channel)
{
    if (list_empty(&channel->ended))
        return NULL;
    struct keyed *entry = list_first(&channel->ended, struct keyed);
    list_remove(&entry->node);
    return container_of(entry, struct transfer, entry);
}

void peer_set_settling(struct channel *channel, struct peer *peer, bool settling)
{
    channel->peers_settling += (unsigned)(settling - peer->settling);
    peer->settling = settling;
    peer_heed(channel, peer);
}

void peer_extend_round(struct channel *channel, struct peer *peer)
{
    peer->pairing->deadline = clock_awake() + round_seconds;
    peer_set_settling(channel, peer, true);
}

void peer_fail_gone(struct channel *channel, const struct peer *peer)
{
    if (channel->closing)
        return;
    if (peer->link_failure[0])
        channel_fail(channel, peer, fail(XYLEM_ERR_TRANSPORT, "%s", peer->link_failure));
    else
        channel_fail(channel, peer, fail(XYLEM_ERR_PEER_LOST, "it has left"));
}

void peer_mark_leaving(struct channel *channel, struct peer *peer, uint32_t last)
{
    if (peer->leaving)
        return;
    peer->leaving = true;
    peer->last = last;
    channel->peers_leaving++;
    peer_heed(channel, peer);
}

void peer_mark_vanishing(struct channel *channel, struct peer *peer)
{
    /* The number just behind `taken` cannot arrive, so the peer is never closed for having finished. */
    peer_mark_leaving(channel, peer, peer->taken - 1);
}

void peer_sever(struct channel *channel, struct peer *peer)
{
    if (peer->gone)
        return;
    if (!peer->leaving)
        text_copy(peer->link_failure, sizeof peer->link_failure, error_latest());
    peer_mark_vanishing(channel, peer);
    peer->severed = channel->has_wreckage = true;
}
