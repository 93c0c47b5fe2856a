/* Keeps the grants: the receives for which a CTS was sent. Each is given the link on which it will end
 * soonest. */
#include "channel/grants.h"

#include <stdlib.h>

static bool add_grants(struct channel *channel)
{
    uint32_t count = channel->grant_count ? 2 * channel->grant_count : 64;
    struct grant *grants = count <= MAX_GRANTS ? reallocarray(channel->grants, count, sizeof *grants) : NULL;
    if (!grants) {
        channel_fail(channel, NULL,
                     fail(XYLEM_ERR_RESOURCE, "no room for more than %u large receives at once",
                          channel->grant_count));
        return false;
    }
    for (uint32_t i = channel->grant_count; i < count; i++)
        grants[i] = (struct grant){.generation = FIRST_GENERATION, .next_free = i + 1};
    channel->grants = grants;
    channel->grant_count = count;
    return true;
}

static bool pin_target(struct channel *channel, struct device *device, struct transfer *transfer,
                       struct pinned *target)
{
    uint64_t *registrations = &channel->stats->registrations;
    if (!(transfer->flags & TRANSFER_LOAN) && transfer->region &&
        region_pin(transfer->region, device, transfer->data, true, target, registrations))
        return true;
    struct block *block = transfer->block = channel_take_block(channel, transfer->bytes);
    if (block && region_pin(block->region, device, block->data, true, target, registrations))
        return true;
    channel_fail(channel, NULL, XYLEM_ERR_RESOURCE);
    return false;
}

static bool ends_sooner(const struct link *link, const struct link *other, uint32_t bytes)
{
    double seconds = (double)(link->endpoint->expected_bytes + bytes) / link->bandwidth;
    double others = (double)(other->endpoint->expected_bytes + bytes) / other->bandwidth;
    if (seconds != others)
        return seconds < others;
    if (link->endpoint->near != other->endpoint->near)
        return link->endpoint->near;
    return link->expected_bytes < other->expected_bytes;
}

/* A link that is slower than it claims keeps its bytes expected for longer, and so is given fewer. */
static struct link *least_loaded_link(const struct peer *peer, uint32_t bytes)
{
    struct link *best = peer->primary;
    for (uint32_t i = 0; i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        if (link != best && link->usable && ends_sooner(link, best, bytes))
            best = link;
    }
    return best;
}

/* Fills in the place that a CTS names. That fixes the link, so it is done only when the CTS has a slot. */
bool grant_open(struct channel *channel, struct peer *peer, struct parcel *cts)
{
    struct transfer *transfer = cts->transfer;
    struct link *link = least_loaded_link(peer, transfer->bytes);
    struct pinned target;
    if (!pin_target(channel, link->endpoint->device, transfer, &target) ||
        (channel->free_grant == channel->grant_count && !add_grants(channel)))
        return false;
    uint32_t index = channel->free_grant;
    struct grant *grant = &channel->grants[index];
    channel->free_grant = grant->next_free;
    grant->transfer = transfer;
    grant->link = link;
    link->expected_bytes += transfer->bytes;
    link->endpoint->expected_bytes += transfer->bytes;
    transfer->remaining = (uint32_t)divide_up(transfer->bytes, peer->max_write);
    cts->place =
        (struct place){.address = target.remote.address,
                       .key = target.remote.key,
                       .ticket = (uint64_t)link->number << TICKET_LINK_SHIFT | NOTIFY_DATA |
                                 grant->generation << NOTIFY_GENERATION_SHIFT | index << NOTIFY_INDEX_SHIFT};
    return true;
}
