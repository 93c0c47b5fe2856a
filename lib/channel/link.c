/* Sets up a peer when either end first needs it, and closes it when it leaves. */
#include "channel/peer.h"
#include "util/text.h"

#include <stdlib.h>

void peer_send_note(struct channel *channel, const struct peer *peer, struct link_note note)
{
    note.sent = peer->sent;
    channel->owner.carry(channel->owner.context, peer->rank, &note);
}

void peer_set_settling(struct channel *channel, struct peer *peer, bool settling)
{
    channel->peers_settling += (unsigned)(settling - peer->settling);
    peer->settling = settling;
}

static struct peer *add_peer(struct channel *channel, int rank)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer) {
        channel_fail(channel, NULL, fail_no_memory("a link"));
        return NULL;
    }
    const struct route *route = &channel->owner.routes[channel->owner.route_of_peer[rank]];
    *peer = (struct peer){.sent = FIRST_SEQUENCE,
                          .credit = FIRST_SEQUENCE,
                          .taken = FIRST_SEQUENCE,
                          .reported = FIRST_SEQUENCE,
                          .slot_mask = route->slots - 1,
                          .slot_bytes =
                              (uint32_t)round_up(sizeof(struct header) + route->eager_limit, CACHE_LINE),
                          .eager_limit = route->eager_limit,
                          .rank = rank,
                          .maps = route->maps,
                          .next = channel->peers,
                          .max_write = route->max_write,
                          .route = route};
    struct list *lists[] = {&peer->queue,   &peer->receives, &peer->sends, &peer->arrivals,
                            &peer->unasked, &peer->clears,   &peer->offers};
    for (size_t i = 0; i < LENGTH_OF(lists); i++)
        list_init(lists[i]);
    return channel->peers = channel->peer_at[rank] = peer;
}

/* A link that maps has its signals and outbox here, and reads the peer's. One that writes has both boxes. */
static xylem_status make_slots(struct channel *channel, struct peer *peer)
{
    size_t before_outbox = peer->maps ? sizeof(struct signals) : ring_bytes(peer);
    TRY(segment_create(&peer->slots,
                       before_outbox + ring_bytes(peer) + (peer->route->braided ? CACHE_LINE : 0)));
    channel->report->buffer_bytes += peer->slots.bytes;
    peer->outbox = peer->slots.base + before_outbox;
    if (peer->maps)
        return XYLEM_OK;
    segment_close_file(&peer->slots);
    peer->slots_region = region_of_segment(&peer->slots);
    peer->inbox = peer->slots.base;
    return XYLEM_OK;
}

static xylem_status begin(struct channel *channel, struct peer *peer)
{
    TRY(make_slots(channel, peer));
    peer_set_settling(channel, peer, true);
    if (peer->route->braided)
        return braid_begin(channel, peer);
    strand_open(channel, peer, 0, 0);
    return XYLEM_OK;
}

