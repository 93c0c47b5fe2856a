/* Puts messages into a peer's slots, in order and under credit. */
#include "channel/outbox.h"

#include "channel/grants.h"
#include "channel/shipments.h"
#include "reduce/reduce.h"

#include <stdlib.h>
#include <string.h>

static bool has_credit(const struct peer *peer, uint32_t reserved)
{
    return peer->sent - peer->acked + reserved <= peer->slot_mask &&
           (peer->maps || !peer->flights[peer->sent & peer->slot_mask].flying);
}

static bool has_slot(const struct peer *peer, uint32_t reserved)
{
    return peer->open && has_credit(peer, reserved);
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
    peer_mark_unflushed(channel, link->peer);
}

/* A write with a region is flying, and holds its slot until it ends. */
static inline void launch(struct channel *channel, struct flight *flight, xylem_write write)
{
    if (write.region) {
        write.context = flight;
        flight->flying = true;
        flight->link->peer->flying++;
        channel->output++;
    }
    add_to_batch(channel, flight->link, write);
}

static inline void launch_message(struct channel *channel, struct flight *flight, uint32_t sequence)
{
    const struct link *link = flight->link;
    size_t offset = slot_offset(link->peer, sequence);
    launch(channel, flight,
           (xylem_write){.source = link->peer->outbox + offset,
                         .region = flight->bytes <= link->max_inline ? NULL : link->outbox.handle,
                         .bytes = flight->bytes,
                         .target = {link->their_inbox.address + offset, link->their_inbox.key},
                         .notification = (uint32_t)channel->owner.self << NOTIFY_INDEX_SHIFT |
                                         (sequence & NOTIFY_SEQUENCE_MASK)});
}

