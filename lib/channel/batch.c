/* Turns flights into writes, and gathers them on their links until the next flush. */
#include "channel/batch.h"

#include "channel/shipments.h"

static inline void add_to_batch(struct channel *channel, struct link *link, xylem_write write)
{
    if (link->batch_count == LENGTH_OF(link->batch)) {
        channel_fail_protocol(channel, link->peer, "acknowledged messages that had not left");
        return;
    }
    link->batch[link->batch_count++] = write;
    link->peer->bundle_end = NULL;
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

void batch_message(struct channel *channel, struct flight *flight, uint32_t sequence)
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

void batch_take_back(struct channel *channel, struct flight *flight)
{
    struct link *link = flight->link;
    link->batch_count--;
    link->peer->flying -= flight->flying;
    channel->output -= 1U + flight->flying;
    channel->stats->writes--;
    channel->stats->inline_writes -= !flight->flying;
    flight->flying = false;
}

void batch_piece(struct channel *channel, struct flight *flight, uint32_t sequence)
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
void batch_set_probing(struct channel *channel, struct link *link, bool probing)
{
    channel->output += (size_t)probing - link->probing;
    link->probing = probing;
}

/* A probe takes no sequence number and may never arrive. */
void batch_probe(struct channel *channel, struct link *link)
{
    size_t offset = probe_offset(link->peer);
    link->probe.link = link;
    batch_set_probing(channel, link, true);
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
struct link *batch_quickest_link(const struct peer *peer, size_t bytes)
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

void batch_resend(struct channel *channel, struct peer *peer, uint32_t sequence)
{
    struct flight *flight = flight_at(peer, sequence);
    flight->lost = false;
    channel->stats->writes_resent++;
    if (flight->is_piece) {
        batch_piece(channel, flight, sequence);
    } else {
        flight->link = batch_quickest_link(peer, flight->bytes);
        batch_message(channel, flight, sequence);
    }
}

void batch_drop(struct channel *channel, struct link *link)
{
    channel->output -= link->batch_count;
    link->batch_count = 0;
    link->peer->bundle_end = NULL;
    batch_set_probing(channel, link, false);
}

/* Once the probe has left, the peer may ask for data on the link, even before its own probe has come. */
void batch_drop_probe(struct channel *channel, struct link *link)
{
    if (link->batch_count == 1 && link->batch[0].context == &link->probe)
        batch_drop(channel, link);
    batch_set_probing(channel, link, false);
}
