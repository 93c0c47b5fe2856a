/* The sending half of a transfer: in a slot, offered for reading, or written once the receiver's CTS has
 * come. */
#include "channel/send.h"

#include "channel/connect.h"
#include "channel/match.h"
#include "channel/outbox.h"
#include "channel/recovery.h"
#include "channel/shipments.h"

#include <string.h>

static struct block *stage(struct channel *channel, const struct transfer *transfer)
{
    struct block *block = channel_take_block(channel, transfer->bytes);
    if (!block)
        return NULL;
    stager_copy(&channel->stager, block->data, transfer->data, transfer->bytes);
    channel->stats->bytes_copied += transfer->bytes;
    return block;
}

static void offer(struct channel *channel, struct peer *peer, struct transfer *transfer)
{
    struct parcel *parcel = channel_take_parcel(channel, 0);
    if (!parcel)
        return;
    const uint8_t *data = transfer->data;
    const struct region *region = transfer->region;
    parcel->block = NULL;
    if (!region || !region->segment || transfer->flags & TRANSFER_DETACHED) {
        if (channel->last_staged)
            channel->last_staged->users++;
        else if (!(channel->last_staged = stage(channel, transfer)))
            return;
        parcel->block = channel->last_staged;
        data = parcel->block->data;
        region = parcel->block->region;
    }
    parcel->header = header_for(MESSAGE_OFFER, transfer);
    parcel->transfer = transfer;
    parcel->segment = region->segment;
    parcel->place = (struct place){.address = (uint64_t)(data - region->segment->base),
                                   .key = region->segment->id,
                                   .ticket = parcel->block ? OFFER_STAGED : OFFER_IN_PLACE};
    outbox_submit(channel, peer, parcel);
}

void send_take_release(struct channel *channel, struct peer *peer, const struct header *header)
{
    list_each(struct parcel, offered, &peer->offers)
        if (offered->header.tag == header->tag) {
            outbox_end_offer(channel, offered);
            return;
        }
    channel_fail_protocol(channel, peer, "released memory that was not offered");
}

/* The CTS's parcel becomes the one that queues the writes. */
static void write_on_cts(struct channel *channel, struct peer *peer, struct transfer *transfer,
                         struct parcel *cts)
{
    if (cts->header.kind == MESSAGE_ADVERT && transfer->flags & TRANSFER_ADVERTISED) {
        if (transfer->bytes > cts->header.bytes) {
            /* The receiver hears of the length too, and it is the one to object. */
            keyed_append(&peer->sends, &transfer->entry, transfer->tag);
            pool_return_parcel(&channel->pool, cts);
            return;
        }
    } else if (!match_check_signature(channel, peer, transfer, &cts->header)) {
        return;
    }
    uint64_t ticket = cts->place.ticket, number = ticket >> TICKET_LINK_SHIFT & (MAX_LINKS - 1);
    struct link *link = number < peer->link_count ? peer->links[number] : NULL;
    bool is_stale = link && (link->state == LINK_DOWN ||
                             (ticket ^ link->epoch << TICKET_EPOCH_SHIFT) >> TICKET_EPOCH_SHIFT != 0);
    if (is_stale && !peer->route->recovers) {
        error_set("a link that it uses works one way only");
        peer_sever(channel, peer);
        peer_fail_gone(channel, peer);
        return;
    }
    if (!link || (!is_stale && !link->steps.connected)) {
        channel_fail_protocol(channel, peer, "asked for data over a link that is not up");
        return;
    }
    struct shipment *shipment = shipment_open(peer, cts, transfer);
    shipment->link = is_stale ? NULL : link;
    if (is_stale)
        recovery_resend(channel, peer);
    else if (!link_has_failed(link))
        shipment_place(channel, shipment);
    outbox_submit(channel, peer, cts);
}

void send_take_cts(struct channel *channel, struct peer *peer, const struct header *header,
                   const uint8_t *body)
{
    struct parcel *cts = channel_take_parcel(channel, sizeof(struct shipment));
    if (!cts)
        return;
    cts->header = *header;
    memcpy(&cts->place, body, sizeof cts->place);
    struct transfer *transfer = match_transfer(&peer->sends, header->tag);
    if (transfer)
        write_on_cts(channel, peer, transfer, cts);
    else if (header->kind == MESSAGE_ADVERT && header->tag <= peer->declined)
        pool_return_parcel(&channel->pool, cts);
    else
        keyed_append(&peer->early_cts, &cts->entry, header->tag);
}

void channel_decline(struct channel *channel, int rank, uint64_t tag)
{
    struct peer *peer = channel->peer_at[rank];
    struct parcel *advert = match_parcel(&peer->early_cts, tag);
    if (advert)
        pool_return_parcel(&channel->pool, advert);
    peer->declined = tag;
}

void channel_send(struct channel *channel, struct transfer *transfer)
{
    transfer->done = false;
    struct peer *peer = peer_for(channel, transfer->peer);
    /* After a failure the data may be spoiled, by a peer that took its buffer back while it was read. */
    if (!peer || channel_failed(channel))
        return;
    if (peer->gone) {
        peer_fail_gone(channel, peer);
        return;
    }
    channel->stats->bytes_sent += transfer->bytes;
    if (transfer->flags & TRANSFER_P2P)
        peer->p2p_sent += p2p_weight(transfer->bytes);
    if (!(transfer->flags & TRANSFER_REPEAT))
        channel->last_staged = NULL;

    if (transfer->bytes <= peer->eager_limit && !(transfer->flags & TRANSFER_ADVERTISED)) {
        outbox_send_eager(channel, peer, transfer);
    } else if (peer->maps) {
        offer(channel, peer, transfer);
    } else {
        struct parcel *cts = match_parcel(&peer->early_cts, transfer->tag);
        if (cts)
            write_on_cts(channel, peer, transfer, cts);
        else
            keyed_append(&peer->sends, &transfer->entry, transfer->tag);
    }
}
