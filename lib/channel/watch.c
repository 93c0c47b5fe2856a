/* Finds the links that have gone silent, and tries dead ones again.
 *
 * An end that has needed its peer from one look to the next, and got nothing, swaps receipts with it.
 * Whichever end then has writes that are missing keeps asking. The answers show that the peer is running, and
 * which links still deliver, so a link that keeps missing the same write is the one at fault. A job that
 * moves sends none of these notes, and one that stands still on sound links sends a few.
 *
 * A dead cable carries the links to many peers, which a call would otherwise run into one after the other. So
 * an end that waits tests that peer's links, and at the first sign of a fault it tests all. */
#include "channel/watch.h"

#include "channel/breakdown.h"
#include "channel/link.h"
#include "channel/outage.h"
#include "channel/outbox.h"
#include "channel/recovery.h"
#include "channel/shipments.h"
#include "util/clock.h"

static const double look_seconds = 0.2, seconds_between_tests_of_all = 3;

/* How long a write may be missing, and in how many answers. Closing a link that was only slow costs little
 * while a sibling delivers, and more if it is the last. Each false alarm doubles the time. */
static const struct tolerance {
    double seconds;
    unsigned misses;
    double most_for_retransmitting; /* past this, a sibling is quicker than the adapter's own retry */
} beside_a_sibling = {1, 3, 2.5}, alone = {4, 10, INFINITY};
static const double retransmissions_allowed = 2.5, most_factor_beside_a_sibling = 8;

/* After each trial that fails, the next waits a little longer and gets a second more, in case the path is
 * slow. The longest trial and the longest pause bound how long a mended link stays unused. */
static const double shortest_trial_seconds = 2, longest_trial_seconds = 5;
static const double pause_step_seconds = 0.25, longest_pause_seconds = 1;

static bool is_needed(const struct channel *channel, const struct peer *peer)
{
    return !keyed_empty(&peer->receives) || !keyed_empty(&peer->receives_p2p) || !keyed_empty(&peer->sends) ||
           !list_empty(&peer->queue) || !list_empty(&peer->offers) || peer->flying || peer_awaits_ack(peer) ||
           channel->owner.demand->p2p_from_any || peer->leaving || (channel->said_goodbye && !peer->heard);
}

/* A lone link has nothing to give way to. */
static void test_links(struct channel *channel, struct peer *peer)
{
    for (uint32_t i = 0; i < peer->link_count && !peer->leaving && !channel->closing; i++) {
        struct link *link = peer->links[i];
        if (link->state == LINK_UP && link_has_sibling(link)) {
            outbox_test_link(channel, link);
            peer->vigil.is_testing = channel->has_chores = true;
        }
    }
}

static void test_all_links(struct channel *channel, double now)
{
    if (now < channel->next_test_of_all)
        return;
    channel->next_test_of_all = now + seconds_between_tests_of_all;
    for (struct peer *peer = channel->peers; peer; peer = peer->next)
        if (peer->route->recovers && !peer->vigil.is_testing)
            test_links(channel, peer);
}

static void count_miss(struct link *link)
{
    struct peer *peer = link->peer;
    const struct vigil *vigil = &peer->vigil;
    for (uint32_t sequence = recovery_first_missing(peer); (int32_t)(vigil->sent_when_asked - sequence) > 0;
         sequence++) {
        const struct flight *flight = flight_at(peer, sequence);
        if (flight->link != link || flight->lost || !recovery_is_missing(peer, sequence))
            continue;
        if (link->misses == 0 || link->overdue != sequence) {
            link->misses = 0;
            link->overdue = sequence;
            link->overdue_since = vigil->asked_at;
        }
        link->misses++;
        return;
    }
    link->misses = 0;
}

static bool has_sibling_that_delivers(const struct link *link)
{
    const struct peer *peer = link->peer;
    for (uint32_t i = 0; i < peer->link_count; i++)
        if (peer->links[i] != link && peer->links[i]->state == LINK_UP && peer->links[i]->misses <= 1)
            return true;
    return false;
}

static void judge(struct channel *channel, struct link *link, double now)
{
    bool has_sibling = has_sibling_that_delivers(link);
    struct tolerance tolerance = has_sibling ? beside_a_sibling : alone;
    if (link->misses == 0 && link->state == LINK_UP && link->counts_down)
        link_has_delivered(channel, link);
    if (link->misses == 2)
        test_all_links(channel, now);
    double seconds = now - link->overdue_since;
    if (link->misses < tolerance.misses)
        return;
    double retransmitting = retransmissions_allowed * link->endpoint->device->info.retransmit_seconds;
    double usual = fmax(tolerance.seconds, fmin(retransmitting, tolerance.most_for_retransmitting));
    double factor = link_is_steady(link, link->overdue_since) ? 1 : exp2(link->false_alarms);
    if (seconds < usual * (has_sibling ? fmin(factor, most_factor_beside_a_sibling) : factor))
        return;
    error_set("a write has not arrived in %s, although the peer is running", phrase_seconds(seconds).text);
    link->was_silent = true;
    link_failed(channel, link);
}

static void send_receipt(struct channel *channel, const struct peer *peer, enum link_note_kind kind)
{
    peer_send_note(channel, peer, (struct link_note){.kind = kind, .receipt = receipt_for(peer)});
}

