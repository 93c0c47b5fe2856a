/* Finds which of two ranks' devices reach each other, where there is a choice.
 *
 * Both ends list their devices. The lower rank pairs them, by subnet and then in order, and opens a strand
 * for each pair. A strand is used once a probe has come through it. Devices that are left without one then
 * try each other, so neither their order nor their addresses need tell how they are cabled. */
#include "channel/braid.h"

#include "channel/outbox.h"
#include "channel/strand.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How long a round waits for silent strands. One that answers later is still used. */
static const double round_seconds = 2;

static bool leads(const struct channel *channel, const struct peer *peer)
{
    return channel->owner.self < peer->rank;
}

static bool has_list(const struct braid *braid)
{
    return braid->listed && braid->listed == braid->theirs[0].count;
}

xylem_status braid_begin(struct channel *channel, struct peer *peer)
{
    if (!(peer->braid = calloc(1, sizeof *peer->braid)))
        return fail_no_memory("a link");
    for (uint32_t rail = 0; rail < peer->route->device_count; rail++) {
        const xylem_device_info *info = own_info(peer, (uint16_t)rail);
        struct link_note note = {.kind = NOTE_RAIL, .address = {0}};
        note.rail.count = peer->route->device_count;
        note.rail.network = info->network;
        note.rail.bandwidth = info->bandwidth;
        memcpy(note.rail.name, info->name, sizeof note.rail.name);
        memcpy(note.rail.address, info->address, sizeof note.rail.address);
        peer_send_note(channel, peer, note);
    }
    return XYLEM_OK;
}

static void open_strand(struct channel *channel, struct peer *peer, uint16_t own, uint16_t their)
{
    if (peer->strand_count == MAX_STRANDS || channel_failed(channel))
        return;
    peer->braid->deadline = clock_now() + round_seconds;
    peer_set_settling(channel, peer, true);
    strand_open(channel, peer, own, their);
}

static unsigned strands_between(const struct peer *peer, uint16_t own, uint16_t their)
{
    unsigned count = 0;
    for (uint32_t i = 0; i < peer->strand_count; i++)
        count += peer->strands[i]->own_rail == own && peer->strands[i]->their_rail == their;
    return count;
}

static bool may_pair(const struct peer *peer, uint16_t own, uint16_t their)
{
    const struct device *device = peer->route->devices[own];
    return !strands_between(peer, own, their) &&
           device->transport->reaches(device->handle, peer->braid->theirs[their].address);
}

/* Whether a strand uses either device. */
static bool is_taken(const struct peer *peer, uint16_t own, uint16_t their, bool usable_only)
{
    for (uint32_t i = 0; i < peer->strand_count; i++) {
        const struct strand *strand = peer->strands[i];
        if ((strand->own_rail == own || strand->their_rail == their) && (strand->usable || !usable_only))
            return true;
    }
    return false;
}

enum pairing {
    BY_SUBNET,
    IN_ORDER,
    CROSSWISE /* each with each, among those that have no usable strand */
};

static void pair_devices(struct channel *channel, struct peer *peer, enum pairing pairing)
{
    for (uint16_t own = 0; own < peer->route->device_count; own++)
        for (uint16_t their = 0; their < peer->braid->listed; their++) {
            uint64_t network = own_info(peer, own)->network;
            bool suits = pairing != BY_SUBNET || (network && network == peer->braid->theirs[their].network);
            if (suits && !is_taken(peer, own, their, pairing == CROSSWISE) && may_pair(peer, own, their))
                open_strand(channel, peer, own, their);
        }
}

static bool take_rail(struct channel *channel, struct peer *peer, const struct rail_card *card)
{
    struct braid *braid = peer->braid;
    if (has_list(braid) || card->count < 1 || card->count > MAX_RAILS || !(card->bandwidth > 0))
        return false;
    braid->theirs[braid->listed] = *card;
    braid->theirs[braid->listed++].name[sizeof card->name - 1] = '\0';
    if (has_list(braid) && leads(channel, peer)) {
        pair_devices(channel, peer, BY_SUBNET);
        pair_devices(channel, peer, IN_ORDER);
        braid->first_pairs = peer->strand_count;
    }
    return true;
}

/* The higher rank learns of a strand from the first note about it: its CARD, or that it failed to open. */
static bool follow(struct channel *channel, struct peer *peer, const struct link_note *note)
{
    if (leads(channel, peer) || !has_list(peer->braid) || note->strand != peer->strand_count ||
        note->strand == MAX_STRANDS || note->receivers_rail >= peer->route->device_count ||
        note->senders_rail >= peer->braid->listed)
        return false;
    open_strand(channel, peer, note->receivers_rail, note->senders_rail);
    return !channel_failed(channel);
}

