/* Takes a link that has failed out of use, and closes it at both ends. */
#include "channel/breakdown.h"

#include "channel/batch.h"
#include "channel/recovery.h"
#include "util/clock.h"

/* A link that fails before it is steady flaps, and each flap doubles the pause before it is tried again. A
 * trial that fails is no flap. */
static const double first_pause_seconds = 0.25, longest_pause_seconds = 300;

struct phrase link_name(const struct link *link)
{
    return phrase("%s%s%s", own_info(link->peer, link->own_rail)->name,
                  link->their_device[0] ? " to its " : "", link->their_device);
}

bool link_has_sibling(const struct link *link)
{
    const struct peer *peer = link->peer;
    for (uint32_t i = 0; i < peer->link_count; i++)
        if (peer->links[i]->state == LINK_UP && !link_joins(peer->links[i], link_pair(link)))
            return true;
    return false;
}

void link_tell_keeper(struct channel *channel, struct link *link, enum link_news_kind kind)
{
    channel->owner.keeper->tell(channel->owner.context,
                                &(struct link_news){.kind = kind,
                                                    .pair = link_pair(link),
                                                    .own_device = own_info(link->peer, link->own_rail)->name,
                                                    .their_device = link->their_device,
                                                    .cause = link->cause,
                                                    .peer_knows = link->steps.their_end_closed,
                                                    .has_sibling = link_has_sibling(link)});
}

void link_report_down(struct channel *channel, struct link *link)
{
    if (!link->has_worked || link->counts_down)
        return;
    link->counts_down = true;
    channel->stats->link_failures++;
    channel->stats->links_down++;
    if (!link->steps.is_hearsay)
        link_tell_keeper(channel, link, NEWS_DOWN);
}

static void send_broken(struct channel *channel, const struct link *link)
{
    struct link_note note = {.kind = NOTE_BROKEN,
                             .link = link->number,
                             .senders_rail = link->own_rail,
                             .receivers_rail = link->their_rail,
                             .receipt = receipt_for(link->peer),
                             .has_worked = link->has_worked,
                             .is_hearsay = link->steps.is_hearsay,
                             .device_failed = link->steps.device_failed,
                             .cause = ""};
    text_copy(note.cause, sizeof note.cause, link->cause);
    peer_send_note(channel, link->peer, note);
}

/* The peer's own link may have worked where this end saw nothing come through, so this waits for its word. */
static void finish_closing(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    if (!link->steps.closed || !link->steps.their_end_closed)
        return;
    link->state = LINK_DOWN;
    link->since = clock_awake();
    if (!peer_has_wanted_link(peer) && !(peer->pairing && peer->settling)) {
        error_set("%s", link->cause);
        peer_sever(channel, peer);
        return;
    }
    channel->next_look = 0; /* a trial may be due at once */
    link_report_down(channel, link);
    recovery_count_losses(channel, link);
    recovery_resend(channel, peer);
}

void link_closed(struct channel *channel, struct link *link)
{
    link->handle = NULL;
    link->steps.closed = true;
    if (link->peer->gone)
        return;
    recovery_ground_flights(channel, link);
    send_broken(channel, link);
    finish_closing(channel, link);
}

static void withdraw(struct channel *channel, struct link *link, double now)
{
    struct peer *peer = link->peer;
    link->flaps = link->epoch > 0 && !link_is_steady(link, now) ? link->flaps + 1 : 0;
    if (link_is_steady(link, now))
        link->false_alarms = 0;
    link->next_trial = now + fmin(first_pause_seconds * exp2(link->flaps), longest_pause_seconds);
    channel->stats->links -= peer->open;
    peer_choose_primary(peer);
    if (peer->primary)
        return;
    channel->stats->peers -= peer->open;
    peer_set_open(peer, false);
    if (peer->route->stands_by && peer->pairing)
        peer_set_settling(channel, peer, true);
}

