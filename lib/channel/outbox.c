/* Puts messages into a peer's slots, in order and under credit, and hands them to the transport. */
#include "channel/outbox.h"

#include "channel/grants.h"
#include "reduce/reduce.h"

#include <stdlib.h>
#include <string.h>

static bool has_credit(const struct peer *peer, uint32_t reserved)
{
    return peer->sent - peer->acked + reserved <= peer->slot_mask &&
           (peer->maps || !peer->flights[peer->sent & peer->slot_mask].bytes);
}

static bool has_slot(const struct peer *peer, uint32_t reserved)
{
    return peer->open && has_credit(peer, reserved);
}

static void mark_unflushed(struct channel *channel, struct peer *peer)
{
    if (peer->unflushed)
        return;
    peer->unflushed = true;
    peer->next_unflushed = channel->unflushed;
    channel->unflushed = peer;
}

static inline void add_to_batch(struct channel *channel, struct link *link, xylem_write write)
{
    if (link->batch_count == LENGTH_OF(link->batch)) {
        channel_fail_protocol(channel, link->peer, "acknowledged messages that had not left");
        return;
    }
    link->batch[link->batch_count++] = write;
    channel->output++;
    channel->stats->writes++;
    channel->stats->inline_writes += !write.region;
    mark_unflushed(channel, link->peer);
}

/* Takes the next sequence number. A write with a region is a flight, and holds its slot until it ends. */
static void add_write(struct channel *channel, struct link *link, xylem_write write,
                      struct transfer *piece_of)
{
    struct peer *peer = link->peer;
    write.notification |= peer->sent & NOTIFY_SEQUENCE_MASK;
    if (write.region) {
        struct flight *flight = write.context = &peer->flights[peer->sent & peer->slot_mask];
        *flight = (struct flight){link, piece_of, (uint32_t)write.bytes};
        link->flying_bytes += piece_of ? write.bytes : 0;
        peer->flying++;
        channel->output++;
    }
    peer->pieces_since_message = piece_of ? (uint8_t)smaller(peer->pieces_since_message + 1U, MAX_SLOTS) : 0;
    peer->sent++;
    add_to_batch(channel, link, write);
}

/* A transport may move a write only while it is polled, and the peer cannot use the link without this one. */
static void set_probing(struct channel *channel, struct link *link, bool probing)
{
    channel->output += (size_t)probing - link->probing;
    link->probing = probing;
}

/* A probe takes no sequence number and may never arrive. */
void outbox_send_probe(struct channel *channel, struct link *link)
{
    size_t offset = probe_offset(link->peer);
    link->probe.link = link;
    set_probing(channel, link, true);
    add_to_batch(channel, link,
                 (xylem_write){.source = link->peer->slots.base + offset + 1,
                               .region = link->outbox.handle,
                               .bytes = 1,
                               .target = {link->their_inbox.address + offset, link->their_inbox.key},
                               .notification = NOTIFY_PROBE |
                                               (uint32_t)channel->owner.self << NOTIFY_INDEX_SHIFT |
                                               link->number,
                               .context = &link->probe});
}

static double seconds_to_deliver(const struct link *link, size_t bytes)
{
    return (double)(link->flying_bytes + bytes) / link->bandwidth;
}

/* A message takes the link with the least data ahead of it. A CTS that waited behind one link's data would
 * leave the other links idle. */
static struct link *quickest_link(const struct peer *peer, size_t bytes)
{
    struct link *best = peer->primary;
    for (uint32_t i = 0; i < peer->link_count && best->flying_bytes; i++) {
        struct link *link = peer->links[i];
        if (link != best && link->usable && seconds_to_deliver(link, bytes) < seconds_to_deliver(best, bytes))
            best = link;
    }
    return best;
}

