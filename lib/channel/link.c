/* Sets up one link to a peer, in the steps that connect.h draws, and handles its failure. */
#include "channel/link.h"

#include "channel/outbox.h"

#include <stdlib.h>
#include <string.h>

static xylem_status open_endpoint(struct channel *channel, struct endpoint *endpoint,
                                  const struct route *route, uint16_t rail)
{
    if (endpoint->failed)
        return fail(XYLEM_ERR_TRANSPORT, "the device has failed");
    if (endpoint->handle)
        return XYLEM_OK;
    struct device *device;
    xylem_endpoint *handle;
    TRY(device_acquire(&route->devices[rail]->choice, &device));
    xylem_status status = device->transport->open_endpoint(device->handle, &handle);
    if (status != XYLEM_OK) {
        device_release(device);
        return status;
    }
    *endpoint = (struct endpoint){.route = route,
                                  .transport = device->transport,
                                  .device = device,
                                  .handle = handle,
                                  .maps = route->maps,
                                  .near = route->near_devices >> rail & 1};
    channel->open_endpoints[channel->open_endpoint_count++] = endpoint;
    return XYLEM_OK;
}

static xylem_status open_handle(struct channel *channel, struct link *link, struct link_note *note)
{
    struct peer *peer = link->peer;
    struct endpoint *endpoint = link->endpoint;
    TRY(open_endpoint(channel, endpoint, peer->route, link->own_rail));
    if (!peer->maps && !region_pin(&peer->slots_region, endpoint->device, peer->slots.base, true,
                                   &link->outbox, &channel->stats->registrations))
        return XYLEM_ERR_RESOURCE;
    note->slots = peer->maps ? (xylem_remote){.key = peer->slots.id} : link->outbox.remote;

    xylem_link_request request = {.size = sizeof request,
                                  .context = link,
                                  .depth = peer->slot_mask + 1 + peer->route->multi_link,
                                  .active = channel->owner.self < peer->rank};
    xylem_link_info info = {.size = sizeof info};
    TRY(endpoint->transport->open_link(endpoint->handle, &request, &link->handle, &info));
    link->max_inline = info.max_inline;
    memcpy(note->address, info.address, sizeof note->address);
    return XYLEM_OK;
}

static struct link *add_link(struct channel *channel, struct peer *peer)
{
    struct link **links = reallocarray(peer->links, peer->link_count + 1, sizeof(struct link *));
    if (links)
        peer->links = links;
    struct link *link = links ? malloc(sizeof *link) : NULL;
    if (!link) {
        channel_fail(channel, NULL, fail_no_memory("a link"));
        return NULL;
    }
    return peer->links[peer->link_count++] = link;
}

/* Another link can stand in for a bad device, but not for a want of memory or descriptors. */
static void fail_set_up(struct channel *channel, struct link *link, const struct peer *blamed,
                        xylem_status status)
{
    if (link->peer->pairing && status != XYLEM_ERR_RESOURCE)
        link_failed(channel, link);
    else
        channel_fail(channel, blamed, status);
}

void link_open(struct channel *channel, struct peer *peer, uint16_t own_rail, uint16_t their_rail)
{
    struct link *link = add_link(channel, peer);
    if (!link)
        return;
    *link = (struct link){.peer = peer,
                          .endpoint = &channel->endpoints[peer->route - channel->owner.routes][own_rail],
                          .number = peer->link_count - 1,
                          .own_rail = own_rail,
                          .their_rail = their_rail,
                          .bandwidth = 1};
    struct link_note note = {
        .kind = NOTE_ADDRESS, .link = link->number, .senders_rail = own_rail, .receivers_rail = their_rail};
    xylem_status status = open_handle(channel, link, &note);
    if (status == XYLEM_OK)
        peer_send_note(channel, peer, note);
    else
        fail_set_up(channel, link, NULL, status);
}

void link_take_address(struct channel *channel, struct link *link, const struct link_note *note)
{
    if (link->has_address)
        return;
    link->has_address = true;
    link->their_inbox = note->slots;
    xylem_status status =
        link->failed ? XYLEM_OK : link->endpoint->transport->connect(link->handle, note->address);
    if (status != XYLEM_OK)
        fail_set_up(channel, link, link->peer, status);
}

