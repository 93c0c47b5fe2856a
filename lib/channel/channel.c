/* The top of the channel: creates and destroys it, and polls and arms all its peers. */
#include "channel/channel.h"

#include "channel/breakdown.h"
#include "channel/connect.h"
#include "channel/flush.h"
#include "channel/inbox.h"
#include "channel/link.h"
#include "channel/outbox.h"
#include "channel/pairing.h"
#include "util/clock.h"

#include <stdlib.h>

enum {
    EVENT_BATCH = 32,
    PASSES_BETWEEN_RESTS = 64, /* so that a peer in steady use is seldom moved */
    GLANCES = 4                /* the resting peers that a pass looks at */
};

/* Staged offers end at once, so this is what bounds a sender that runs ahead. */
static const size_t staged_budget = 2 * MIB;

xylem_status channel_create(const struct channel_owner *owner, struct channel **out)
{
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel || !(channel->peer_at = calloc((size_t)owner->peer_count, sizeof(struct peer *)))) {
        free(channel);
        return fail_no_memory("a channel");
    }
    channel->owner = *owner;
    channel->failure = owner->failure;
    channel->stats = owner->stats;
    channel->pool.buffer_bytes = &owner->stats->buffer_bytes;
    list_init(&channel->active);
    list_init(&channel->resting);
    list_init(&channel->ended);
    keyed_init(&channel->unseen_p2p);
    keyed_init(&channel->next_p2p);
    *out = channel;
    return XYLEM_OK;
}

void channel_destroy(struct channel *channel)
{
    if (!channel)
        return;
    for (struct peer *peer = channel->peers; peer; peer = peer->next)
        if (peer->maps && peer->slots.base)
            atomic_store(&own_signals(peer)->withdrawn, 1);
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < channel->open_endpoint_count; i++)
        channel->open_endpoints[i]->transport->close_endpoint(channel->open_endpoints[i]->handle);

    for (struct peer *peer; (peer = channel->peers); peer_destroy(peer))
        channel->peers = peer->next;
    keyed_clear(&channel->next_p2p);
    pool_destroy(&channel->pool);
    for (size_t i = 0; i < channel->open_endpoint_count; i++)
        device_detach(channel->open_endpoints[i]->device, false);
    channel->stats->peers = channel->stats->links = channel->stats->links_down = 0;
    channel->stats->buffer_bytes = 0;
    free(channel->grants);
    free(channel->peer_at);
    free(channel);
}

static void take_event(struct channel *channel, struct endpoint *endpoint, const xylem_event *event)
{
    switch (event->kind) {
    case XYLEM_EVENT_WRITTEN:
        outbox_written(channel, event->context);
        break;
    case XYLEM_EVENT_NOTIFIED:
        inbox_notified(channel, endpoint, event->notification);
        break;
    case XYLEM_EVENT_CONNECTED:
        link_connected(channel, event->context);
        break;
    case XYLEM_EVENT_FAILED:
        if (event->context)
            link_failed(channel, event->context);
        else
            endpoint_failed(channel, endpoint);
        break;
    case XYLEM_EVENT_CLOSED:
        link_closed(channel, event->context);
        break;
    }
}

static bool poll_endpoint(struct channel *channel, struct endpoint *endpoint)
{
    /* Polling a transport that maps is a system call, and its messages do not come that way. */
    if ((endpoint->maps && !channel->peers_settling && !endpoint->woken) || endpoint->failed)
        return false;
    endpoint->woken = false;
    xylem_event events[EVENT_BATCH];
    size_t count = endpoint->transport->poll(endpoint->handle, events, EVENT_BATCH);
    for (size_t i = 0; i < count && !channel_failed(channel); i++)
        take_event(channel, endpoint, &events[i]);
    return count > 0;
}

static bool poll_endpoints(struct channel *channel)
{
    bool moved = false;
    for (size_t i = 0; i < channel->open_endpoint_count; i++)
        moved |= poll_endpoint(channel, channel->open_endpoints[i]);
    return moved;
}

bool channel_listen(struct channel *channel)
{
    poll_endpoints(channel);
    return !channel->has_wreckage && !channel->has_chores && !channel_failed(channel);
}

/* A link also breaks when its peer leaves in good order, so first take what has landed on any of its links.
 */