static inline void put(struct channel *channel, struct peer *peer, struct header header, const void *body,
                       size_t bytes)
{
    size_t offset = slot_offset(peer, peer->sent);
    uint8_t *slot = peer->outbox + offset;
    header.stamp = peer->sent + 1;
    header.ack = (uint16_t)peer->taken;
    peer->ack_sent = peer->taken;
    if (bytes)
        copy_payload(slot + sizeof header, body, bytes);

    if (peer->maps) {
        memcpy(slot + sizeof header.stamp, &header.kind, sizeof header - sizeof header.stamp);
        atomic_store_explicit((_Atomic uint32_t *)(void *)slot, header.stamp, memory_order_release);
        peer->sent++;
        mark_unflushed(channel, peer);
        return;
    }
    header.pieces_before = peer->pieces_since_message;
    memcpy(slot, &header, sizeof header);
    bytes += sizeof header;
    struct link *link = quickest_link(peer, bytes);
    add_write(channel, link,
              (xylem_write){.source = slot,
                            .region = bytes <= link->max_inline ? NULL : link->outbox.handle,
                            .bytes = bytes,
                            .target = {link->their_inbox.address + offset, link->their_inbox.key},
                            .notification = (uint32_t)channel->owner.self << NOTIFY_INDEX_SHIFT},
              NULL);
}

static void put_eager(struct channel *channel, struct peer *peer, struct transfer *transfer)
{
    put(channel, peer, header_for(transfer->flags & TRANSFER_P2P ? MESSAGE_P2P : MESSAGE_EAGER, transfer),
        transfer->data, transfer->bytes);
    channel->stats->bytes_copied += transfer->bytes;
    transfer_end(channel, transfer);
}

static void put_paced(struct channel *channel, struct peer *peer, struct parcel *parcel)
{
    list_append(&peer->offers, &parcel->node);
    put(channel, peer, parcel->header, parcel->transfer->data, parcel->header.bytes);
    channel->stats->bytes_copied += parcel->header.bytes;
}

static xylem_status share_once(struct peer *peer, const struct segment *segment)
{
    for (size_t i = 0; i < peer->shared_count; i++)
        if (peer->shared_segments[i] == segment->id)
            return XYLEM_OK;
    uint64_t *ids = reallocarray(peer->shared_segments, peer->shared_count + 1, sizeof *ids);
    if (!ids)
        return fail_no_memory("a shared segment");
    peer->shared_segments = ids;
    ids[peer->shared_count++] = segment->id;
    return peer->primary->endpoint->transport->share(peer->primary->handle, segment->id, segment->memfd);
}

static void put_offer(struct channel *channel, struct peer *peer, struct parcel *parcel)
{
    list_append(&peer->offers, &parcel->node);
    xylem_status status = share_once(peer, parcel->segment);
    if (status != XYLEM_OK) {
        channel_fail(channel, peer, status);
        return;
    }
    put(channel, peer, parcel->header, &parcel->place, sizeof parcel->place);
    if (parcel->block && !(parcel->transfer->flags & TRANSFER_PACED)) {
        channel->staged_bytes += parcel->header.bytes;
        transfer_end(channel, parcel->transfer);
        parcel->transfer = NULL;
    }
}

/* Posts the next piece of a granted transfer. The parcel's header counts the bytes that are left. */
static void put_piece(struct channel *channel, struct peer *peer, struct parcel *parcel)
{
    struct transfer *transfer = parcel->transfer;
    uint32_t offset = transfer->bytes - parcel->header.bytes;
    uint64_t bytes = smaller(parcel->header.bytes, peer->max_write);
    parcel->header.bytes -= (uint32_t)bytes;
    add_write(channel, parcel->link,
              (xylem_write){.source = (transfer->block ? transfer->block->data : transfer->data) + offset,
                            .region = parcel->source.handle,
                            .bytes = bytes,
                            .target = {parcel->place.address + offset, parcel->place.key},
                            .notification = (uint32_t)parcel->place.ticket & ~(uint32_t)NOTIFY_SEQUENCE_MASK},
              transfer);
}

