/* Finds which of two ranks' devices reach each other, where there is a choice.
 *
 * Both ends list their devices. The lower rank pairs those that are likeliest to be cabled together, and
 * opens a link for each pair. A link is used once a probe has come through it. Devices that are left without
 * one then try others, so neither their order nor their addresses need tell how they are cabled.
 *
 * Where spare devices stand by, one pair is tried in each round, and only while no link is up. */
#include "channel/pairing.h"

#include "channel/batch.h"
#include "channel/breakdown.h"
#include "channel/link.h"
#include "channel/merit.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

static struct phrase name_rank(const struct channel *channel, int rank)
{
    return channel->owner.name ? channel->owner.name(channel->owner.context, rank) : phrase("rank %d", rank);
}

static bool has_list(const struct pairing *pairing)
{
    return pairing->listed && pairing->listed == pairing->theirs[0].count;
}

xylem_status pairing_begin(struct channel *channel, struct peer *peer)
{
    if (!(peer->pairing = calloc(1, sizeof *peer->pairing)))
        return fail_no_memory("a link");
    for (uint32_t rail = 0; rail < peer->route->device_count; rail++) {
        const struct device *device = peer->route->devices[rail];
        const xylem_device_info *info = &device->info;
        struct link_note note = {.kind = NOTE_RAIL, .address = {0}};
        note.rail.count = peer->route->device_count;
        note.rail.standing = route_standing(peer->route, rail);
        note.rail.is_listed = device_choice_is_listed(&device->choice);
        note.rail.paths = (uint8_t)route_paths(peer->route, rail);
        note.rail.turn = peer->route->turn;
        note.rail.network = info->network;
        note.rail.pci_address = device->pci_address;
        note.rail.bandwidth = info->bandwidth;
        memcpy(note.rail.name, info->name, sizeof note.rail.name);
        memcpy(note.rail.address, info->address, sizeof note.rail.address);
        peer_send_note(channel, peer, note);
    }
    return XYLEM_OK;
}

static void open_link(struct channel *channel, struct peer *peer, uint16_t own, uint16_t their)
{
    if (peer->link_count == MAX_LINKS || channel_failed(channel))
        return;
    peer_extend_round(channel, peer);
    link_open(channel, peer, own, their);
}

static unsigned links_between(const struct peer *peer, uint16_t own, uint16_t their)
{
    unsigned count = 0;
    for (uint32_t i = 0; i < peer->link_count; i++)
        count += peer->links[i]->own_rail == own && peer->links[i]->their_rail == their;
    return count;
}

static bool may_pair(const struct peer *peer, uint16_t own, uint16_t their)
{
    return !links_between(peer, own, their) &&
           device_might_reach(peer->route->devices[own], peer->pairing->theirs[their].address);
}

enum round {
    ROUND_LIKELY,    /* one link for each own device */
    ROUND_CROSSWISE, /* each with each, among those that have no usable link, and along their rails */
    /* The last two are only for a peer that no link reaches, and heed neither standing nor earlier failures.
     */
    ROUND_EVERY_RAIL,
    ROUND_EVERY_PAIR
};

static bool leads_nowhere(const struct channel *channel, const struct peer *peer, uint16_t own,
                          uint16_t their)
{
    const struct link_keeper *keeper = channel->owner.keeper;
    return keeper && keeper->leads_nowhere &&
           keeper->leads_nowhere(channel->owner.context, (struct device_pair){peer->rank, own, their},
                                 peer->pairing->theirs[their].name);
}

static bool suits_round(const struct channel *channel, const struct peer *peer, uint16_t own, uint16_t their,
                        unsigned merit)
{
    enum round round = peer->pairing->round;
    if (round >= ROUND_EVERY_RAIL)
        return round == ROUND_EVERY_PAIR || merit & MERIT_SAME_POSITION;
    unsigned reasons =
        MERIT_OWN_RAIL | MERIT_BOTH_OWN | (round == ROUND_LIKELY ? MERIT_ONE_SUBNET : MERIT_SAME_POSITION);
    return merit & reasons && route_standing(peer->route, own) == RAIL_OWN &&
           peer->pairing->theirs[their].standing != RAIL_DOUBTED &&
           !pair_is_taken(peer, own, their, round == ROUND_CROSSWISE) &&
           !leads_nowhere(channel, peer, own, their);
}

/* A bond deals its ports out in turn, so its links are opened one straight after the other. */
static void open_pair(struct channel *channel, struct peer *peer, uint16_t own, uint16_t their)
{
    for (uint64_t i = 0; i < larger(route_paths(peer->route, own), peer->pairing->theirs[their].paths); i++)
        open_link(channel, peer, own, their);
}