static void clear_wreckage(struct channel *channel)
{
    for (unsigned i = 0; i < MAX_SLOTS && poll_endpoints(channel); i++)
        continue;
    endpoints_close_failed(channel);
    channel->has_wreckage = false;
    list_each(struct peer, peer, &channel->active)
        if (peer->severed && !peer->gone) {
            inbox_drain(channel, peer);
            peer_close(channel, peer);
        }
    channel->has_wreckage |= channel->passes_of_grace > 0;
    if (channel->passes_of_grace > 0)
        channel->passes_of_grace--;
    else if (channel->deserter)
        peer_fail_gone(channel, channel->deserter);
}

static bool may_rest(const struct channel *channel, const struct peer *peer)
{
    if (peer->settling || (peer->leaving && !peer->gone) || peer->may_overtake || peer->owes_ack ||
        !inbox_is_empty(peer))
        return false;
    /* The searches of these lists look only at active peers. */
    if (!list_empty(&peer->offers) || !keyed_empty(&peer->unexpected) || !keyed_empty(&peer->early_cts))
        return false;
    return !peer->maps || (keyed_empty(&peer->receives) && list_empty(&peer->queue) &&
                           (keyed_empty(&peer->receives_p2p) || !channel->owner.demand->p2p_awaited));
}

static void let_peers_rest(struct channel *channel)
{
    list_each_safe(struct peer, peer, &channel->active)
        if (may_rest(channel, peer)) {
            peer->active = false;
            list_remove(&peer->node);
            list_init(&peer->node);
            if (peer->maps)
                list_append(&channel->resting, &peer->node);
        }
}

/* An owner that never waits for long would not get round to what it does before it sleeps. */
__attribute__((noinline)) static void keep_house(struct channel *channel)
{
    let_peers_rest(channel);
    if (channel->has_chores)
        channel_watch_links(channel, clock_awake());
    if (channel->acks_due > 0 && clock_awake() >= channel->acks_due)
        flush_owed_acks(channel);
}

/* Looks at the peers that have rested longest unseen, and activates those that have sent something. */
static void glance_at_resting(struct channel *channel, size_t most)
{
    const struct list *last = channel->resting.previous;
    for (bool more = !list_empty(&channel->resting); more;) {
        struct peer *peer = list_first(&channel->resting, struct peer);
        more = &peer->node != last && --most > 0;
        list_remove(&peer->node);
        list_append(&channel->resting, &peer->node);
        if (!inbox_is_empty(peer))
            peer_activate(channel, peer);
    }
}

void channel_heed(struct channel *channel, int rank)
{
    if (channel->peer_at[rank])
        peer_heed(channel, channel->peer_at[rank]);
}

void channel_heed_all(struct channel *channel)
{
    glance_at_resting(channel, SIZE_MAX);
}

bool channel_progress(struct channel *channel)
{
    const struct channel_demand *demand = channel->owner.demand;
    bool moved = poll_endpoints(channel);
    if (!list_empty(&channel->resting))
        glance_at_resting(channel, demand->p2p_from_any && demand->p2p_awaited ? SIZE_MAX : GLANCES);
    list_each(struct peer, peer, &channel->active) {
        moved |= inbox_drain(channel, peer);
        if (peer->leaving)
            peer_check_leaving(channel, peer);
        else if (peer->settling && peer->pairing)
            pairing_advance(channel, peer);
    }
    if (++channel->passes % PASSES_BETWEEN_RESTS == 0)
        keep_house(channel);
    if (!channel->has_wreckage)
        return moved;
    clear_wreckage(channel);
    return true;
}

void channel_peer_gone(struct channel *channel, int rank)
{
    struct peer *peer = channel->peer_at[rank] ? channel->peer_at[rank] : peer_add(channel, rank);
    if (!peer || peer->gone)
        return;
    peer_mark_vanishing(channel, peer);
    for (unsigned i = 0; i < MAX_SLOTS && !peer->gone && channel_progress(channel); i++)
        continue;
    if (!peer->gone)
        peer_close(channel, peer);
}

static bool within_budget(const struct peer *peer, size_t bytes)
{
    return peer->p2p_sent - peer->p2p_returned + p2p_weight(bytes) <= p2p_budget(peer);
}

bool channel_is_connected(const struct channel *channel, int rank)
{
    return channel->peer_at[rank] && channel->peer_at[rank]->primary;
}

bool channel_has_heard_from(const struct channel *channel, int rank)
{
    return channel->peer_at[rank] && channel->peer_at[rank]->taken != FIRST_SEQUENCE;
}

bool channel_has_had_goodbye(const struct channel *channel, int rank)
{
    return channel->peer_at[rank] && channel->peer_at[rank]->said_goodbye;
}

