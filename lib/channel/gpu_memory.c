/* Registers GPU memory for a peer's link, and makes sure that what the peer has written has arrived. */
#include "channel/breakdown.h"

xylem_status channel_pin(struct channel *channel, int rank, struct region *region)
{
    const struct link *link = channel->peer_at[rank]->primary;
    struct pinned unused;
    return !link || region_pin(region, link->endpoint->device, region->base, true, &unused,
                               &channel->stats->registrations)
               ? XYLEM_OK
               : XYLEM_ERR_RESOURCE;
}

static xylem_status flush_link(struct channel *channel, const struct link *link, struct region *region,
                               const void *address)
{
    struct device *device = link->endpoint->device;
    struct pinned place;
    if (!region_pin(region, device, address, true, &place, &channel->stats->registrations))
        return XYLEM_ERR_RESOURCE;
    channel->stats->gpu_flushes++;
    return device->transport->flush(device->handle, place.handle, place.remote);
}

/* An adapter that cannot be read through has its link closed, and that ends the link's writes as well. */
void channel_flush_to_gpu(struct channel *channel, int rank, struct region *region, const void *address)
{
    struct peer *peer = channel->peer_at[rank];
    for (uint32_t i = 0; i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        bool needs_flush = link->needs_flush && link->handle && link->state != LINK_CLOSING;
        link->needs_flush = false;
        xylem_status status = needs_flush ? flush_link(channel, link, region, address) : XYLEM_OK;
        if (status == XYLEM_ERR_TRANSPORT && peer->route->recovers && !peer->leaving)
            link_failed(channel, link);
        else if (status != XYLEM_OK)
            channel_fail(channel, NULL, status);
    }
}