bool watch_take_note(struct channel *channel, struct peer *peer, const struct link_note *note)
{
    if (!recovery_take_receipt(channel, peer, note->receipt))
        return false;
    if (note->kind == NOTE_QUERY) {
        send_receipt(channel, peer, NOTE_RECEIPT);
        return true;
    }
    peer->vigil.has_asked = false;
    for (uint32_t i = 0; i < peer->link_count; i++)
        count_miss(peer->links[i]);
    for (uint32_t i = 0; i < peer->link_count; i++)
        if (!link_has_failed(peer->links[i]))
            judge(channel, peer->links[i], clock_awake());
    return true;
}

/* Returns true if it needs another look. */
static bool ask_if_in_doubt(struct channel *channel, struct peer *peer, bool needed, double now)
{
    struct vigil *vigil = &peer->vigil;
    bool is_still = needed && vigil->was_needed && vigil->taken == peer->taken;
    vigil->is_waiting &= is_still;
    vigil->was_needed = needed;
    vigil->taken = peer->taken;
    bool begins_to_wait = is_still && !vigil->is_waiting && !vigil->has_asked;
    if (begins_to_wait && !vigil->is_testing)
        test_links(channel, peer);
    else if (vigil->has_asked && now - vigil->asked_at < 2 * look_seconds)
        test_all_links(channel, now); /* the fault may have struck the notes' way too */
    vigil->is_testing &= peer_misses_writes(peer);
    bool doubts = (is_still || vigil->is_testing || vigil->is_awaited || vigil->outage_since < INFINITY) &&
                  peer_misses_writes(peer);
    if (!vigil->has_asked && peer->primary && (doubts || begins_to_wait)) {
        vigil->is_waiting = is_still;
        vigil->has_asked = true;
        vigil->asked_at = now;
        vigil->sent_when_asked = peer->sent;
        send_receipt(channel, peer, NOTE_QUERY);
    }
    channel->has_chores |= doubts && peer->primary;
    return needed && (!vigil->is_waiting || vigil->has_asked);
}

static double trial_seconds(const struct link *link)
{
    return link->epoch == 0 ? longest_trial_seconds
                            : fmin(shortest_trial_seconds + link->trials - 1, longest_trial_seconds);
}

static bool is_due_for_trial(const struct link *link, double now)
{
    /* With no link at all, even one that flaps is better than waiting. */
    double pause = fmin(pause_step_seconds * link->trials, longest_pause_seconds);
    return now >= link->since + pause && (now >= link->next_trial || !link->peer->primary);
}

static void tend(struct channel *channel, struct link *link, double now)
{
    const struct peer *peer = link->peer;
    if (link->state == LINK_UP && link->counts_down && !peer->vigil.has_asked && !peer_misses_writes(peer))
        link_has_delivered(channel, link);
    if (link->state == LINK_UP || (!link_is_wanted(link) && link->state != LINK_CLOSING))
        return;
    channel->has_chores = true;
    bool is_of_use = !channel->closing || !peer->primary;
    if (link->state == LINK_CLOSING && now >= link->since + unanswered_seconds) {
        link_report_down(channel, link);
    } else if (link->state == LINK_OPENING && !is_of_use) {
        link->steps.is_hearsay = true;
        error_set("its communicator is closing");
        link_failed(channel, link);
    } else if (link->state == LINK_OPENING && link->steps.has_address &&
               peer_is_led_from_here(channel, peer) && now >= link->since + trial_seconds(link)) {
        error_set("nothing came through while connecting");
        link_failed(channel, link);
    } else if (link->state == LINK_DOWN && is_of_use && peer_is_led_from_here(channel, peer) &&
               is_due_for_trial(link, now)) {
        link_reopen(channel, link);
    }
}

double channel_watch_links(struct channel *channel, double now)
{
    if (!channel->recovers)
        return INFINITY;
    if (now < channel->next_look)
        return channel->next_look;
    bool looks_again = false;
    channel->has_chores = false;
    for (struct peer *peer = channel->peers; peer && !channel_failed(channel); peer = peer->next) {
        if (!peer->route->recovers || peer->gone || peer->severed)
            continue;
        bool needed = is_needed(channel, peer);
        for (uint32_t i = 0; i < peer->link_count; i++)
            tend(channel, peer->links[i], now);
        looks_again |= ask_if_in_doubt(channel, peer, needed, now);
        outage_time(channel, peer, needed, now);
    }
    channel->next_look = now + look_seconds;
    return channel_failed(channel) ? now : looks_again || channel->has_chores ? channel->next_look : INFINITY;
}

void channel_take_hearsay(struct channel *channel, struct device_pair pair)
{
    const struct peer *peer = pair.peer < 0 ? NULL : channel->peer_at[pair.peer];
    for (uint32_t i = 0; peer && i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        if (link->state == LINK_UP && link_joins(link, pair) && link_has_sibling(link)) {
            link->steps.is_hearsay = true;
            error_set("another link between these devices has failed");
            link_failed(channel, link);
        }
    }
    if (channel->recovers)
        test_all_links(channel, clock_awake());
}
