/* Keeps a large send's data for as long as a piece of it may have to be written. */
#ifndef XYLEM_SHIPMENTS_H
#define XYLEM_SHIPMENTS_H

#include "channel/peer.h"

/* A CTS's parcel has room for one. */
static inline struct shipment *shipment_of(struct parcel *cts)
{
    return (struct shipment *)(void *)cts->payload;
}

static inline const uint8_t *shipment_data(const struct shipment *shipment)
{
    return shipment->block ? shipment->block->data : shipment->transfer->data;
}

static inline bool shipment_can_go(const struct shipment *shipment)
{
    return shipment->is_placed && !link_has_failed(shipment->link);
}

struct shipment *shipment_open(struct peer *peer, struct parcel *cts, struct transfer *transfer);

/* Makes the data readable for the device of its link, which leads to `place`. */
void shipment_place(struct channel *channel, struct shipment *shipment);

/* The transport has finished with the write: it is written, or its link is closed. */
void flight_end(struct channel *channel, struct peer *peer, struct flight *flight, bool is_written);

/* The peer has the write. */
void flight_land(struct channel *channel, struct flight *flight);

/* Whether a send to the peer has yet to end. */
bool peer_awaits_ack(const struct peer *peer);

/* For a peer that is gone. Returns true if a send still needed it. */
bool shipments_discard(struct channel *channel, struct peer *peer);

/* Whether its link has enough to keep busy. More would only hold up the CTS messages behind it, and with
 * those the peer's data. */
bool shipment_is_early(const struct channel *channel, const struct shipment *shipment);

#endif