static void give_up(struct channel *channel, struct peer *peer)
{
    if (peer->braid->causes[0])
        error_set("no pair of devices works: %s", peer->braid->causes);
    else
        error_set("none of its devices can be reached from those of this host");
    peer_sever(channel, peer);
}

bool braid_take_note(struct channel *channel, struct peer *peer, const struct link_note *note)
{
    if (note->kind == NOTE_RAIL)
        return take_rail(channel, peer, &note->rail);
    if (note->kind == NOTE_UNREACHABLE) {
        give_up(channel, peer);
        return true;
    }
    if ((note->kind != NOTE_CARD && note->kind != NOTE_BROKEN) ||
        (note->strand >= peer->strand_count && !follow(channel, peer, note)))
        return false;
    struct strand *strand = peer->strands[note->strand];
    if (note->kind == NOTE_CARD) {
        peer->braid->deadline = clock_now() + round_seconds; /* until now, the peer may only have been busy */
        strand_take_card(channel, strand, note);
    } else {
        error_set("it failed at the other end");
        strand_failed(channel, strand);
    }
    return true;
}

void braid_take_probe(struct channel *channel, struct peer *peer, const struct port *port, uint32_t number)
{
    struct strand *strand = peer->braid && number < peer->strand_count ? peer->strands[number] : NULL;
    if (peer->gone || (strand && strand->failed))
        return;
    if (!strand || strand->port != port || !strand->connected || strand->usable) {
        channel_fail_protocol(channel, peer, "sent a probe out of turn");
        return;
    }
    uint16_t own = strand->own_rail, their = strand->their_rail;
    strand->bandwidth = fmin(own_info(peer, own)->bandwidth, peer->braid->theirs[their].bandwidth);
    strand_use(channel, strand);
    log_at(XYLEM_LOG_DEBUG, "rank %d reaches rank %d from %s", channel->owner.self, peer->rank,
           strand_name(strand).text);
    if (leads(channel, peer) && !channel->closing && !peer->leaving)
        for (unsigned made = strands_between(peer, own, their); made < peer->route->queue_pairs; made++)
            open_strand(channel, peer, own, their);
}

static bool has_untried_strand(const struct peer *peer, bool unanswered_only)
{
    for (uint32_t i = 0; i < peer->strand_count; i++) {
        const struct strand *strand = peer->strands[i];
        if (!strand->usable && !strand->failed && !(unanswered_only && strand->has_card))
            return true;
    }
    return false;
}

static void warn_of_idle_devices(const struct channel *channel, const struct peer *peer)
{
    for (uint32_t i = 0; i < peer->braid->first_pairs; i++) {
        const struct strand *strand = peer->strands[i];
        if (is_taken(peer, strand->own_rail, strand->their_rail, true) ||
            !route_may_warn(peer->route, strand->own_rail))
            continue;
        log_at(
            XYLEM_LOG_WARN,
            "rank %d reaches rank %d without the link from %s, which %s; check its cable and switch port, or "
            "leave it out of XYLEM_DEVICES",
            channel->owner.self, peer->rank, strand_name(strand).text,
            strand->failed ? "failed" : "is silent");
    }
}

static void settle(struct channel *channel, struct peer *peer)
{
    /* A transport may refuse a probe for as long as it cannot connect. */
    for (uint32_t i = 0; i < peer->strand_count; i++)
        if (!peer->strands[i]->usable)
            outbox_drop_probe(channel, peer->strands[i]);
    peer_set_settling(channel, peer, false);
}

void braid_advance(struct channel *channel, struct peer *peer)
{
    struct braid *braid = peer->braid;
    if (channel->closing && peer->primary) {
        settle(channel, peer);
        return;
    }
    bool untried = has_untried_strand(peer, false);
    if (!has_list(braid) || has_untried_strand(peer, true) || (untried && clock_now() < braid->deadline))
        return;
    if (leads(channel, peer) && !braid->crossed) {
        braid->crossed = true;
        pair_devices(channel, peer, CROSSWISE);
    } else if (peer->primary) {
        warn_of_idle_devices(channel, peer);
        settle(channel, peer);
    } else if (leads(channel, peer) && !untried) {
        peer_send_note(channel, peer, (struct link_note){.kind = NOTE_UNREACHABLE});
        give_up(channel, peer);
    } else if (leads(channel, peer) && route_may_warn(peer->route, MAX_RAILS)) {
        log_at(
            XYLEM_LOG_WARN,
            "rank %d has no answer yet from rank %d on %s; check the cables, the addresses and any firewall "
            "(RoCE needs UDP port 4791)",
            channel->owner.self, peer->rank, route_name_devices(peer->route).text);
    }
}
