/* Times how long a peer has been out of reach, and ends an outage that lasts too long. */
#include "channel/outage.h"

#include "channel/breakdown.h"
#include "channel/recovery.h"
#include "util/clock.h"

bool peer_misses_writes(const struct peer *peer)
{
    return recovery_first_missing(peer) != peer->sent;
}

static void give_up(struct channel *channel, struct peer *peer)
{
    for (uint32_t i = 0; i < peer->link_count; i++)
        link_tell_keeper(channel, peer->links[i], NEWS_GIVEN_UP);
    peer_sever(channel, peer);
}

static void give_up_outage(struct channel *channel, struct peer *peer, double now)
{
    const struct link *link = peer->vigil.last_lost;
    error_set("from %s: %s; no link has worked for %s (XYLEM_LINK_TIMEOUT)", link_name(link).text,
              link->cause, phrase_seconds(now - peer->vigil.outage_since).text);
    give_up(channel, peer);
}

static double notes_cut_off_since(const struct channel *channel, const struct peer *peer)
{
    const struct link_keeper *keeper = channel->owner.keeper;
    return keeper->cut_off_since ? keeper->cut_off_since(channel->owner.context, peer->rank) : INFINITY;
}

/* Where notes and data both travel by TCP, a host that no note reaches has no link either. An adapter's link
 * may work without the notes' network, and fails by itself if it does not. */
static double cut_off_since(const struct channel *channel, const struct peer *peer)
{
    bool shares_fate = !device_can(peer->route->devices[0], XYLEM_DEVICE_WRITTEN_IS_DELIVERED);
    return shares_fate && (peer->vigil.has_asked || !peer->was_open) ? notes_cut_off_since(channel, peer)
                                                                     : INFINITY;
}

/* The links stay open, since they may yet work. */
static void report_cut_off(struct channel *channel, struct peer *peer)
{
    for (uint32_t i = 0; i < peer->link_count; i++) {
        struct link *link = peer->links[i];
        if (link->state == LINK_UP && !link->counts_down) {
            text_copy(link->cause, sizeof link->cause, "that host is not reached on any network");
            link_report_down(channel, link);
        }
    }
    peer->vigil.is_testing = true;
}

void outage_time(struct channel *channel, struct peer *peer, bool needed, double now)
{
    struct vigil *vigil = &peer->vigil;
    uint32_t first_missing = recovery_first_missing(peer);
    if (peer->primary && (first_missing == peer->sent || first_missing != vigil->first_missing))
        vigil->outage_since = INFINITY;
    if (!needed && !peer->primary && vigil->outage_since < INFINITY)
        vigil->outage_since = now;
    if (!needed)
        return;
    double limit = channel->owner.link_timeout;
    double cut_off_for = now - fmax(cut_off_since(channel, peer), vigil->asked_at);
    if (cut_off_for >= unanswered_seconds)
        report_cut_off(channel, peer);
    if (!peer->primary && now - vigil->outage_since >= limit) {
        give_up_outage(channel, peer, now);
    } else if (cut_off_for >= limit) {
        error_set("its host has not been reached on any network for %s (XYLEM_LINK_TIMEOUT)",
                  phrase_seconds(limit).text);
        give_up(channel, peer);
    }
}

static double hindered_since(const struct channel *channel, const struct peer *peer)
{
    if (!peer->route->recovers || peer->gone || peer->heard || peer->leaving || !peer_misses_writes(peer))
        return INFINITY;
    double since = fmin(peer->vigil.outage_since, notes_cut_off_since(channel, peer));
    for (uint32_t i = 0; i < peer->link_count; i++) {
        const struct link *link = peer->links[i];
        if (link->misses)
            since = fmin(since, link->overdue_since);
        if (link->state == LINK_CLOSING && link->trials == 0)
            since = fmin(since, link->since);
    }
    return since;
}

double channel_latest_hindrance(const struct channel *channel)
{
    double latest = -INFINITY;
    for (const struct peer *peer = channel->peers; peer; peer = peer->next) {
        double since = hindered_since(channel, peer);
        latest = since < INFINITY ? fmax(latest, since) : latest;
    }
    return latest;
}

bool channel_give_up_outage(struct channel *channel, int rank)
{
    struct peer *peer = channel->peer_at[rank];
    if (!peer || peer->primary || peer->gone || peer->vigil.outage_since == INFINITY)
        return false;
    give_up_outage(channel, peer, clock_awake());
    peer_fail_gone(channel, peer);
    return true;
}