static void put_first_queued(struct channel *channel, struct peer *peer)
{
    struct parcel *parcel = list_first(&peer->queue, struct parcel);
    if (parcel->header.kind == MESSAGE_DATA) {
        put_piece(channel, peer, parcel);
        if (parcel->header.bytes > 0)
            return;
    }
    list_remove(&parcel->node);
    channel->output--;
    switch (parcel->header.kind) {
    case MESSAGE_OFFER:
        put_offer(channel, peer, parcel);
        return;
    case MESSAGE_PACED:
        put_paced(channel, peer, parcel);
        return;
    case MESSAGE_FULL:
        /* These pass each other in the queue, so each says what holds now. */
        put(channel, peer, (struct header){.kind = MESSAGE_FULL, .count = peer->said_full}, NULL, 0);
        break;
    case MESSAGE_EAGER:
        put_eager(channel, peer, parcel->transfer);
        break;
    case MESSAGE_CTS:
        if (grant_open(channel, peer, parcel))
            put(channel, peer, parcel->header, &parcel->place, sizeof parcel->place);
        break;
    case MESSAGE_RELEASE:
    case MESSAGE_MATCHED:
        put(channel, peer, parcel->header, NULL, 0);
        break;
    default:
        break;
    }
    pool_return_parcel(&channel->pool, parcel);
}

void outbox_pump(struct channel *channel, struct peer *peer)
{
    while (!list_empty(&peer->queue) && has_slot(peer, ACK_SLOTS))
        put_first_queued(channel, peer);
    if (peer->taken - peer->ack_sent > peer->slot_mask / 2 && has_slot(peer, 0))
        put(channel, peer, (struct header){.kind = MESSAGE_ACK}, NULL, 0);
}

void outbox_submit(struct channel *channel, struct peer *peer, struct parcel *parcel)
{
    list_append(&peer->queue, &parcel->node);
    channel->output++;
    if (peer->gone)
        outbox_discard(channel, peer);
    else
        outbox_pump(channel, peer);
}

void outbox_answer(struct channel *channel, struct peer *peer, struct header header)
{
    if (list_empty(&peer->queue) && has_slot(peer, ACK_SLOTS)) {
        put(channel, peer, header, NULL, 0);
        return;
    }
    struct parcel *parcel = channel_take_parcel(channel, 0);
    if (parcel) {
        parcel->header = header;
        parcel->transfer = NULL;
        outbox_submit(channel, peer, parcel);
    }
}

void outbox_say_full(struct channel *channel, struct peer *peer, bool full)
{
    peer->said_full = full;
    struct parcel *parcel = peer->gone ? NULL : channel_take_parcel(channel, 0);
    if (!parcel)
        return;
    parcel->header.kind = MESSAGE_FULL;
    parcel->transfer = NULL;
    list_append(peer->queue.next, &parcel->node);
    channel->output++;
}

void outbox_send_eager(struct channel *channel, struct peer *peer, struct transfer *transfer)
{
    if (list_empty(&peer->queue) && peer->unhindered && has_credit(peer, ACK_SLOTS)) {
        put_eager(channel, peer, transfer);
        return;
    }
    struct parcel *parcel = channel_take_parcel(channel, 0);
    if (parcel) {
        bool paced = peer->is_full && !(transfer->flags & (TRANSFER_P2P | TRANSFER_EXPECTED));
        parcel->header = header_for(paced ? MESSAGE_PACED : MESSAGE_EAGER, transfer);
        parcel->block = NULL;
        parcel->transfer = transfer;
        outbox_submit(channel, peer, parcel);
    }
}

