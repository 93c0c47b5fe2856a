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

/* An adapter whose port has just gone down may be unable to read. Closing its link then takes far longer than
 * a write that it has reported can stay on the bus. One that still cannot once the link is back is no use. */
void channel_flush_to_gpu(struct channel *channel, int rank, struct region *region, const void *address)
{
    struct peer *peer = channel->peer_at[rank];
    for (uint32_t i = 0; i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        bool needs_flush = link->needs_flush && link->endpoint->handle;
        link->needs_flush = false;
        if (!needs_flush)
            continue;
        xylem_status status = flush_link(channel, link, region, address);
        bool fails_again = link->failed_flush && link->state == LINK_UP;
        link->failed_flush = status != XYLEM_OK;
        if (status == XYLEM_ERR_TRANSPORT && peer->route->recovers && !fails_again)
            link_failed(channel, link);
        else if (status != XYLEM_OK)
            channel_fail(channel, NULL, status);
    }
}
