/* Sets up a peer when either end first needs it, and closes it when it leaves. */
#include "channel/connect.h"

#include "channel/link.h"
#include "channel/outbox.h"
#include "channel/pairing.h"

#include <math.h>
#include <stdlib.h>

static void for_each_keyed_list(struct peer *peer, void (*apply)(struct keyed_list *list))
{
    struct keyed_list *lists[] = {&peer->receives,   &peer->receives_p2p,   &peer->sends,
                                  &peer->unexpected, &peer->unexpected_p2p, &peer->early_cts};
    for (size_t i = 0; i < LENGTH_OF(lists); i++)
        apply(lists[i]);
}

struct peer *peer_add(struct channel *channel, int rank)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer) {
        channel_fail(channel, NULL, fail_no_memory("a link"));
        return NULL;
    }
    const struct route *route = &channel->owner.routes[channel->owner.route_of_peer[rank]];
    *peer = (struct peer){.sent = FIRST_SEQUENCE,
                          .acked = FIRST_SEQUENCE,
                          .taken = FIRST_SEQUENCE,
                          .ack_sent = FIRST_SEQUENCE,
                          .slot_mask = route->slots - 1,
                          .slot_bytes =
                              (uint32_t)round_up(sizeof(struct header) + route->eager_limit, CACHE_LINE),
                          .eager_limit = route->eager_limit,
                          .rank = rank,
                          .maps = route->maps,
                          .next = channel->peers,
                          .p2p_sent = FIRST_P2P_TOTAL,
                          .p2p_returned = FIRST_P2P_TOTAL,
                          .p2p_matched = FIRST_P2P_TOTAL,
                          .p2p_reported = FIRST_P2P_TOTAL,
                          .max_write = route->max_write,
                          .vigil.outage_since = INFINITY,
                          .route = route};
    list_init(&peer->node);
    list_init(&peer->queue);
    list_init(&peer->offers);
    list_init(&peer->shipments);
    for_each_keyed_list(peer, keyed_init);
    channel->recovers |= route->recovers;
    peer_activate(channel, peer);
    return channel->peers = channel->peer_at[rank] = peer;
}

/* Over a transport that maps, the segment holds signals and the outbox, and the inbox is the peer's outbox.
 * Over one that writes, it holds the inbox and the outbox. */
static xylem_status make_slots(struct channel *channel, struct peer *peer)
{
    size_t before_outbox = peer->maps ? sizeof(struct signals) : ring_bytes(peer);
    TRY(segment_create(&peer->slots,
                       before_outbox + ring_bytes(peer) + (peer_is_probed(peer) ? CACHE_LINE : 0)));
    channel->stats->buffer_bytes += peer->slots.bytes;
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
    if (peer->route->multi_link)
        return pairing_begin(channel, peer);
    link_open(channel, peer, 0, 0);
    return XYLEM_OK;
}

struct peer *peer_open(struct channel *channel, int rank)
{
    struct peer *peer = channel_failed(channel) ? NULL : peer_add(channel, rank);
    xylem_status status = peer ? begin(channel, peer) : XYLEM_OK;
    if (status != XYLEM_OK)
        channel_fail(channel, NULL, status);
    return channel_failed(channel) ? NULL : peer;
}

static void stop_sending(struct channel *channel, struct peer *peer)
{
    channel->stats->peers -= peer->open;
    for (uint32_t i = 0; peer->open && i < peer->link_count; i++)
        channel->stats->links -= peer->links[i]->state == LINK_UP;
    peer_set_open(peer, false);
}

void peer_close(struct channel *channel, struct peer *peer)
{
    stop_sending(channel, peer);
    peer_set_settling(channel, peer, false);
    channel->peers_leaving--;
    channel->peers_gone++;
    peer->gone = true;
    channel->last_pieces -= peer->last_pieces;
    for (uint32_t i = 0; i < peer->link_count; i++)
        channel->stats->links_down -= peer->links[i]->counts_down;
    outbox_discard(channel, peer);
    if (!keyed_empty(&peer->receives) || !keyed_empty(&peer->sends)) {
        peer_fail_gone(channel, peer);
    } else if (!keyed_empty(&peer->receives_p2p) && !channel->deserter) {
        channel->deserter = peer;
        channel->passes_of_grace = 2; /* the first may be the one that is under way */
        channel->has_wreckage = true;
    }
}

void peer_check_leaving(struct channel *channel, struct peer *peer)
{
    if (peer->gone || peer->taken != peer->last || peer->flying)
        return;
    peer_close(channel, peer);
    if (!peer->maps)
        peer_send_note(channel, peer, (struct link_note){.kind = NOTE_HEARD});
}

void channel_say_goodbye(struct channel *channel)
{
    channel->said_goodbye = true;
    for (struct peer *peer = channel->peers; peer; peer = peer->next) {
        if (!peer->gone)
            peer_send_note(channel, peer, (struct link_note){.kind = NOTE_GOODBYE});
        /* What lies in mapped memory outlasts its sender. */
        peer->heard |= peer->maps || !peer->was_connected;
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

static bool holds_up_output(const struct peer *peer)
{
    for (uint32_t i = 0; i < peer->link_count; i++)
        if (peer->links[i]->batch_count || peer->links[i]->probing)
            return true;
    return peer->settling || peer->flying || !list_empty(&peer->queue) || (peer->leaving && !peer->gone);
}

int channel_peer_that_delays_leaving(const struct channel *channel,
                                     bool (*is_spared)(void *context, int rank), void *context)
{
    int unheard = -1;
    for (const struct peer *peer = channel->peers; peer; peer = peer->next) {
        bool is_unheard = channel->said_goodbye && !peer->heard && !peer->leaving;
        if (holds_up_output(peer) && !is_spared(context, peer->rank))
            return peer->rank;
        if (is_unheard && !is_spared(context, peer->rank))
            unheard = peer->rank;
    }
    return unheard;
}

void peer_destroy(struct peer *peer)
{
    for_each_keyed_list(peer, keyed_clear);
    region_unpin_all(&peer->slots_region);
    segment_destroy(&peer->slots);
    for (uint32_t i = 0; i < peer->link_count; i++)
        free(peer->links[i]);
    free(peer->links);
    free(peer->pairing);
    free(peer->shared_segments);
    free(peer);
}
