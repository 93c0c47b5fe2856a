/* Sets up one link to a peer. Each end sends a CARD, connects on the other's, and then sends READY. */
#include "channel/strand.h"

#include "channel/outbox.h"

#include <stdlib.h>
#include <string.h>

static xylem_status open_port(struct channel *channel, struct port *port, const struct route *route,
                              uint16_t rail)
{
    if (port->failed)
        return fail(XYLEM_ERR_TRANSPORT, "the device has failed");
    if (port->endpoint)
        return XYLEM_OK;
    struct device *device;
    xylem_endpoint *endpoint;
    TRY(device_acquire(&route->devices[rail]->choice, &device));
    xylem_status status = device->transport->open_endpoint(device->handle, &endpoint);
    if (status != XYLEM_OK) {
        device_release(device);
        return status;
    }
    *port = (struct port){.route = route,
                          .transport = device->transport,
                          .device = device,
                          .endpoint = endpoint,
                          .maps = route->maps,
                          .near = route->near_devices >> rail & 1};
    channel->open_ports[channel->open_port_count++] = port;
    return XYLEM_OK;
}

static xylem_status open_link(struct channel *channel, struct strand *strand, struct link_note *card)
{
    struct peer *peer = strand->peer;
    struct port *port = strand->port;
    TRY(open_port(channel, port, peer->route, strand->own_rail));
    if (!peer->maps && !region_pin(&peer->slots_region, port->device, peer->slots.base, true, &strand->outbox,
                                   &channel->report->registrations))
        return XYLEM_ERR_RESOURCE;
    card->slots = peer->maps ? (xylem_remote){.key = peer->slots.id} : strand->outbox.remote;

    xylem_link_request request = {.size = sizeof request,
                                  .context = strand,
                                  .depth = peer->slot_mask + 1 + peer->route->braided,
                                  .active = channel->owner.self < peer->rank};
    xylem_link_info info = {.size = sizeof info};
    TRY(port->transport->open_link(port->endpoint, &request, &strand->link, &info));
    strand->max_inline = info.max_inline;
    memcpy(card->address, info.address, sizeof card->address);
    return XYLEM_OK;
}

static struct strand *add_strand(struct channel *channel, struct peer *peer)
{
    struct strand **strands = reallocarray(peer->strands, peer->strand_count + 1, sizeof(struct strand *));
    if (strands)
        peer->strands = strands;
    struct strand *strand = strands ? malloc(sizeof *strand) : NULL;
    if (!strand) {
        channel_fail(channel, NULL, fail_no_memory("a link"));
        return NULL;
    }
    return peer->strands[peer->strand_count++] = strand;
}

/* Another strand can stand in for a bad device, but not for a want of memory or descriptors. */
static void fail_set_up(struct channel *channel, struct strand *strand, const struct peer *blamed,
                        xylem_status status)
{
    if (strand->peer->braid && status != XYLEM_ERR_RESOURCE)
        strand_failed(channel, strand);
    else
        channel_fail(channel, blamed, status);
}

void strand_open(struct channel *channel, struct peer *peer, uint16_t own_rail, uint16_t their_rail)
{
    struct strand *strand = add_strand(channel, peer);
    if (!strand)
        return;
    *strand = (struct strand){.peer = peer,
                              .port = &channel->ports[peer->route - channel->owner.routes][own_rail],
                              .number = peer->strand_count - 1,
                              .own_rail = own_rail,
                              .their_rail = their_rail,
                              .bandwidth = 1};
    struct link_note card = {
        .kind = NOTE_CARD, .strand = strand->number, .senders_rail = own_rail, .receivers_rail = their_rail};
    xylem_status status = open_link(channel, strand, &card);
    if (status == XYLEM_OK)
        peer_send_note(channel, peer, card);
    else
        fail_set_up(channel, strand, NULL, status);
}

void strand_take_card(struct channel *channel, struct strand *strand, const struct link_note *card)
{
    if (strand->has_card)
        return;
    strand->has_card = true;
    strand->their_inbox = card->slots;
    xylem_status status =
        strand->failed ? XYLEM_OK : strand->port->transport->connect(strand->link, card->address);
    if (status != XYLEM_OK)
        fail_set_up(channel, strand, strand->peer, status);
}

