/* Takes messages from a peer's slots in order, whatever order they landed in, and checks each before use. */
#include "channel/inbox.h"

#include "channel/link.h"
#include "channel/outbox.h"
#include "channel/pairing.h"
#include "channel/receive.h"
#include "channel/send.h"
#include "channel/shipments.h"

#include <string.h>

static bool may_take_more(const struct channel *channel, const struct peer *peer)
{
    if (peer->unexpected_bytes < UNEXPECTED_BUDGET)
        return true;
    /* Whatever this rank waits for could lie behind them. */
    const struct channel_demand *demand = channel->owner.demand;
    if (demand->p2p_awaited && (demand->p2p_from_any || !keyed_empty(&peer->receives_p2p)))
        return true;
    return peer->leaving || !keyed_empty(&peer->receives) || !keyed_empty(&peer->sends) ||
           !list_empty(&peer->offers) || !list_empty(&peer->queue) || peer_awaits_ack(peer) ||
           peer->last_pieces;
}

static enum arrival next_arrival(const struct peer *peer)
{
    if (!peer->maps)
        return peer->arrived[peer->taken & peer->slot_mask];
    const _Atomic uint32_t *stamp = (const void *)(peer->inbox + slot_offset(peer, peer->taken));
    return atomic_load_explicit(stamp, memory_order_acquire) == peer->taken + 1 ? ARRIVED_MESSAGE
                                                                                : ARRIVED_NOTHING;
}

bool inbox_is_empty(const struct peer *peer)
{
    return !peer->inbox || next_arrival(peer) == ARRIVED_NOTHING;
}

bool inbox_has_message(const struct channel *channel, const struct peer *peer)
{
    return !inbox_is_empty(peer) && may_take_more(channel, peer);
}

static bool is_well_formed(const struct peer *peer, uint32_t sequence, const struct header *header)
{
    if (header->stamp != sequence + 1 || (uint16_t)(header->ack - peer->acked) > peer->sent - peer->acked)
        return false;
    if (header->kind == MESSAGE_EAGER || header->kind == MESSAGE_P2P)
        return header->bytes <= peer->eager_limit;
    bool large = header->bytes > peer->eager_limit && header->bytes <= MAX_TRANSFER_BYTES;
    switch (header->kind) {
    case MESSAGE_MATCHED:
        return header->count - peer->p2p_returned <= peer->p2p_sent - peer->p2p_returned;
    case MESSAGE_PACED:
        return header->bytes <= peer->eager_limit;
    case MESSAGE_BUNDLED:
        return !peer->maps;
    case MESSAGE_CTS:
        return !peer->maps && large;
    case MESSAGE_ADVERT:
        return !peer->maps && header->bytes <= MAX_TRANSFER_BYTES;
    case MESSAGE_OFFER:
        return peer->maps && large;
    default:
        return header->kind == MESSAGE_RELEASE || header->kind == MESSAGE_ACK || header->kind == MESSAGE_FULL;
    }
}

__attribute__((noinline)) static void take_bundle(struct channel *channel, struct peer *peer,
                                                  const uint8_t *slot)
{
    struct header header;
    size_t offset = 0;
    for (bool more = true; more && !channel_failed(channel); offset += bundled_bytes(&header)) {
        if (offset <= peer->eager_limit)
            memcpy(&header, slot + offset, sizeof header);
        more = header.kind == MESSAGE_BUNDLED;
        if (offset + header.bytes > peer->eager_limit || (!more && header.kind != MESSAGE_EAGER)) {
            channel_fail_protocol(channel, peer, "sent a malformed message");
            return;
        }
        header.kind = MESSAGE_EAGER;
        receive_take_message(channel, peer, &header, slot + offset + sizeof header);
    }
}

static void take_message(struct channel *channel, struct peer *peer, uint32_t sequence)
{
    const uint8_t *slot = peer->inbox + slot_offset(peer, sequence);
    struct header header;
    memcpy(&header, slot, sizeof header);
    if (!is_well_formed(peer, sequence, &header)) {
        channel_fail_protocol(channel, peer, "sent a malformed message");
        return;
    }
    uint32_t acked = peer->acked;
    peer->acked += (uint16_t)(header.ack - acked);
    for (; !list_empty(&peer->shipments) && acked != peer->acked; acked++)
        flight_land(channel, flight_at(peer, acked));
    switch (header.kind) {
    case MESSAGE_RELEASE:
        send_take_release(channel, peer, &header);
        break;
    case MESSAGE_MATCHED:
        peer->p2p_returned = header.count;
        break;
    case MESSAGE_FULL:
        peer_set_full(peer, header.count != 0);
        break;
    case MESSAGE_ACK:
        break;
    case MESSAGE_BUNDLED:
        if (!channel->closing)
            take_bundle(channel, peer, slot);
        break;
    case MESSAGE_CTS:
    case MESSAGE_ADVERT:
        if (!channel->closing)
            send_take_cts(channel, peer, &header, slot + sizeof header);
        break;
    default:
        if (!channel->closing)
            receive_take_message(channel, peer, &header, slot + sizeof header);
    }
}

/* With several links, a message can land before data that has earlier numbers. It need not wait for that
 * data, but it must wait for earlier messages. Its header says how many pieces lie between it and the message
 * before, so it is next if those fill the whole gap, or if the message before them has been taken. */
