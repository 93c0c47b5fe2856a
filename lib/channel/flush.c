/* Hands batched writes to the transport, and wakes the peers on this host that sleep. */
#include "channel/flush.h"

#include "channel/outbox.h"
#include "util/clock.h"

#include <string.h>

/* The data that is due may itself be waiting for the acknowledgement. */
static const double longest_ack_delay_seconds = 1e-3;

static void post_batch(struct channel *channel, struct link *link)
{
    size_t accepted = link->endpoint->transport->write(link->handle, link->batch, link->batch_count);
    link->batch_count -= (uint32_t)accepted;
    channel->output -= accepted;
    if (link->batch_count) {
        memmove(link->batch, link->batch + accepted, link->batch_count * sizeof *link->batch);
        peer_mark_unflushed(channel, link->peer);
    }
}

static void wake_if_asleep(struct peer *peer)
{
    /* Pairs with the fence in channel_arm: either the sleeper sees the stamp, or this sees its nap. */
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t nap = atomic_load_explicit(&peer->their_signals->nap, memory_order_relaxed);
    if (nap && nap != peer->nap_rung) {
        peer->nap_rung = nap;
        peer->primary->endpoint->transport->wake(peer->primary->handle);
    }
}

static void send_ack(struct channel *channel, struct peer *peer)
{
    peer->owes_ack = false;
    outbox_answer(channel, peer, (struct header){.kind = MESSAGE_ACK});
}

/* An acknowledgement that is owed has waited until now for a message to travel with. While more data is due
 * from the peer it waits on, since one will then serve for all. */
static void post_batches(struct channel *channel, struct peer *peer)
{
    if (peer->owes_ack && (peer->grant_count == 0 || channel->closing))
        send_ack(channel, peer);
    else if (peer->owes_ack && channel->acks_due == 0)
        channel->acks_due = clock_awake() + longest_ack_delay_seconds;
    channel->has_chores |= peer->vigil.is_awaited;
    peer->unflushed = false;
    peer->bundle_end = NULL;
    for (uint32_t i = 0; i < peer->link_count && !channel_failed(channel); i++)
        if (peer->links[i]->batch_count)
            post_batch(channel, peer->links[i]);
}

__attribute__((noinline)) static void flush_peers(struct channel *channel)
{
    struct peer *next = channel->unflushed;
    channel->unflushed = NULL;
    for (struct peer *peer; (peer = next);) {
        next = peer->next_unflushed;
        if (peer->maps) {
            peer->unflushed = false;
            wake_if_asleep(peer);
        } else {
            post_batches(channel, peer);
        }
    }
}

void channel_flush(struct channel *channel)
{
    if (channel->unflushed)
        flush_peers(channel);
}

void flush_owed_acks(struct channel *channel)
{
    channel->acks_due = 0;
    list_each(struct peer, peer, &channel->active)
        if (peer->owes_ack)
            send_ack(channel, peer);
    channel_flush(channel);
}
