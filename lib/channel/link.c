/* Sets up one link to a peer, in the steps that connect.h draws. */
#include "channel/link.h"

#include "channel/batch.h"
#include "channel/breakdown.h"
#include "channel/recovery.h"
#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

/* Looking for a device is slow, and each of its links would have it done. */
static const double device_trial_seconds = 1;

/* A stand-in counts as so slow that it is given nothing while the link that it stands in for is up. */
static const double stand_in_share = 1e-18;

static xylem_status open_endpoint(struct channel *channel, struct endpoint *endpoint,
                                  const struct route *route, uint16_t rail)
{
    if (endpoint->failed)
        return fail(XYLEM_ERR_TRANSPORT, "the device has failed");
    if (endpoint->handle)
        return XYLEM_OK;
    struct device *device;
    xylem_endpoint *handle;
    TRY(device_attach(route->devices[rail], &device));
    xylem_status status = device->transport->open_endpoint(device->handle, &handle);
    if (status != XYLEM_OK) {
        device_detach(device, route->recovers && status != XYLEM_ERR_RESOURCE);
        return status;
    }
    *endpoint = (struct endpoint){.route = route,
                                  .transport = device->transport,
                                  .device = device,
                                  .handle = handle,
                                  .maps = route->maps,
                                  .near = route->near_devices >> rail & 1,
                                  .expected_bytes = endpoint->expected_bytes};
    channel->open_endpoints[channel->open_endpoint_count++] = endpoint;
    return XYLEM_OK;
}