struct rail_sets channel_rails_to(const struct channel *channel, int rank)
{
    const struct peer *peer = channel->peer_at[rank];
    struct rail_sets rails = {0};
    for (uint32_t i = 0; peer && i < peer->link_count; i++) {
        const struct link *link = peer->links[i];
        rails.tried |= UINT32_C(1) << link->own_rail;
        rails.working |= (uint32_t)(link->state == LINK_UP) << link->own_rail;
    }
    return rails;
}

struct position channel_position(const struct channel *channel, int rank)
{
    const struct peer *peer = channel->peer_at[rank];
    return peer ? (struct position){peer->sent, peer->taken}
                : (struct position){FIRST_SEQUENCE, FIRST_SEQUENCE};
}

void channel_connect(struct channel *channel, int rank)
{
    peer_for(channel, rank);
}

void channel_make_room_for_p2p(struct channel *channel, int rank, size_t bytes)
{
    const struct peer *peer = peer_for(channel, rank);
    if (peer && bytes <= peer->eager_limit && !within_budget(peer, bytes))
        channel_progress(channel);
}

bool channel_has_room_for_p2p(const struct channel *channel, int rank, size_t bytes)
{
    const struct peer *peer = channel->peer_at[rank];
    return peer && bytes <= peer->eager_limit && within_budget(peer, bytes);
}

bool channel_has_output(const struct channel *channel)
{
    return channel->output || channel->peers_settling || channel->peers_leaving;
}

bool channel_has_unsent(const struct channel *channel, int rank)
{
    const struct peer *peer = channel->peer_at[rank];
    for (uint32_t i = 0; i < peer->link_count; i++)
        if (peer->links[i]->state == LINK_UP && peer->links[i]->batch_count)
            return true;
    return peer->flying || !list_empty(&peer->queue);
}

bool channel_has_work(const struct channel *channel)
{
    return channel_has_output(channel) || channel->has_chores || channel->has_wreckage ||
           channel->last_pieces || channel->acks_due > 0;
}

bool channel_is_backlogged(const struct channel *channel)
{
    return channel->staged_bytes >= staged_budget;
}

int channel_backlogged_peer(const struct channel *channel)
{
    const struct peer *slowest = NULL;
    size_t most = 0;
    list_each(struct peer, peer, &channel->active) {
        size_t held = 0;
        list_each(struct parcel, offer, &peer->offers)
            held += offer->header.bytes;
        if (held > most) {
            most = held;
            slowest = peer;
        }
    }
    return slowest ? slowest->rank : -1;
}

static void signal_nap(struct channel *channel, uint64_t nap)
{
    const struct list *lists[] = {&channel->active, &channel->resting};
    for (size_t i = 0; i < LENGTH_OF(lists); i++)
        list_each(struct peer, peer, lists[i])
            if (peer->maps && peer->slots.base)
                atomic_store_explicit(&own_signals(peer)->nap, nap, memory_order_relaxed);
    channel->armed = nap != 0;
}

bool channel_arm(struct channel *channel, struct nap *nap)
{
    if (channel->acks_due > 0)
        flush_owed_acks(channel);
    *nap = (struct nap){.brief = channel->unflushed != NULL};
    if (channel->has_wreckage || channel_failed(channel))
        return false;
    channel->naps += 2;
    signal_nap(channel, channel->naps | 1);
    atomic_thread_fence(memory_order_seq_cst);
    channel_heed_all(channel);
    list_each(struct peer, peer, &channel->active) {
        if (inbox_has_message(channel, peer))
            return false;
        nap->brief |= peer->settling && peer->pairing; /* it has a deadline */
    }

    for (size_t i = 0; i < channel->open_endpoint_count; i++) {
        struct endpoint *endpoint = channel->open_endpoints[i];
        if (endpoint->failed)
            continue;
        int descriptor = -1;
        endpoint->woken = true;
        if (!endpoint->transport->arm(endpoint->handle, &descriptor))
            return false;
        nap->brief |= descriptor < 0;
        nap->descriptors[nap->count++] = (struct pollfd){.fd = descriptor, .events = POLLIN};
    }
    return true;
}

void channel_disarm(struct channel *channel)
{
    if (channel->armed)
        signal_nap(channel, 0);
}

void channel_stop_matching(struct channel *channel)
{
    if (!channel->closing)
        channel->next_look = 0; /* so that trials end at once */
    channel->closing = true;
}
