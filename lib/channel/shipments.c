/* Keeps a large send's data for as long as a piece of it may have to be written.
 *
 * On an adapter that is until the write completes. On TCP a write completes when the kernel has the bytes,
 * and a dead link loses them. There the send waits for an acknowledgement, or ends and leaves a copy. */
#include "channel/shipments.h"

#include "reduce/reduce.h"

/* It keeps a link busy while the processor is not looking. */
static const uint64_t least_flying_bytes = MIB;

struct shipment *shipment_open(struct peer *peer, struct parcel *cts, struct transfer *transfer)
{
    struct shipment *shipment = shipment_of(cts);
    *shipment = (struct shipment){.transfer = transfer, .place = cts->place, .bytes = transfer->bytes};
    list_append(&peer->shipments, &shipment->node);
    cts->header.kind = MESSAGE_DATA;
    cts->transfer = transfer;
    return shipment;
}

static bool keep_copy(struct channel *channel, struct shipment *shipment)
{
    if (shipment->block)
        return true;
    if (region_is_on_gpu(shipment->transfer->region) ||
        !(shipment->block = channel_take_block(channel, shipment->bytes)))
        return false;
    copy_payload(shipment->block->data, shipment->transfer->data, shipment->bytes);
    channel->stats->bytes_copied += shipment->bytes;
    return true;
}

void shipment_place(struct channel *channel, struct shipment *shipment)
{
    struct device *device = shipment->link->endpoint->device;
    const struct transfer *transfer = shipment->transfer;
    uint64_t *registrations = &channel->stats->registrations;
    shipment->is_placed =
        (!shipment->block && transfer->region &&
         region_pin(transfer->region, device, transfer->data, false, &shipment->source, registrations)) ||
        (keep_copy(channel, shipment) && region_pin(shipment->block->region, device, shipment->block->data,
                                                    false, &shipment->source, registrations));
    if (!shipment->is_placed)
        channel_fail(channel, NULL, XYLEM_ERR_RESOURCE);
}

bool shipment_is_early(const struct channel *channel, const struct shipment *shipment)
{
    const struct link *link = shipment->link;
    double round_trip = 2 * channel->owner.latency * link->endpoint->device->info.bandwidth;
    return link->flying_bytes >= least_flying_bytes && channel->owner.latency > 0 &&
           (double)link->flying_bytes >= round_trip + shipment->bytes && link_written_is_final(link);
}

static void end_send(struct channel *channel, struct shipment *shipment)
{
    if (shipment->transfer)
        transfer_end(channel, shipment->transfer);
    shipment->transfer = NULL;
}

static void close_shipment(struct channel *channel, struct shipment *shipment)
{
    if (shipment->block)
        channel_return_block(channel, shipment->block);
    list_remove(&shipment->node);
    pool_return_parcel(&channel->pool, container_of((void *)shipment, struct parcel, payload));
}

static bool is_all_written(const struct shipment *shipment)
{
    return shipment->numbered == shipment->bytes && !shipment->flying;
}

/* Memory that the caller has allocated or registered is never copied for this. */
static bool prefers_copy(const struct channel *channel, const struct shipment *shipment)
{
    return shipment->block || !(shipment->place.ticket & TICKET_PROMISES_ACK) ||
           (channel->owner.latency > LONG_LINK_SECONDS && shipment->transfer->region->kind == REGION_CALL);
}

static void settle(struct channel *channel, struct shipment *shipment)
{
    if (!is_all_written(shipment))
        return;
    if (!shipment->held) {
        end_send(channel, shipment);
        close_shipment(channel, shipment);
    } else if (prefers_copy(channel, shipment) && keep_copy(channel, shipment)) {
        end_send(channel, shipment);
    } else {
        shipment->transfer->flags |= TRANSFER_WRITTEN;
    }
}

static void let_go(struct flight *flight)
{
    flight->shipment->held--;
    flight->shipment = NULL;
}

void flight_end(struct channel *channel, struct peer *peer, struct flight *flight, bool is_written)
{
    struct shipment *shipment = flight->shipment;
    flight->flying = false;
    peer->flying--;
    channel->output--;
    if (!shipment)
        return;
    flight->link->flying_bytes -= flight->bytes;
    shipment->flying--;
    if (flight->landed || (is_written && link_written_is_final(flight->link)))
        let_go(flight);
    else if (!is_written)
        return; /* the peer's receipt will tell */
    settle(channel, shipment);
}

void flight_land(struct channel *channel, struct flight *flight)
{
    struct shipment *shipment = flight->shipment;
    flight->landed = true;
    flight->lost = false;
    if (shipment && !flight->flying) {
        let_go(flight);
        settle(channel, shipment);
    }
}

bool peer_awaits_ack(const struct peer *peer)
{
    list_each(struct shipment, shipment, &peer->shipments)
        if (shipment->transfer)
            return true;
    return false;
}

/* A receiver may leave as soon as it has its data, so a send that only waits to hear of that has ended. */
bool shipments_discard(struct channel *channel, struct peer *peer)
{
    bool needed = false;
    for (size_t i = 0; i < MAX_SLOTS; i++) {
        peer->flights[i].flying = false;
        peer->flights[i].shipment = NULL;
    }
    channel->output -= peer->flying;
    peer->flying = 0;
    list_each_safe(struct shipment, shipment, &peer->shipments) {
        if (is_all_written(shipment) && !peer->link_failure[0])
            end_send(channel, shipment);
        needed |= shipment->transfer != NULL;
        /* The transport may still be reading the block, which the pool frees in the end. */
        if (shipment->flying)
            shipment->block = NULL;
        close_shipment(channel, shipment);
    }
    return needed;
}
