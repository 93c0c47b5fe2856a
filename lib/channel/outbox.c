/* Puts messages into a peer's slots, in order and under credit. */
#include "channel/outbox.h"

#include "channel/batch.h"
#include "channel/grants.h"
#include "channel/shipments.h"
#include "reduce/reduce.h"
#include "util/system.h"

#include <stdlib.h>
#include <string.h>

/* Beyond this much of a slot, the processor fetches a copy's lines ahead by itself. */
static const size_t most_reclaimed_bytes = 2 * KIB;

static bool has_credit(const struct peer *peer, uint32_t reserved)
{
    return peer->sent - peer->acked + reserved <= peer->slot_mask &&
           (peer->maps || !peer->flights[peer->sent & peer->slot_mask].flying);
}

static bool has_slot(const struct peer *peer, uint32_t reserved)
{
    return peer->open && has_credit(peer, reserved);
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

/* The peer still has the next slot in its cache. Taking it back now spares the next message that trip, if it
 * is like this one. */
static inline void reclaim_next_slot(const struct peer *peer, size_t bytes)
{
    const uint8_t *slot = peer->outbox + slot_offset(peer, peer->sent);
    for (size_t offset = 0; offset < smaller(bytes, most_reclaimed_bytes); offset += CACHE_LINE)
        cpu_prefetch_to_write(slot + offset);
}

static inline void put_mapped(struct channel *channel, struct peer *peer, struct header header,
                              const void *body, size_t bytes)
{
    uint8_t *slot = fill_slot(peer, &header, body, bytes);
    memcpy(slot + sizeof header.stamp, &header.kind, sizeof header - sizeof header.stamp);
    atomic_store_explicit((_Atomic uint32_t *)(void *)slot, header.stamp, memory_order_release);
    peer->sent++;
    reclaim_next_slot(peer, sizeof header + bytes);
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
    batch_message(channel, flight, peer->sent++);
}

static inline void put(struct channel *channel, struct peer *peer, struct header header, const void *body,
                       size_t bytes)
{
    if (peer->maps)
        put_mapped(channel, peer, header, body, bytes);
    else
        put_on_link(channel, batch_quickest_link(peer, sizeof header + bytes), header, body, bytes);
}

void outbox_test_link(struct channel *channel, struct link *link)
{
    if (has_slot(link->peer, ACK_SLOTS))
        put_on_link(channel, link, (struct header){.kind = MESSAGE_ACK}, NULL, 0);
}

/* A write costs far more than a small message does, so one that has not left yet takes more along. */
__attribute__((noinline)) static bool add_to_bundle(struct channel *channel, struct peer *peer,
                                                    struct header header, const void *body)
{
    uint8_t *slot = peer->outbox + slot_offset(peer, peer->sent - 1);
    size_t offset = (size_t)((uint8_t *)peer->bundle_end - slot) + bundled_bytes(peer->bundle_end);
    if (offset + header.bytes > peer->eager_limit)
        return false;
    peer->bundle_end->kind = MESSAGE_BUNDLED;
    header.stamp = peer->bundle_end->stamp;
    header.ack = peer->bundle_end->ack;
    memcpy(slot + offset, &header, sizeof header);
    if (header.bytes)
        copy_payload(slot + offset + sizeof header, body, header.bytes);
    struct flight *flight = flight_at(peer, peer->sent - 1);
    batch_take_back(channel, flight);
    flight->bytes = (uint32_t)(offset + sizeof header + header.bytes);
    batch_message(channel, flight, peer->sent - 1);
    peer->bundle_end = (struct header *)(void *)(slot + offset);
    return true;
}

static void put_eager(struct channel *channel, struct peer *peer, struct transfer *transfer)
{
    if (transfer->flags & TRANSFER_P2P) {
        put(channel, peer, header_for(MESSAGE_P2P, transfer), transfer->data, transfer->bytes);
    } else if (!peer->bundle_end ||
               !add_to_bundle(channel, peer, header_for(MESSAGE_EAGER, transfer), transfer->data)) {
        put(channel, peer, header_for(MESSAGE_EAGER, transfer), transfer->data, transfer->bytes);
        if (!peer->maps && !channel_failed(channel))
            peer->bundle_end = (struct header *)(void *)(peer->outbox + slot_offset(peer, peer->sent - 1));
    }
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
    batch_piece(channel, flight, peer->sent++);
}

static void put_answer(struct channel *channel, struct peer *peer, struct parcel *parcel)
{
    /* FULL messages pass each other in the queue, so each says what holds now. */
    if (parcel->header.kind == MESSAGE_FULL)
        parcel->header = (struct header){.kind = MESSAGE_FULL, .count = peer->said_full};
    put(channel, peer, parcel->header, NULL, 0);
    pool_return_parcel(&channel->pool, parcel);
}

/* Null if only data is queued, and all of that has to wait for its link. */
static struct parcel *next_to_go(const struct channel *channel, const struct peer *peer)
{
    uint64_t held_links = 0; /* on which later data must not pass; links that share a bit only wait longer */
    list_each(struct parcel, parcel, &peer->queue) {
        if (parcel->header.kind != MESSAGE_DATA)
            return parcel;
        const struct shipment *shipment = shipment_of(parcel);
        if (!shipment_can_go(shipment))
            continue;
        uint64_t link = UINT64_C(1) << shipment->link->number % 64;
        if (!(held_links & link) && !shipment_is_early(channel, shipment))
            return parcel;
        held_links |= link;
    }
    return NULL;
}

static bool put_next_queued(struct channel *channel, struct peer *peer)
{
    struct parcel *parcel = next_to_go(channel, peer);
    if (!parcel)
        return false;
    if (parcel->header.kind == MESSAGE_DATA) {
        struct shipment *shipment = shipment_of(parcel);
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
    while (!list_empty(&peer->queue) && has_slot(peer, ACK_SLOTS) && put_next_queued(channel, peer))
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

__attribute__((flatten)) bool channel_send_now(struct channel *channel, int rank, const struct label *label,
                                               const void *data)
{
    struct peer *peer = channel->peer_at[rank];
    if (!peer || label->bytes > peer->eager_limit || !peer->unhindered || !has_credit(peer, ACK_SLOTS))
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
    struct peer *peer = flight->link->peer;
    if (flight == &flight->link->probe) {
        batch_set_probing(channel, flight->link, false);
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
        batch_drop(channel, peer->links[i]);
    if (needed)
        peer_fail_gone(channel, peer);
}