struct peer *peer_open(struct channel *channel, int rank)
{
    struct peer *peer = channel_failed(channel) ? NULL : add_peer(channel, rank);
    xylem_status status = peer ? begin(channel, peer) : XYLEM_OK;
    if (status != XYLEM_OK)
        channel_fail(channel, NULL, status);
    return channel_failed(channel) ? NULL : peer;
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

static void mark_leaving(struct channel *channel, struct peer *peer, uint32_t last)
{
    if (peer->leaving)
        return;
    peer->leaving = true;
    peer->last = last;
    channel->peers_leaving++;
}

static void stop_sending(struct channel *channel, struct peer *peer)
{
    channel->report->peers -= peer->open;
    for (uint32_t i = 0; peer->open && i < peer->strand_count; i++)
        channel->report->links -= peer->strands[i]->usable;
    peer->open = false;
}

void peer_close(struct channel *channel, struct peer *peer)
{
    stop_sending(channel, peer);
    peer_set_settling(channel, peer, false);
    channel->peers_leaving--;
    peer->gone = true;
    outbox_discard(channel, peer);
    if (!list_empty(&peer->receives) || !list_empty(&peer->sends))
        peer_fail_gone(channel, peer);
}

/* For a peer whose last message is unknown, so it names one that is out of reach. */
static void mark_vanishing(struct channel *channel, struct peer *peer)
{
    mark_leaving(channel, peer, peer->taken - 1);
}

/* It is a failure only if more is needed of the peer. */
void peer_sever(struct channel *channel, struct peer *peer)
{
    if (peer->gone)
        return;
    if (!peer->leaving)
        text_copy(peer->link_failure, sizeof peer->link_failure, error_latest());
    mark_vanishing(channel, peer);
    peer->severed = channel->has_severed = true;
}

void peer_check_leaving(struct channel *channel, struct peer *peer)
{
    if (peer->gone || peer->taken != peer->last || peer->flying)
        return;
    peer_close(channel, peer);
    if (!peer->maps)
        peer_send_note(channel, peer, (struct link_note){.kind = NOTE_HEARD});
}

void channel_peer_gone(struct channel *channel, int rank)
{
    struct peer *peer = channel->peer_at[rank] ? channel->peer_at[rank] : add_peer(channel, rank);
    if (!peer || peer->gone)
        return;
    mark_vanishing(channel, peer);
    for (unsigned i = 0; i < MAX_SLOTS && channel_progress(channel); i++)
        continue;
    if (!peer->gone)
        peer_close(channel, peer);
}

/* False if it is out of turn. */
static bool take_note(struct channel *channel, struct peer *peer, const struct link_note *note)
{
    struct strand *strand = note->strand < peer->strand_count ? peer->strands[note->strand] : NULL;
    if (note->kind == NOTE_CARD && strand) {
        strand_take_card(channel, strand, note);
    } else if (note->kind == NOTE_READY && strand && strand->has_card) {
        strand_take_ready(channel, strand);
    } else if (note->kind == NOTE_GOODBYE) {
        mark_leaving(channel, peer, note->sent);
        peer_check_leaving(channel, peer);
    } else if (note->kind == NOTE_HEARD) {
        peer->heard = true;
    } else {
        return peer->braid && braid_take_note(channel, peer, note);
    }
    return true;
}

void channel_take_note(struct channel *channel, int rank, const struct link_note *note)
{
    bool introduces = note->kind == NOTE_CARD || note->kind == NOTE_RAIL;
    struct peer *peer = introduces ? peer_for(channel, rank) : channel->peer_at[rank];
    if (peer && peer->gone)
        return;
    if (peer)
        peer->introduced |= introduces;
    bool introduced = peer && peer->introduced;
    if (note->kind == NOTE_GOODBYE && !introduced)
        channel_peer_gone(channel, rank);
    else if (!channel_failed(channel) && !(introduced && take_note(channel, peer, note)))
        channel_fail_protocol(channel, peer, "sent a note out of turn");
}

static bool can_receive(const struct peer *peer)
{
    for (uint32_t i = 0; i < peer->strand_count; i++)
        if (peer->strands[i]->connected)
            return true;
    return false;
}

void channel_say_goodbye(struct channel *channel)
{
    for (struct peer *peer = channel->peers; peer; peer = peer->next) {
        if (!peer->gone)
            peer_send_note(channel, peer, (struct link_note){.kind = NOTE_GOODBYE});
        /* What lies in mapped memory outlasts its sender. */
        peer->heard |= peer->maps || !can_receive(peer);
        stop_sending(channel, peer);
    }
}

bool channel_goodbye_is_heard(const struct channel *channel)
{
    for (const struct peer *peer = channel->peers; peer; peer = peer->next)
        if (!peer->heard && !peer->leaving)
            return false;
    return true;
}

void peer_destroy(struct peer *peer)
{
    region_unpin_all(&peer->slots_region);
    segment_destroy(&peer->slots);
    for (uint32_t i = 0; i < peer->strand_count; i++)
        free(peer->strands[i]);
    free(peer->strands);
    free(peer->braid);
    free(peer->shared_segments);
    free(peer);
}