static xylem_status map_inbox(struct peer *peer, const struct link *link)
{
    const void *view;
    size_t bytes;
    TRY(link->endpoint->transport->map(link->handle, link->their_inbox.key, &view, &bytes));
    if (bytes < sizeof(struct signals) + ring_bytes(peer))
        return fail(XYLEM_ERR_TRANSPORT, "its slots are smaller than agreed");
    peer->their_signals = view;
    peer->inbox = (const uint8_t *)view + sizeof(struct signals);
    return XYLEM_OK;
}

static bool suits_messages_better(const struct link *link, const struct link *other)
{
    if (link->bandwidth != other->bandwidth)
        return link->bandwidth > other->bandwidth;
    if (link->endpoint->near != other->endpoint->near)
        return link->endpoint->near;
    return link->number < other->number;
}

void link_use(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    xylem_status status = peer->maps ? map_inbox(peer, link) : XYLEM_OK;
    if (status != XYLEM_OK) {
        channel_fail(channel, peer, status);
        return;
    }
    link->usable = true;
    if (!peer->primary) {
        peer_set_open(peer, true);
        channel->stats->peers++;
    }
    channel->stats->links += peer->open;
    if (!peer->primary || suits_messages_better(link, peer->primary))
        peer->primary = link;
    outbox_pump(channel, peer);
}

static void start_if_both_ready(struct channel *channel, struct link *link)
{
    if (!link->connected || !link->ready || link->failed)
        return;
    if (!link->peer->pairing) {
        link_use(channel, link);
        return;
    }
    /* The peer's probe starts about now, however long the notes took. */
    peer_extend_round(channel, link->peer);
    outbox_send_probe(channel, link);
}

void link_take_ready(struct channel *channel, struct link *link)
{
    if (link->ready)
        return;
    link->ready = true;
    start_if_both_ready(channel, link);
}

void link_connected(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    if (link->connected || link->failed || peer->gone)
        return;
    link->connected = true;
    if (!peer->pairing)
        peer_set_settling(channel, peer, false);
    if (peer->maps) {
        xylem_status status =
            link->endpoint->transport->share(link->handle, peer->slots.id, peer->slots.memfd);
        segment_close_file(&peer->slots);
        if (status != XYLEM_OK) {
            channel_fail(channel, peer, status);
            return;
        }
    }
    peer_send_note(channel, peer, (struct link_note){.kind = NOTE_READY, .link = link->number});
    start_if_both_ready(channel, link);
}

struct phrase link_name(const struct link *link)
{
    return phrase("%s to its %s", own_info(link->peer, link->own_rail)->name,
                  link->peer->pairing->theirs[link->their_rail].name);
}

static void pairing_link_failed(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    error_set("from %s: %s", link_name(link).text, error_latest());
    if (link->usable) {
        peer_sever(channel, peer);
        return;
    }
    char *causes = peer->pairing->causes;
    text_append(causes, sizeof peer->pairing->causes, "%s%s", causes[0] ? "; " : "", error_latest());
    outbox_drop_batch(channel, link);
    peer_send_note(channel, peer,
                   (struct link_note){.kind = NOTE_BROKEN,
                                      .link = link->number,
                                      .senders_rail = link->own_rail,
                                      .receivers_rail = link->their_rail});
}

void link_failed(struct channel *channel, struct link *link)
{
    if (link->failed || link->peer->gone)
        return;
    link->failed = true;
    if (link->peer->pairing)
        pairing_link_failed(channel, link);
    else
        peer_sever(channel, link->peer);
}

void endpoint_failed(struct channel *channel, struct endpoint *endpoint)
{
    if (!endpoint->route->multi_link) {
        channel_fail(channel, NULL, XYLEM_ERR_TRANSPORT);
        return;
    }
    endpoint->failed = true;
    struct error_text cause = error_copy();
    for (struct peer *peer = channel->peers; peer; peer = peer->next)
        for (uint32_t i = 0; i < peer->link_count; i++)
            if (peer->links[i]->endpoint == endpoint) {
                error_set("%s", cause.text);
                link_failed(channel, peer->links[i]);
            }
}