static void pair_devices(struct channel *channel, struct peer *peer)
{
    uint8_t merits[MAX_RAILS][MAX_RAILS];
    uint16_t own_count = (uint16_t)peer->route->device_count, their_count = peer->pairing->listed;
    for (uint16_t own = 0; own < own_count; own++)
        for (uint16_t their = 0; their < their_count; their++)
            merits[own][their] = (uint8_t)merit_of(peer, own, their);
    for (unsigned merit = BEST_MERIT + 1; merit-- > 0;)
        for (uint16_t own = 0; own < own_count; own++)
            for (uint16_t their = 0; their < their_count; their++)
                if (merits[own][their] == merit && suits_round(channel, peer, own, their, merit) &&
                    may_pair(peer, own, their))
                    open_pair(channel, peer, own, their);
}

/* Returns false if every pair has been tried. */
static bool open_best_pair(struct channel *channel, struct peer *peer)
{
    struct device_pair best = {0};
    uint32_t best_merit = 0;
    for (uint16_t own = 0; own < (uint16_t)peer->route->device_count; own++)
        for (uint16_t their = 0; their < peer->pairing->listed; their++) {
            uint32_t merit = merit_as_stand_in(peer, own, their);
            if (merit > best_merit && may_pair(peer, own, their)) {
                best_merit = merit;
                best = (struct device_pair){peer->rank, own, their};
            }
        }
    if (best_merit == 0 || peer->link_count == MAX_LINKS)
        return false;
    open_link(channel, peer, best.own_rail, best.their_rail);
    return true;
}

/* A pair that has failed its only trial may have met a passing fault. Such pairs take turns. */
static void retry_a_stand_in(struct channel *channel, struct peer *peer)
{
    struct link *next = NULL;
    for (uint32_t i = 0; i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        if (link->state == LINK_DOWN && !link_is_wanted(link) && (!next || link->epoch < next->epoch))
            next = link;
    }
    peer_extend_round(channel, peer);
    if (next)
        link_reopen(channel, next);
    channel->has_chores = true;
}

/* Returns false if there is nothing more to try. After set-up, only the link's timeout ends the search. */
static bool look_for_stand_in(struct channel *channel, struct peer *peer)
{
    if (peer->was_open && clock_awake() >= peer->pairing->next_retry) {
        retry_a_stand_in(channel, peer);
        peer->pairing->next_retry = peer->pairing->deadline;
    }
    return open_best_pair(channel, peer) || peer->was_open;
}

static bool take_rail(struct channel *channel, struct peer *peer, const struct rail_info *rail)
{
    struct pairing *pairing = peer->pairing;
    if (has_list(pairing) || rail->count < 1 || rail->count > MAX_RAILS || !(rail->bandwidth > 0))
        return false;
    pairing->theirs[pairing->listed] = *rail;
    pairing->theirs[pairing->listed++].name[sizeof rail->name - 1] = '\0';
    if (has_list(pairing) && peer_is_led_from_here(channel, peer)) {
        if (peer->route->stands_by)
            open_best_pair(channel, peer);
        else
            pair_devices(channel, peer);
        pairing->first_pairs = peer->link_count;
    }
    return true;
}

/* The higher rank learns of a link from the first note about it: its ADDRESS, or that it failed to open. */
static bool follow(struct channel *channel, struct peer *peer, const struct link_note *note)
{
    if (peer_is_led_from_here(channel, peer) || !has_list(peer->pairing) || note->link != peer->link_count ||
        note->link == MAX_LINKS || note->receivers_rail >= peer->route->device_count ||
        note->senders_rail >= peer->pairing->listed)
        return false;
    open_link(channel, peer, note->receivers_rail, note->senders_rail);
    return !channel_failed(channel);
}

static void give_up(struct channel *channel, struct peer *peer)
{
    if (peer->pairing->causes[0])
        error_set("no pair of devices works: %s", peer->pairing->causes);
    else
        error_set("none of its devices can be reached from those of this host");
    peer_sever(channel, peer);
}

bool pairing_take_note(struct channel *channel, struct peer *peer, const struct link_note *note)
{
    if (note->kind == NOTE_RAIL)
        return take_rail(channel, peer, &note->rail);
    if (note->kind == NOTE_UNREACHABLE) {
        give_up(channel, peer);
        return true;
    }
    return (note->kind == NOTE_ADDRESS || note->kind == NOTE_BROKEN) && follow(channel, peer, note);
}

