/* Opens a link when either end first needs it, and closes it when the peer leaves.
 *
 * Each end sends a CARD, connects when it has the other's, and then sends READY. */
#include "channel/peer.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

static void send_note(struct channel *channel, const struct peer *peer, enum link_note_kind kind)
{
    struct link_note note = {.kind = kind, .sent = peer->sent};
    channel->owner.carry(channel->owner.context, peer->rank, &note);
}

static size_t ring_bytes(const struct peer *peer)
{
    return (size_t)(peer->slot_mask + 1) * peer->slot_bytes;
}

static struct peer *add_peer(struct channel *channel, int rank)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer) {
        channel_fail(channel, NULL, fail_no_memory("a link"));
        return NULL;
    }
    size_t route_index = channel->owner.route_of_peer[rank];
    const struct route *route = &channel->owner.routes[route_index];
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
                          .port = &channel->ports[route_index]};
    struct list *lists[] = {&peer->queue,   &peer->receives, &peer->sends, &peer->arrivals,
                            &peer->unasked, &peer->clears,   &peer->offers};
    for (size_t i = 0; i < LENGTH_OF(lists); i++)
        list_init(lists[i]);
    return channel->peers = channel->peer_at[rank] = peer;
}

static xylem_status open_port(struct channel *channel, struct port *port)
{
    if (port->endpoint)
        return XYLEM_OK;
    const struct route *route = &channel->owner.routes[port - channel->ports];
    port->transport = route->devices[0]->transport;
    port->maps = route->maps;
    if (!port->device)
        TRY(device_acquire(&route->devices[0]->choice, &port->device));
    xylem_endpoint *endpoint;
    TRY(port->transport->open_endpoint(port->device->handle, &endpoint));
    port->endpoint = endpoint;
    channel->open_ports[channel->open_port_count++] = port;
    return XYLEM_OK;
}

/* A link that maps has its signals and outbox here, and reads the peer's. One that writes has both boxes. */
static xylem_status make_slots(struct channel *channel, struct peer *peer, xylem_remote *for_card)
{
    size_t before_outbox = peer->maps ? sizeof(struct signals) : ring_bytes(peer);
    TRY(segment_create(&peer->slots, before_outbox + ring_bytes(peer)));
    channel->report->buffer_bytes += peer->slots.bytes;
    peer->outbox = peer->slots.base + before_outbox;
    if (peer->maps) {
        for_card->key = peer->slots.id;
        return XYLEM_OK;
    }
    segment_close_file(&peer->slots);
    peer->slots_region = region_of_segment(&peer->slots);
    if (!region_pin(&peer->slots_region, peer->port->device, peer->slots.base, true, &peer->outbox_pinned,
                    &channel->report->registrations))
        return XYLEM_ERR_RESOURCE;
    peer->inbox = peer->slots.base;
    *for_card = peer->outbox_pinned.remote;
    return XYLEM_OK;
}

static xylem_status send_card(struct channel *channel, struct peer *peer)
{
    struct link_note card = {.kind = NOTE_CARD};
    TRY(open_port(channel, peer->port));
    TRY(make_slots(channel, peer, &card.slots));
    xylem_link_request request = {.size = sizeof request,
                                  .context = peer,
                                  .depth = peer->slot_mask + 1,
                                  .active = channel->owner.self < peer->rank};
    xylem_link_info info = {.size = sizeof info};
    TRY(peer->port->transport->open_link(peer->port->endpoint, &request, &peer->link, &info));
    peer->max_inline = info.max_inline;
    peer->port->connecting++;
    memcpy(card.address, info.address, sizeof card.address);
    channel->owner.carry(channel->owner.context, peer->rank, &card);
    return XYLEM_OK;
}

struct peer *peer_open(struct channel *channel, int rank)
{
    struct peer *peer = channel_failed(channel) ? NULL : add_peer(channel, rank);
    xylem_status status = peer ? send_card(channel, peer) : XYLEM_OK;
    if (status == XYLEM_OK)
        return peer;
    channel_fail(channel, NULL, status);
    return NULL;
}