bool channel_send_now(struct channel *channel, int rank, const struct label *label, const void *data)
{
    struct peer *peer = channel->peer_at[rank];
    if (!peer || !peer->maps || label->bytes > peer->eager_limit || !peer->unhindered ||
        !has_credit(peer, ACK_SLOTS))
        return false;
    put(channel, peer,
        (struct header){.kind = MESSAGE_EAGER,
                        .bytes = label->bytes,
                        .shape = label->signature.shape,
                        .count = label->signature.count,
                        .tag = label->tag},
        data, label->bytes);
    channel->stats->bytes_sent += label->bytes;
    channel->stats->bytes_copied += label->bytes;
    return true;
}

void outbox_written(struct channel *channel, struct flight *flight)
{
    if (!flight->bytes) { /* it is a probe, or was discarded */
        if (flight == &flight->link->probe)
            set_probing(channel, flight->link, false);
        return;
    }
    struct peer *peer = flight->link->peer;
    struct transfer *transfer = flight->transfer;
    flight->link->flying_bytes -= transfer ? flight->bytes : 0;
    if (transfer && (transfer->remaining -= flight->bytes) == 0) {
        if (transfer->block)
            channel_return_block(channel, transfer->block);
        transfer_end(channel, transfer);
    }
    flight->bytes = 0;
    peer->flying--;
    channel->output--;
    outbox_pump(channel, peer);
}

void outbox_end_offer(struct channel *channel, struct parcel *offer)
{
    if (offer->transfer)
        transfer_end(channel, offer->transfer);
    else
        channel->staged_bytes -= offer->header.bytes;
    if (offer->block)
        channel_return_block(channel, offer->block);
    channel->last_staged = NULL;
    list_remove(&offer->node);
    pool_return_parcel(&channel->pool, offer);
}

void outbox_drop_batch(struct channel *channel, struct link *link)
{
    channel->output -= link->batch_count;
    link->batch_count = 0;
    set_probing(channel, link, false);
}

/* Once the probe has left, the peer may ask for data on the link, even before its own probe has come. */
void outbox_drop_probe(struct channel *channel, struct link *link)
{
    if (link->batch_count == 1 && link->batch[0].context == &link->probe)
        outbox_drop_batch(channel, link);
    set_probing(channel, link, false);
}

/* For a peer that is gone: drops the answers that it no longer needs, and fails if a transfer needed it. */
void outbox_discard(struct channel *channel, struct peer *peer)
{
    bool needed = false;
    list_each_safe(struct parcel, parcel, &peer->queue) {
        needed |= parcel->transfer != NULL;
        list_remove(&parcel->node);
        pool_return_parcel(&channel->pool, parcel);
        channel->output--;
    }
    list_each_safe(struct parcel, parcel, &peer->offers) {
        if (parcel->transfer)
            needed = true;
        else
            outbox_end_offer(channel, parcel);
    }
    for (size_t i = 0; i < MAX_SLOTS; i++) {
        needed |= peer->flights[i].bytes && peer->flights[i].transfer;
        peer->flights[i].bytes = 0;
    }
    channel->output -= peer->flying;
    peer->flying = 0;
    for (uint32_t i = 0; i < peer->link_count; i++)
        outbox_drop_batch(channel, peer->links[i]);
    if (needed)
        peer_fail_gone(channel, peer);
}

static void post_batch(struct channel *channel, struct link *link)
{
    size_t accepted = link->endpoint->transport->write(link->handle, link->batch, link->batch_count);
    link->batch_count -= (uint32_t)accepted;
    channel->output -= accepted;
    if (link->batch_count) {
        memmove(link->batch, link->batch + accepted, link->batch_count * sizeof *link->batch);
        mark_unflushed(channel, link->peer);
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

void channel_flush(struct channel *channel)
{
    struct peer *next = channel->unflushed;
    channel->unflushed = NULL;
    for (struct peer *peer; (peer = next);) {
        next = peer->next_unflushed;
        peer->unflushed = false;
        if (peer->maps)
            wake_if_asleep(peer);
        else
            for (uint32_t i = 0; i < peer->link_count && !channel_failed(channel); i++)
                if (peer->links[i]->batch_count)
                    post_batch(channel, peer->links[i]);
    }
}