void pairing_take_probe(struct channel *channel, struct peer *peer, const struct endpoint *endpoint,
                        uint32_t number)
{
    struct link *link = number < peer->link_count ? peer->links[number] : NULL;
    if (peer->gone || (link && link_has_failed(link)))
        return;
    if (!link || link->endpoint != endpoint || !link->steps.connected || link->steps.probe_came ||
        (!peer->pairing && link->epoch == 0)) {
        channel_fail_protocol(channel, peer, "sent a probe out of turn");
        return;
    }
    link_take_probe(channel, link);
    if (!peer->pairing)
        return;
    if (channel->owner.keeper && !peer->route->recovers)
        link_tell_keeper(channel, link, NEWS_WORKS); /* it may have been taken for a dead end */
    uint16_t own = link->own_rail, their = link->their_rail;
    log_at(XYLEM_LOG_DEBUG, "%s reaches %s from %s", name_rank(channel, channel->owner.self).text,
           name_rank(channel, peer->rank).text, link_name(link).text);
    if (peer_is_led_from_here(channel, peer) && !channel->closing && !peer->leaving)
        for (unsigned made = links_between(peer, own, their); made < peer->route->queue_pairs; made++)
            open_link(channel, peer, own, their);
}

static bool has_untried_link(const struct peer *peer, bool unanswered_only)
{
    for (uint32_t i = 0; i < peer->link_count; i++) {
        const struct link *link = peer->links[i];
        if (link->state == LINK_OPENING && link->epoch == 0 && !(unanswered_only && link->steps.has_address))
            return true;
    }
    return false;
}

static void warn_of_idle_devices(const struct channel *channel, const struct peer *peer)
{
    for (uint32_t i = 0; i < peer->pairing->first_pairs; i++) {
        const struct link *link = peer->links[i];
        if (pair_is_taken(peer, link->own_rail, link->their_rail, true) ||
            !route_claim_warning(peer->route, link->own_rail))
            continue;
        log_at(XYLEM_LOG_WARN,
               "%s reaches %s without the link from %s, which %s; check its cable and switch port, or "
               "leave it out of XYLEM_DEVICES",
               name_rank(channel, channel->owner.self).text, name_rank(channel, peer->rank).text,
               link_name(link).text, link_has_failed(link) ? "failed" : "is silent");
    }
}

static void tell_of_dead_ends(struct channel *channel, const struct peer *peer)
{
    for (uint32_t i = 0; channel->owner.keeper && i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        if (link->state != LINK_UP && !link_is_wanted(link))
            link_tell_keeper(channel, link, NEWS_LEADS_NOWHERE);
    }
}

static void settle(struct channel *channel, struct peer *peer)
{
    /* A transport may refuse a probe for as long as it cannot connect. */
    for (uint32_t i = 0; i < peer->link_count; i++)
        if (peer->links[i]->state != LINK_UP && !link_is_wanted(peer->links[i]))
            batch_drop_probe(channel, peer->links[i]);
    peer_set_settling(channel, peer, false);
}

void pairing_advance(struct channel *channel, struct peer *peer)
{
    struct pairing *pairing = peer->pairing;
    if (channel->closing && peer->primary) {
        settle(channel, peer);
        return;
    }
    bool untried = has_untried_link(peer, false);
    if (!has_list(pairing) || has_untried_link(peer, true) || (untried && clock_awake() < pairing->deadline))
        return;
    bool stands_by = peer->route->stands_by;
    if (stands_by && !peer->primary && peer_is_led_from_here(channel, peer) &&
        look_for_stand_in(channel, peer))
        return;
    bool is_reached = peer->primary || peer_has_wanted_link(peer);
    if (peer_is_led_from_here(channel, peer) && !stands_by &&
        pairing->round < (is_reached ? ROUND_CROSSWISE : ROUND_EVERY_PAIR)) {
        pairing->round++;
        pair_devices(channel, peer);
    } else if (is_reached) {
        warn_of_idle_devices(channel, peer);
        if (peer_is_led_from_here(channel, peer) && !peer->leaving)
            tell_of_dead_ends(channel, peer);
        settle(channel, peer);
    } else if (peer_is_led_from_here(channel, peer) && !untried) {
        peer_send_note(channel, peer, (struct link_note){.kind = NOTE_UNREACHABLE});
        give_up(channel, peer);
    } else if (peer_is_led_from_here(channel, peer) && route_claim_warning(peer->route, MAX_RAILS)) {
        log_at(XYLEM_LOG_WARN,
               "%s has no answer yet from %s on %s; check the cables, the addresses and any firewall "
               "(RoCE needs UDP port 4791)",
               name_rank(channel, channel->owner.self).text, name_rank(channel, peer->rank).text,
               route_name_devices(peer->route).text);
    }
}
