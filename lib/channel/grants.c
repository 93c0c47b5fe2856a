/* Keeps the receives that peers have been cleared to write to, and picks the link for each. */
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
        grants[i] = (struct grant){.next_free = i + 1};
    channel->grants = grants;
    channel->grant_count = count;
    return true;
}

static bool pin_target(struct channel *channel, struct device *device, struct transfer *transfer,
                       struct pinned *target)
{
    uint64_t *registrations = &channel->report->registrations;
    if (!(transfer->flags & TRANSFER_LOAN) && transfer->region &&
        region_pin(transfer->region, device, transfer->data, true, target, registrations))
        return true;
    struct block *block = transfer->block = channel_take_block(channel, transfer->bytes);
    if (block && region_pin(block->region, device, block->data, true, target, registrations))
        return true;
    channel_fail(channel, NULL, XYLEM_ERR_RESOURCE);
    return false;
}

static bool ends_sooner(const struct strand *strand, const struct strand *other, uint32_t bytes)
{
    double seconds = (double)(strand->port->expected_bytes + bytes) / strand->bandwidth;
    double others = (double)(other->port->expected_bytes + bytes) / other->bandwidth;
    if (seconds != others)
        return seconds < others;
    if (strand->port->near != other->port->near)
        return strand->port->near;
    return strand->expected_bytes < other->expected_bytes;
}

/* A link that is slower than it claims keeps its bytes expected for longer, and so is given fewer. */
static struct strand *least_loaded_strand(const struct peer *peer, uint32_t bytes)
{
    struct strand *best = peer->primary;
    for (uint32_t i = 0; i < peer->strand_count; i++) {
        struct strand *strand = peer->strands[i];
        if (strand != best && strand->usable && ends_sooner(strand, best, bytes))
            best = strand;
    }
    return best;
}

/* Fills in a CLEAR's place, as late as can be, since that fixes the strand. */
bool receive_grant(struct channel *channel, struct peer *peer, struct parcel *clear)
{
    struct transfer *transfer = clear->transfer;
    struct strand *strand = least_loaded_strand(peer, transfer->bytes);
    struct pinned target;
    if (!pin_target(channel, strand->port->device, transfer, &target) ||
        (channel->free_grant == channel->grant_count && !add_grants(channel)))
        return false;
    uint32_t index = channel->free_grant;
    struct grant *grant = &channel->grants[index];
    channel->free_grant = grant->next_free;
    grant->transfer = transfer;
    grant->strand = strand;
    strand->expected_bytes += transfer->bytes;
    strand->port->expected_bytes += transfer->bytes;
    transfer->remaining = (uint32_t)divide_up(transfer->bytes, peer->max_write);
    clear->place =
        (struct place){.address = target.remote.address,
                       .key = target.remote.key,
                       .ticket = (uint64_t)strand->number << TICKET_STRAND_SHIFT | NOTIFY_DATA |
                                 grant->generation << NOTIFY_GENERATION_SHIFT | index << NOTIFY_INDEX_SHIFT};
    return true;
}