static xylem_status open_handle(struct channel *channel, struct link *link, struct link_note *note)
{
    struct peer *peer = link->peer;
    struct endpoint *endpoint = link->endpoint;
    if (link->epoch > 0 && !endpoint->handle) {
        if (clock_awake() < endpoint->next_trial)
            return fail(XYLEM_ERR_TRANSPORT, "the device is not back yet");
        endpoint->next_trial = clock_awake() + device_trial_seconds;
    }
    TRY(open_endpoint(channel, endpoint, peer->route, link->own_rail));
    if (!peer->maps && !region_pin(&peer->slots_region, endpoint->device, peer->slots.base, true,
                                   &link->outbox, &channel->stats->registrations))
        return XYLEM_ERR_RESOURCE;
    note->memory = peer->maps ? (xylem_remote){.key = peer->slots.id} : link->outbox.remote;

    xylem_link_request request = {.size = sizeof request,
                                  .context = link,
                                  .depth = peer->slot_mask + 1 + peer_is_probed(peer),
                                  .active = peer_is_led_from_here(channel, peer),
                                  .epoch = link->epoch};
    xylem_link_info info = {.size = sizeof info};
    xylem_link *handle;
    TRY(endpoint->transport->open_link(endpoint->handle, &request, &handle, &info));
    link->handle = handle;
    link->max_inline = info.max_inline;
    memcpy(note->address, info.address, sizeof note->address);
    memcpy(note->device, endpoint->device->info.name, sizeof note->device);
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

/* Another link or a later trial can stand in for a bad device, but hardly for a want of memory or
 * descriptors. */
static void fail_set_up(struct channel *channel, struct link *link, const struct peer *blamed,
                        xylem_status status)
{
    if (link->epoch > 0 || ((link->peer->pairing || link->has_worked) && status != XYLEM_ERR_RESOURCE))
        link_failed(channel, link);
    else
        channel_fail(channel, blamed, status);
}

static void begin_epoch(struct channel *channel, struct link *link)
{
    struct link_note note = {.kind = NOTE_ADDRESS,
                             .link = link->number,
                             .senders_rail = link->own_rail,
                             .receivers_rail = link->their_rail};
    xylem_status status = open_handle(channel, link, &note);
    if (status == XYLEM_OK)
        peer_send_note(channel, link->peer, note);
    else
        fail_set_up(channel, link, NULL, status);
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
    if (peer->pairing) {
        const struct rail_info *theirs = &peer->pairing->theirs[their_rail];
        link->bandwidth = fmin(own_info(peer, own_rail)->bandwidth, theirs->bandwidth);
        if (peer->route->stands_by && link->number > 0)
            link->bandwidth *= stand_in_share;
        memcpy(link->their_device, theirs->name, sizeof link->their_device);
    }
    const struct link_keeper *keeper = channel->owner.keeper;
    link->has_worked = peer->route->recovers && keeper->has_worked &&
                       keeper->has_worked(channel->owner.context, link_pair(link));
    begin_epoch(channel, link);
}

void link_reopen(struct channel *channel, struct link *link)
{
    link->state = LINK_OPENING;
    link->steps = (struct link_steps){0};
    link->epoch++;
    link->trials++;
    begin_epoch(channel, link);
}

void link_take_address(struct channel *channel, struct link *link, const struct link_note *note)
{
    if (link->steps.has_address)
        return;
    link->steps.has_address = true;
    link->their_inbox = note->memory;
    memcpy(link->their_device, note->device, sizeof link->their_device - 1);
    if (link_has_failed(link))
        return;
    link->since = clock_awake();
    channel->has_chores |= link->has_worked;
    xylem_status status = link->endpoint->transport->connect(link->handle, note->address);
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

void link_has_delivered(struct channel *channel, struct link *link)
{
    if (!link->peer->route->recovers || link_has_failed(link) || link->peer->gone)
        return;
    link->has_worked = true;
    channel->stats->link_returns += link->counts_down;
    channel->stats->links_down -= link->counts_down;
    link->counts_down = false;
    link_tell_keeper(channel, link, NEWS_WORKS);
}

/* The link that was chosen is tried from now on, even if it has never worked. */
static void stand_in_for(struct channel *channel, struct link *chosen)
{
    chosen->has_worked = channel->has_chores = true;
    if (chosen->state == LINK_DOWN)
        link_report_down(channel, chosen);
}

static void use(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    xylem_status status = peer->maps ? map_inbox(peer, link) : XYLEM_OK;
    if (status != XYLEM_OK) {
        channel_fail(channel, peer, status);
        return;
    }
    link->false_alarms += link->was_silent && link->trials == 1;
    link->state = LINK_UP;
    link->since = clock_awake();
    link->trials = link->misses = 0;
    link->was_silent = false;
    if (!peer->primary && !channel->said_goodbye) {
        peer_set_open(peer, true);
        channel->stats->peers++;
    }
    if (!peer->primary)
        peer->vigil.first_missing = recovery_first_missing(peer);
    peer->was_open = true;
    channel->stats->links += peer->open;
    peer_choose_primary(peer);
    if (peer->route->stands_by && peer->route->recovers && link->number > 0)
        stand_in_for(channel, peer->links[0]);
    recovery_resend(channel, peer);
}

/* A link that has been dead must show that it works both ways, or it would flap for as long as one is cut. */
static void use_if_probed(struct channel *channel, struct link *link)
{
    if (link->state != LINK_OPENING || !link->steps.probe_came ||
        (link->epoch > 0 && !link->steps.probe_went))
        return;
    use(channel, link);
    link_has_delivered(channel, link);
}

void link_take_probe(struct channel *channel, struct link *link)
{
    link->steps.probe_came = true;
    if (link->epoch > 0)
        peer_send_note(channel, link->peer, (struct link_note){.kind = NOTE_PROBED, .link = link->number});
    use_if_probed(channel, link);
}

void link_take_probed(struct channel *channel, struct link *link)
{
    link->steps.probe_went = true;
    use_if_probed(channel, link);
}

static void start_if_both_ready(struct channel *channel, struct link *link)
{
    if (!link->steps.connected || !link->steps.ready || link_has_failed(link))
        return;
    if (link->epoch == 0 && !link->peer->pairing) {
        use(channel, link);
        return;
    }
    /* The peer's probe starts about now, however long the notes took. */
    if (link->epoch == 0)
        peer_extend_round(channel, link->peer);
    link->since = clock_awake();
    batch_probe(channel, link);
}

void link_take_ready(struct channel *channel, struct link *link)
{
    if (link->steps.ready)
        return;
    link->steps.ready = true;
    start_if_both_ready(channel, link);
}

void link_connected(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    if (link->steps.connected || link_has_failed(link) || peer->gone)
        return;
    link->steps.connected = peer->was_connected = true;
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
