/* Keeps the grants: the receives for which a CTS was sent. Each is given the link on which it will end
 * soonest. */
#include "channel/grants.h"

#include <stdlib.h>
#include <string.h>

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
    if (!transfer->block && !(transfer->flags & TRANSFER_LOAN) && transfer->region &&
        region_pin(transfer->region, device, transfer->data, true, target, registrations))
        return true;
    if (!transfer->block && !region_is_on_gpu(transfer->region))
        transfer->block = channel_take_block(channel, transfer->bytes);
    struct block *block = transfer->block;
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

/* The first fast ones that are up, which are the same at both ends. */
static bool is_on_narrow_device(const struct link *link)
{
    const struct peer *peer = link->peer;
    uint32_t rails = 0;
    for (uint32_t i = 0; i < peer->link_count && __builtin_popcount(rails) < MOST_DEVICES_FOR_A_CALL; i++)
        if (peer->links[i]->state == LINK_UP && peer->links[i]->bandwidth > peer->primary->bandwidth / 2)
            rails |= UINT32_C(1) << peer->links[i]->own_rail;
    return rails >> link->own_rail & 1;
}

/* A link that is slower than it claims keeps its bytes expected for longer, and so is given fewer. */
static struct link *least_loaded_link(const struct peer *peer, const struct transfer *transfer)
{
    bool is_narrow = transfer->flags & TRANSFER_NARROW && peer->link_count > MOST_DEVICES_FOR_A_CALL;
    struct link *best = is_narrow ? NULL : peer->primary;
    for (uint32_t i = 0; i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        if (link != best && link->state == LINK_UP && (!best || ends_sooner(link, best, transfer->bytes)) &&
            (!is_narrow || is_on_narrow_device(link)))
            best = link;
    }
    return best ? best : peer->primary;
}

static void assign(struct grant *grant, struct link *link)
{
    uint32_t bytes = grant->bytes;
    if (grant->link) {
        grant->link->needs_flush |= region_is_on_gpu(grant->transfer->region);
        grant->link->expected_bytes -= bytes;
        grant->link->endpoint->expected_bytes -= bytes;
    }
    grant->link = link;
    if (link) {
        link->expected_bytes += bytes;
        link->endpoint->expected_bytes += bytes;
    }
}

bool grant_open(struct channel *channel, struct peer *peer, struct parcel *cts)
{
    struct transfer *transfer = cts->transfer;
    struct link *link = least_loaded_link(peer, transfer);
    struct device *device = link->endpoint->device;
    struct pinned target;
    if (!pin_target(channel, device, transfer, &target) ||
        (channel->free_grant == channel->grant_count && !add_grants(channel)))
        return false;
    uint32_t index = channel->free_grant;
    struct grant *grant = &channel->grants[index];
    channel->free_grant = grant->next_free;
    grant->transfer = transfer;
    grant->bytes = transfer->bytes;
    grant->promises_ack = !link_written_is_final(link);
    assign(grant, link);
    peer->grant_count += !transfer_lacks_length(transfer);
    if (!(transfer->flags & TRANSFER_ADVERTISED))
        transfer->remaining = (uint32_t)divide_up(transfer->bytes, peer->max_write);
    cts->place = (struct place){
        .address = target.remote.address,
        .key = target.remote.key,
        .ticket = link->epoch << TICKET_EPOCH_SHIFT | (grant->promises_ack ? TICKET_PROMISES_ACK : 0) |
                  (uint64_t)link->number << TICKET_LINK_SHIFT | NOTIFY_DATA |
                  grant->generation << NOTIFY_GENERATION_SHIFT | index << NOTIFY_INDEX_SHIFT};
    return true;
}

struct grant *grant_find(const struct channel *channel, uint32_t notification)
{
    uint32_t index = notification >> NOTIFY_INDEX_SHIFT & (MAX_GRANTS - 1);
    struct grant *grant = index < channel->grant_count ? &channel->grants[index] : NULL;
    bool is_open = grant && grant->transfer &&
                   grant->generation == (notification >> NOTIFY_GENERATION_SHIFT & NOTIFY_GENERATION_MASK);
    return is_open ? grant : NULL;
}

struct grant *grant_of(const struct channel *channel, const struct transfer *transfer)
{
    for (uint32_t i = 0; i < channel->grant_count; i++)
        if (channel->grants[i].transfer == transfer)
            return &channel->grants[i];
    return NULL;
}

bool grant_move(struct channel *channel, struct grant *grant, struct link *link, xylem_remote *target)
{
    struct transfer *transfer = grant->transfer;
    bool was_in_place = !transfer->block;
    struct pinned pinned;
    if (!pin_target(channel, link->endpoint->device, transfer, &pinned))
        return false;
    if (was_in_place && transfer->block)
        memcpy(transfer->block->data, transfer->data, transfer->bytes);
    assign(grant, link);
    *target = pinned.remote;
    return true;
}

void grant_close(struct channel *channel, struct grant *grant)
{
    grant->link->peer->grant_count--;
    assign(grant, NULL);
    *grant = (struct grant){.generation = (grant->generation + 1) & NOTIFY_GENERATION_MASK,
                            .next_free = channel->free_grant};
    channel->free_grant = (uint32_t)(grant - channel->grants);
}