static xylem_status map_inbox(struct peer *peer, const struct strand *strand)
{
    const void *view;
    size_t bytes;
    TRY(strand->port->transport->map(strand->link, strand->their_inbox.key, &view, &bytes));
    if (bytes < sizeof(struct signals) + ring_bytes(peer))
        return fail(XYLEM_ERR_TRANSPORT, "its slots are smaller than agreed");
    peer->their_signals = view;
    peer->inbox = (const uint8_t *)view + sizeof(struct signals);
    return XYLEM_OK;
}

static bool suits_messages_better(const struct strand *strand, const struct strand *other)
{
    if (strand->bandwidth != other->bandwidth)
        return strand->bandwidth > other->bandwidth;
    if (strand->port->near != other->port->near)
        return strand->port->near;
    return strand->number < other->number;
}

void strand_use(struct channel *channel, struct strand *strand)
{
    struct peer *peer = strand->peer;
    xylem_status status = peer->maps ? map_inbox(peer, strand) : XYLEM_OK;
    if (status != XYLEM_OK) {
        channel_fail(channel, peer, status);
        return;
    }
    strand->usable = true;
    if (!peer->primary) {
        peer->open = true;
        channel->report->peers++;
    }
    channel->report->links += peer->open;
    if (!peer->primary || suits_messages_better(strand, peer->primary))
        peer->primary = strand;
    outbox_pump(channel, peer);
}

static void start_if_both_ready(struct channel *channel, struct strand *strand)
{
    if (!strand->connected || !strand->ready || strand->failed)
        return;
    if (strand->peer->braid)
        outbox_send_probe(channel, strand);
    else
        strand_use(channel, strand);
}

void strand_take_ready(struct channel *channel, struct strand *strand)
{
    if (strand->ready)
        return;
    strand->ready = true;
    start_if_both_ready(channel, strand);
}

void strand_connected(struct channel *channel, struct strand *strand)
{
    struct peer *peer = strand->peer;
    if (strand->connected || strand->failed || peer->gone)
        return;
    strand->connected = true;
    if (!peer->braid)
        peer_set_settling(channel, peer, false);
    if (peer->maps) {
        xylem_status status = strand->port->transport->share(strand->link, peer->slots.id, peer->slots.memfd);
        segment_close_file(&peer->slots);
        if (status != XYLEM_OK) {
            channel_fail(channel, peer, status);
            return;
        }
    }
    peer_send_note(channel, peer, (struct link_note){.kind = NOTE_READY, .strand = strand->number});
    start_if_both_ready(channel, strand);
}

struct phrase strand_name(const struct strand *strand)
{
    return phrase("%s to its %s", own_info(strand->peer, strand->own_rail)->name,
                  strand->peer->braid->theirs[strand->their_rail].name);
}

static void braid_strand_failed(struct channel *channel, struct strand *strand)
{
    struct peer *peer = strand->peer;
    error_set("from %s: %s", strand_name(strand).text, error_latest());
    if (strand->usable) {
        peer_sever(channel, peer);
        return;
    }
    char *causes = peer->braid->causes;
    text_append(causes, sizeof peer->braid->causes, "%s%s", causes[0] ? "; " : "", error_latest());
    outbox_drop_batch(channel, strand);
    peer_send_note(channel, peer,
                   (struct link_note){.kind = NOTE_BROKEN,
                                      .strand = strand->number,
                                      .senders_rail = strand->own_rail,
                                      .receivers_rail = strand->their_rail});
}

void strand_failed(struct channel *channel, struct strand *strand)
{
    if (strand->failed || strand->peer->gone)
        return;
    strand->failed = true;
    if (strand->peer->braid)
        braid_strand_failed(channel, strand);
    else
        peer_sever(channel, strand->peer);
}

void port_failed(struct channel *channel, struct port *port)
{
    if (!port->route->braided) {
        channel_fail(channel, NULL, XYLEM_ERR_TRANSPORT);
        return;
    }
    port->failed = true;
    struct error_text cause = error_copy();
    for (struct peer *peer = channel->peers; peer; peer = peer->next)
        for (uint32_t i = 0; i < peer->strand_count; i++)
            if (peer->strands[i]->port == port) {
                error_set("%s", cause.text);
                strand_failed(channel, peer->strands[i]);
            }
}