static xylem_status map_inbox(struct peer *peer)
{
    const void *view;
    size_t bytes;
    TRY(peer->port->transport->map(peer->link, peer->their_segment, &view, &bytes));
    if (bytes < sizeof(struct signals) + ring_bytes(peer))
        return fail(XYLEM_ERR_TRANSPORT, "its slots are smaller than agreed");
    peer->their_signals = view;
    peer->inbox = (const uint8_t *)view + sizeof(struct signals);
    return XYLEM_OK;
}

static void open_if_both_ready(struct channel *channel, struct peer *peer)
{
    if (!peer->connected || !peer->ready || peer->open || peer->gone)
        return;
    xylem_status status = peer->maps ? map_inbox(peer) : XYLEM_OK;
    if (status != XYLEM_OK) {
        channel_fail(channel, peer, status);
        return;
    }
    peer->open = true;
    channel->report->peers++;
    outbox_pump(channel, peer);
}

void peer_connected(struct channel *channel, struct peer *peer)
{
    if (peer->connected || peer->gone)
        return;
    peer->connected = true;
    peer->port->connecting--;
    if (peer->maps) {
        xylem_status status = peer->port->transport->share(peer->link, peer->slots.id, peer->slots.memfd);
        segment_close_file(&peer->slots);
        if (status != XYLEM_OK) {
            channel_fail(channel, peer, status);
            return;
        }
    }
    send_note(channel, peer, NOTE_READY);
    open_if_both_ready(channel, peer);
}

static void take_card(struct channel *channel, int rank, const struct link_note *card)
{
    struct peer *peer = peer_for(channel, rank);
    if (!peer || peer->has_card || peer->gone)
        return;
    peer->has_card = true;
    peer->their_inbox = card->slots;
    peer->their_segment = card->slots.key;
    xylem_status status = peer->port->transport->connect(peer->link, card->address);
    if (status != XYLEM_OK)
        channel_fail(channel, peer, status);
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

static void close_peer(struct channel *channel, struct peer *peer)
{
    channel->report->peers -= peer->open;
    peer->port->connecting -= peer->link && !peer->connected;
    channel->peers_leaving--;
    peer->open = false;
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

/* The peer may only have left, so what has landed still counts, and this is a failure only if more is needed.
 */
void peer_link_failed(struct channel *channel, struct peer *peer)
{
    if (peer->gone)
        return;
    if (!peer->leaving)
        text_copy(peer->link_failure, sizeof peer->link_failure, xylem_last_error());
    mark_vanishing(channel, peer);
    inbox_drain(channel, peer);
    close_peer(channel, peer);
}

void peer_check_leaving(struct channel *channel, struct peer *peer)
{
    if (peer->gone || peer->taken != peer->last || peer->flying)
        return;
    close_peer(channel, peer);
    if (!peer->maps)
        send_note(channel, peer, NOTE_HEARD);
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
        close_peer(channel, peer);
}

void channel_take_note(struct channel *channel, int rank, const struct link_note *note)
{
    if (note->kind == NOTE_CARD) {
        take_card(channel, rank, note);
        return;
    }
    struct peer *peer = channel->peer_at[rank];
    if (note->kind == NOTE_GOODBYE && (!peer || !peer->has_card)) {
        channel_peer_gone(channel, rank);
    } else if (!peer || !peer->has_card || note->kind > NOTE_HEARD) {
        if (!peer || !peer->gone)
            channel_fail_protocol(channel, peer, "sent a note out of turn");
    } else if (note->kind == NOTE_READY) {
        peer->ready = true;
        open_if_both_ready(channel, peer);
    } else if (note->kind == NOTE_GOODBYE) {
        mark_leaving(channel, peer, note->sent);
        peer_check_leaving(channel, peer);
    } else {
        peer->heard = true;
    }
}

void channel_say_goodbye(struct channel *channel)
{
    for (struct peer *peer = channel->peers; peer; peer = peer->next) {
        if (!peer->gone)
            send_note(channel, peer, NOTE_GOODBYE);
        /* What lies in mapped memory outlasts its sender. */
        peer->heard |= peer->maps || !peer->connected;
        channel->report->peers -= peer->open;
        peer->open = false;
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
    free(peer->shared_segments);
    free(peer);
}