static void launch_piece(struct channel *channel, struct flight *flight, uint32_t sequence)
{
    struct shipment *shipment = flight->shipment;
    flight->link = shipment->link;
    flight->link->flying_bytes += flight->bytes;
    shipment->flying++;
    launch(
        channel, flight,
        (xylem_write){.source = shipment_data(shipment) + flight->offset,
                      .region = shipment->source.handle,
                      .bytes = flight->bytes,
                      .target = {shipment->place.address + flight->offset, shipment->place.key},
                      .notification = ((uint32_t)shipment->place.ticket & ~(uint32_t)NOTIFY_SEQUENCE_MASK) |
                                      (sequence & NOTIFY_SEQUENCE_MASK)});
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
static inline struct link *quickest_link(const struct peer *peer, size_t bytes)
{
    struct link *best = peer->primary;
    for (uint32_t i = 0; i < peer->link_count && best->flying_bytes; i++) {
        struct link *link = peer->links[i];
        if (link != best && link->state == LINK_UP &&
            seconds_to_deliver(link, bytes) < seconds_to_deliver(best, bytes))
            best = link;
    }
    return best;
}

/* Fills the next slot, but for its header. */
static inline uint8_t *fill_slot(struct peer *peer, struct header *header, const void *body, size_t bytes)
{
    uint8_t *slot = peer->outbox + slot_offset(peer, peer->sent);
    header->stamp = peer->sent + 1;
    header->ack = (uint16_t)peer->taken;
    peer->ack_sent = peer->taken;
    if (bytes)
        copy_payload(slot + sizeof *header, body, bytes);
    return slot;
}

static inline void put_mapped(struct channel *channel, struct peer *peer, struct header header,
                              const void *body, size_t bytes)
{
    uint8_t *slot = fill_slot(peer, &header, body, bytes);
    memcpy(slot + sizeof header.stamp, &header.kind, sizeof header - sizeof header.stamp);
    atomic_store_explicit((_Atomic uint32_t *)(void *)slot, header.stamp, memory_order_release);
    peer->sent++;
    peer_mark_unflushed(channel, peer);
}

static inline void put_on_link(struct channel *channel, struct link *link, struct header header,
                               const void *body, size_t bytes)
{
    struct peer *peer = link->peer;
    uint8_t *slot = fill_slot(peer, &header, body, bytes);
    header.pieces_before = peer->pieces_since_message;
    memcpy(slot, &header, sizeof header);
    peer->pieces_since_message = 0;
    peer->owes_ack = false;
    struct flight *flight = flight_at(peer, peer->sent);
    *flight = (struct flight){.link = link, .bytes = (uint32_t)(sizeof header + bytes)};
    launch_message(channel, flight, peer->sent++);
}

static inline void put(struct channel *channel, struct peer *peer, struct header header, const void *body,
                       size_t bytes)
{
    if (peer->maps)
        put_mapped(channel, peer, header, body, bytes);
    else
        put_on_link(channel, quickest_link(peer, sizeof header + bytes), header, body, bytes);
}

void outbox_test_link(struct channel *channel, struct link *link)
{
    if (has_slot(link->peer, ACK_SLOTS))
        put_on_link(channel, link, (struct header){.kind = MESSAGE_ACK}, NULL, 0);
}

void outbox_resend(struct channel *channel, struct peer *peer, uint32_t sequence)
{
    struct flight *flight = flight_at(peer, sequence);
    flight->lost = false;
    channel->stats->writes_resent++;
    if (flight->is_piece) {
        launch_piece(channel, flight, sequence);
    } else {
        flight->link = quickest_link(peer, flight->bytes);
        launch_message(channel, flight, sequence);
    }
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

static void put_piece(struct channel *channel, struct peer *peer, struct shipment *shipment)
{
    struct flight *flight = flight_at(peer, peer->sent);
    *flight =
        (struct flight){.shipment = shipment,
                        .offset = shipment->numbered,
                        .bytes = (uint32_t)smaller(shipment->bytes - shipment->numbered, peer->max_write),
                        .is_piece = true};
    shipment->numbered += flight->bytes;
    shipment->held++;
    peer->pieces_since_message = (uint8_t)smaller(peer->pieces_since_message + 1U, MAX_SLOTS);
    launch_piece(channel, flight, peer->sent++);
}

static void put_answer(struct channel *channel, struct peer *peer, struct parcel *parcel)
{
    /* FULL messages pass each other in the queue, so each says what holds now. */
    if (parcel->header.kind == MESSAGE_FULL)
        parcel->header = (struct header){.kind = MESSAGE_FULL, .count = peer->said_full};
    put(channel, peer, parcel->header, NULL, 0);
    pool_return_parcel(&channel->pool, parcel);
}

/* Returns false if it has to wait for a link. */
static bool put_first_queued(struct channel *channel, struct peer *peer)
{
    struct parcel *parcel = list_first(&peer->queue, struct parcel);
    if (parcel->header.kind == MESSAGE_DATA) {
        struct shipment *shipment = shipment_of(parcel);
        if (!shipment_can_go(shipment))
            return false;
        put_piece(channel, peer, shipment);
        if (shipment->numbered < shipment->bytes)
            return true;
    }
    list_remove(&parcel->node);
    channel->output--;
    if (!parcel->transfer) {
        put_answer(channel, peer, parcel);
        return true;
    }
    switch (parcel->header.kind) {
    case MESSAGE_DATA:
        return true;
    case MESSAGE_OFFER:
        put_offer(channel, peer, parcel);
        return true;
    case MESSAGE_PACED:
        put_paced(channel, peer, parcel);
        return true;
    case MESSAGE_EAGER:
        put_eager(channel, peer, parcel->transfer);
        break;
    case MESSAGE_CTS:
    case MESSAGE_ADVERT:
        if (parcel->transfer->flags & TRANSFER_FOLLOWS)
            peer->pieces_since_message = NEVER_OVERTAKES;
        if (grant_open(channel, peer, parcel))
            put(channel, peer, parcel->header, &parcel->place, sizeof parcel->place);
        break;
    default:
        break;
    }
    pool_return_parcel(&channel->pool, parcel);
    return true;
}

void outbox_pump(struct channel *channel, struct peer *peer)
{
    while (!list_empty(&peer->queue) && has_slot(peer, ACK_SLOTS) && put_first_queued(channel, peer))
        continue;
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
    put_mapped(channel, peer,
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
    struct peer *peer = flight->link->peer;
    if (flight == &flight->link->probe) {
        set_probing(channel, flight->link, false);
    } else if (flight->flying) { /* or else it was discarded */
        flight_end(channel, peer, flight, true);
        outbox_pump(channel, peer);
    }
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
        needed |= parcel->transfer && parcel->header.kind != MESSAGE_ADVERT;
        list_remove(&parcel->node);
        if (parcel->header.kind != MESSAGE_DATA)
            pool_return_parcel(&channel->pool, parcel);
        channel->output--;
    }
    list_each_safe(struct parcel, parcel, &peer->offers) {
        if (parcel->transfer)
            needed = true;
        else
            outbox_end_offer(channel, parcel);
    }
    needed |= shipments_discard(channel, peer);
    for (uint32_t i = 0; i < peer->link_count; i++)
        outbox_drop_batch(channel, peer->links[i]);
    if (needed)
        peer_fail_gone(channel, peer);
}