static void begin_closing(struct channel *channel, struct link *link, bool was_up)
{
    struct peer *peer = link->peer;
    double now = clock_awake();
    link->state = LINK_CLOSING;
    link->steps.device_failed |= link->endpoint->failed;
    if (was_up)
        withdraw(channel, link, now);
    link->since = now;
    if (!peer->primary && (was_up || (link_is_wanted(link) && peer->vigil.outage_since == INFINITY))) {
        peer->vigil.outage_since = fmin(peer->vigil.outage_since, now);
        peer->vigil.last_lost = link;
    }
    if (!peer->pairing)
        peer_set_settling(channel, peer, false);
    channel->has_chores = true;
    if (!link->handle)
        link_closed(channel, link);
    else if (!link->endpoint->failed)
        link->endpoint->transport->close_link(link->handle);
}

void link_failed(struct channel *channel, struct link *link)
{
    struct peer *peer = link->peer;
    if (link_has_failed(link) || peer->gone)
        return;
    bool was_up = link->state == LINK_UP;
    /* A trial's failure says less than the one that it follows. */
    if (!link->counts_down)
        text_copy(link->cause, sizeof link->cause, error_latest());
    if (peer->pairing)
        error_set("from %s: %s", link_name(link).text, error_latest());
    bool is_spent = channel->said_goodbye && peer->heard;
    if (is_spent || (!peer->route->recovers && (was_up || !peer->pairing))) {
        link->state = was_up ? LINK_UP : LINK_DOWN; /* what has landed is yet to be taken */
        peer_sever(channel, peer);
        return;
    }
    if (peer->pairing && link->epoch == 0 && !was_up) {
        char *causes = peer->pairing->causes;
        text_append(causes, sizeof peer->pairing->causes, "%s%s", causes[0] ? "; " : "", error_latest());
    }
    batch_drop(channel, link);
    if (peer->route->recovers) {
        begin_closing(channel, link, was_up);
    } else {
        link->state = LINK_DOWN;
        send_broken(channel, link);
    }
}

bool link_take_broken(struct channel *channel, struct link *link, const struct link_note *note)
{
    bool recovers = link->peer->route->recovers;
    if (recovers && (link->state == LINK_DOWN || !recovery_take_receipt(channel, link->peer, note->receipt)))
        return false;
    link->steps.their_end_closed = true;
    link->steps.is_hearsay |= note->is_hearsay != 0;
    link->steps.device_failed |= recovers && note->device_failed;
    link->has_worked |= recovers && note->has_worked;
    if (link->state == LINK_CLOSING) {
        finish_closing(channel, link);
    } else {
        error_set("it failed at the other end: %.*s", (int)sizeof note->cause, note->cause);
        link_failed(channel, link);
    }
    return true;
}

static void for_links_of(struct channel *channel, const struct endpoint *endpoint,
                         void (*apply)(struct channel *channel, struct link *link))
{
    struct error_text cause = error_copy();
    for (struct peer *peer = channel->peers; peer; peer = peer->next)
        for (uint32_t i = 0; i < peer->link_count; i++)
            if (peer->links[i]->endpoint == endpoint && peer->links[i]->handle) {
                error_set("%s", cause.text);
                apply(channel, peer->links[i]);
            }
}

void endpoint_failed(struct channel *channel, struct endpoint *endpoint)
{
    if (!endpoint->route->multi_link && !endpoint->route->recovers) {
        channel_fail(channel, NULL, XYLEM_ERR_TRANSPORT);
        return;
    }
    endpoint->failed = channel->has_wreckage = true;
    for_links_of(channel, endpoint, link_failed);
}

/* The next link that needs it opens the device afresh, since the adapter may have been made anew. */
void endpoints_close_failed(struct channel *channel)
{
    for (size_t i = channel->open_endpoint_count; i-- > 0;) {
        struct endpoint *endpoint = channel->open_endpoints[i];
        if (!endpoint->failed || !endpoint->route->recovers)
            continue;
        endpoint->transport->close_endpoint(endpoint->handle);
        channel->stats->endpoints_closed++;
        channel->open_endpoints[i] = channel->open_endpoints[--channel->open_endpoint_count];
        for_links_of(channel, endpoint, link_closed);
        device_detach(endpoint->device, true);
        endpoint->device = NULL;
        endpoint->handle = NULL;
        endpoint->failed = false;
    }
}
