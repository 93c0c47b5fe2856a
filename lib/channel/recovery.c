/* Sends again exactly what a dead link has lost, in the steps that recovery.h draws. */
#include "channel/recovery.h"

#include "channel/batch.h"
#include "channel/grants.h"
#include "channel/outbox.h"
#include "channel/shipments.h"

_Static_assert(MAX_SLOTS <= 64, "a receipt has a bit for each slot");

struct receipt receipt_for(const struct peer *peer)
{
    struct receipt receipt = {.taken = peer->taken,
                              .is_waiting = peer->vigil.is_waiting && peer->vigil.taken == peer->taken};
    for (uint32_t ahead = 0; ahead <= peer->slot_mask; ahead++)
        receipt.arrived |=
            (uint64_t)(peer->arrived[(peer->taken + ahead) & peer->slot_mask] != ARRIVED_NOTHING) << ahead;
    return receipt;
}

bool recovery_take_receipt(struct channel *channel, struct peer *peer, struct receipt receipt)
{
    if ((int32_t)(peer->sent - receipt.taken) < 0)
        return false;
    for (uint32_t sequence = peer->acked; sequence != peer->sent; sequence++) {
        int32_t ahead = (int32_t)(sequence - receipt.taken);
        if (ahead < 0 || (ahead < MAX_SLOTS && receipt.arrived >> ahead & 1))
            flight_land(channel, flight_at(peer, sequence));
    }
    peer->vigil.is_awaited = receipt.is_waiting;
    channel->has_chores = true;
    return true;
}

bool recovery_is_missing(const struct peer *peer, uint32_t sequence)
{
    const struct flight *flight = &peer->flights[sequence & peer->slot_mask];
    return flight->flying || ((int32_t)(sequence - peer->acked) >= 0 && !flight->landed);
}

uint32_t recovery_first_missing(const struct peer *peer)
{
    uint32_t sequence = peer->sent - peer->slot_mask - 1;
    while (sequence != peer->sent && !recovery_is_missing(peer, sequence))
        sequence++;
    return sequence;
}

void recovery_ground_flights(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    for (struct flight *flight = peer->flights; flight <= peer->flights + peer->slot_mask; flight++)
        if (flight->flying && flight->link == link)
            flight_end(channel, peer, flight, false);
}

void recovery_count_losses(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    for (uint32_t sequence = peer->acked; sequence != peer->sent; sequence++) {
        struct flight *flight = flight_at(peer, sequence);
        if (flight->link != link || flight->landed)
            continue;
        flight->lost = true;
        if (flight->is_piece && !flight->shipment)
            channel_fail(channel, peer,
                         fail(XYLEM_ERR_TRANSPORT, "its adapter has lost data that it had acknowledged: %s",
                              link->cause));
    }
    list_each(struct shipment, shipment, &peer->shipments)
        if (shipment->link == link) {
            shipment->link = NULL;
            shipment->is_placed = false;
        }
}

/* Each is still short of a piece, so its grant is open. */
static void move_stranded_shipments(struct channel *channel, struct peer *peer)
{
    list_each(struct shipment, shipment, &peer->shipments)
        if (!shipment->link) {
            shipment->link = peer->primary;
            peer_send_note(channel, peer,
                           (struct link_note){.kind = NOTE_MOVE,
                                              .link = shipment->link->number,
                                              .ticket = (uint32_t)shipment->place.ticket});
        }
}

void recovery_resend(struct channel *channel, struct peer *peer)
{
    if (!peer->primary || peer->gone || channel_failed(channel))
        return;
    move_stranded_shipments(channel, peer);
    for (uint32_t sequence = peer->acked; sequence != peer->sent; sequence++) {
        const struct flight *flight = flight_at(peer, sequence);
        if (flight->lost && (!flight->is_piece || shipment_can_go(flight->shipment)))
            batch_resend(channel, peer, sequence);
    }
    outbox_pump(channel, peer);
}

/* If the link has failed here meanwhile, the peer will hear of that and ask again. */
bool recovery_take_move(struct channel *channel, struct link *link, const struct link_note *note)
{
    struct grant *grant = grant_find(channel, note->ticket);
    if (!grant || grant->link->peer != link->peer || !link->steps.connected)
        return false;
    struct link_note answer = {.kind = NOTE_MOVED, .link = link->number, .ticket = note->ticket};
    if (!link_has_failed(link) && grant_move(channel, grant, link, &answer.memory))
        peer_send_note(channel, link->peer, answer);
    return true;
}

bool recovery_take_moved(struct channel *channel, struct link *link, const struct link_note *note)
{
    list_each(struct shipment, shipment, &link->peer->shipments) {
        if (shipment->link != link || shipment->is_placed || (uint32_t)shipment->place.ticket != note->ticket)
            continue;
        if (link_has_failed(link))
            return true;
        shipment->place.address = note->memory.address;
        shipment->place.key = note->memory.key;
        shipment_place(channel, shipment);
        recovery_resend(channel, link->peer);
        return true;
    }
    return false;
}