static bool take_overtaking_messages(struct channel *channel, struct peer *peer)
{
    bool took = false;
    peer->may_overtake = false;
    for (uint32_t ahead = 1; ahead <= peer->slot_mask && !channel_failed(channel); ahead++) {
        uint32_t sequence = peer->taken + ahead;
        if (peer->arrived[sequence & peer->slot_mask] != ARRIVED_MESSAGE)
            continue;
        uint8_t pieces = peer->inbox[slot_offset(peer, sequence) + offsetof(struct header, pieces_before)];
        bool is_next =
            pieces >= ahead || peer->arrived[(sequence - pieces - 1) & peer->slot_mask] >= ARRIVED_SPENT;
        if (!is_next || pieces == NEVER_OVERTAKES || !may_take_more(channel, peer))
            break;
        take_message(channel, peer, sequence);
        peer->arrived[sequence & peer->slot_mask] = ARRIVED_SPENT;
        took = true;
    }
    return took;
}

static void owe_ack(struct channel *channel, struct peer *peer)
{
    peer->last_pieces--;
    channel->last_pieces -= !peer->gone;
    peer->owes_ack = true;
    peer_mark_unflushed(channel, peer);
}

bool inbox_drain(struct channel *channel, struct peer *peer)
{
    uint32_t first = peer->taken;
    while (inbox_has_message(channel, peer) && !channel_failed(channel) &&
           peer->taken - first <= peer->slot_mask) {
        uint8_t *arrived = &peer->arrived[peer->taken & peer->slot_mask];
        if (*arrived < ARRIVED_SPENT)
            take_message(channel, peer, peer->taken);
        else if (*arrived == ARRIVED_LAST_PIECE)
            owe_ack(channel, peer);
        *arrived = ARRIVED_NOTHING;
        peer->taken++;
    }
    bool overtook = peer->may_overtake && take_overtaking_messages(channel, peer);
    if (peer->taken == first && !overtook)
        return false;
    if (first == FIRST_SEQUENCE && !peer->pairing && peer->link_count)
        link_has_delivered(channel, peer->links[0]);
    outbox_pump(channel, peer);
    return true;
}

static bool bears(const struct header *header, const struct label *label)
{
    return header->kind == MESSAGE_EAGER && header->tag == label->tag && header->bytes == label->bytes &&
           header->count == label->signature.count && header->shape == label->signature.shape;
}

/* Whether the next message, taken by itself, would have to do more than use up its slot. */
static bool has_business(const struct peer *peer)
{
    return peer->arrived[peer->taken & peer->slot_mask] != ARRIVED_MESSAGE || peer->taken == FIRST_SEQUENCE ||
           !list_empty(&peer->shipments);
}

enum sight channel_peek(struct channel *channel, int rank, const struct label *label, const uint8_t **payload)
{
    struct peer *peer = channel->peer_at[rank];
    if (!peer || !peer->open || label->bytes > peer->eager_limit)
        return SIGHT_OTHER;
    if (!keyed_empty(&peer->unexpected)) {
        const struct parcel *kept = list_first(&peer->unexpected.entries, struct parcel);
        *payload = kept->payload;
        return bears(&kept->header, label) ? SIGHT_EXPECTED : SIGHT_OTHER;
    }
    if (next_arrival(peer) == ARRIVED_NOTHING)
        return SIGHT_NOTHING;
    const uint8_t *slot = peer->inbox + slot_offset(peer, peer->taken);
    struct header header;
    memcpy(&header, slot, sizeof header);
    if ((!peer->maps && (has_business(peer) || header.stamp != peer->taken + 1)) || !bears(&header, label) ||
        (uint16_t)(header.ack - peer->acked) > peer->sent - peer->acked)
        return SIGHT_OTHER;
    peer->acked += (uint16_t)(header.ack - peer->acked);
    *payload = slot + sizeof header;
    return SIGHT_EXPECTED;
}

void channel_pass(struct channel *channel, int rank)
{
    struct peer *peer = channel->peer_at[rank];
    if (!keyed_empty(&peer->unexpected)) {
        receive_drop_unexpected(channel, peer);
        return;
    }
    peer->arrived[peer->taken & peer->slot_mask] = ARRIVED_NOTHING;
    if (++peer->taken - peer->ack_sent > peer->slot_mask / 2)
        outbox_pump(channel, peer);
}

void inbox_notified(struct channel *channel, const struct endpoint *endpoint, uint32_t notification)
{
    bool is_data = notification & NOTIFY_DATA;
    uint32_t rank = (notification & ~NOTIFY_PROBE) >> NOTIFY_INDEX_SHIFT;
    struct peer *peer = NULL;
    enum arrival arrival = ARRIVED_MESSAGE;
    if (is_data)
        peer = receive_take_piece(channel, notification, &arrival);
    else if (rank < (uint32_t)channel->owner.peer_count)
        peer = channel->peer_at[rank];

    if (peer && !is_data && notification & NOTIFY_PROBE) {
        pairing_take_probe(channel, peer, endpoint, notification & (MAX_LINKS - 1));
        return;
    }
    uint32_t ahead = peer ? (notification - peer->taken) & NOTIFY_SEQUENCE_MASK : 0;
    if (!peer || peer->route != endpoint->route || ahead > peer->slot_mask ||
        peer->arrived[notification & peer->slot_mask]) {
        channel_fail_protocol(channel, peer, "sent a notification that was never issued");
        return;
    }
    peer->arrived[notification & peer->slot_mask] = (uint8_t)arrival;
    if (arrival == ARRIVED_LAST_PIECE) {
        peer->last_pieces++;
        channel->last_pieces += !peer->gone;
    }
    peer->may_overtake |= !is_data && peer->pairing;
    peer_heed(channel, peer);
}
