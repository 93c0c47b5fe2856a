/* Swaps one message with each of a few members over a route, with a bare channel and a group for its notes.
 */
#include "control/crossing.h"

#include "control/post.h"
#include "util/clock.h"

#include <stdlib.h>

enum {
    NAP_MILLISECONDS = 1
};

/* Time for every round of pairing, from the peer's first note. A dead adapter's own retries take far longer.
 */
static const double crossing_seconds = 8;

/* A peer that sends no note in this long has no control connection, and so could set no link up either. */
static const double first_note_seconds = 30;

/* The peer's time began a little later, and its links must not close under it. */
static const double grace_seconds = 1;

static void carry_note(void *context, int peer, const struct link_note *note)
{
    group_send(context, peer, MAIL_LINK_NOTE, note, sizeof *note);
}

static struct phrase name_rank(void *context, int rank)
{
    const struct group *group = context;
    return phrase("rank %d", group->member_of_rank[rank]);
}

static void ignore_alert(void *context)
{
    (void)context;
}

static xylem_status begin(struct crossing *crossing, struct group *group, const struct route *route,
                          const uint8_t *route_of_peer)
{
    static const struct channel_demand no_demand;
    crossing->group = group;
    crossing->deadline = clock_awake() + first_note_seconds;
    crossing->peer = group_rank_of(group, crossing->member);
    struct channel_owner owner = {.self = group->rank,
                                  .peer_count = group->size,
                                  .routes = route,
                                  .route_of_peer = route_of_peer,
                                  .failure = &crossing->failure,
                                  .stats = &crossing->stats,
                                  .demand = &no_demand,
                                  .carry = carry_note,
                                  .context = group,
                                  .name = name_rank};
    TRY(channel_create(&owner, &crossing->channel));
    crossing->receive = (struct transfer){.data = &crossing->received, .bytes = 1, .peer = crossing->peer};
    crossing->send = (struct transfer){
        .data = &crossing->sent, .bytes = 1, .peer = crossing->peer, .flags = TRANSFER_EXPECTED};
    channel_receive(crossing->channel, &crossing->receive);
    channel_send(crossing->channel, &crossing->send);
    return XYLEM_OK;
}

static void take_mail(struct crossing *crossing, const struct mail *mail)
{
    struct link_note note;
    if (mail->from != crossing->peer)
        return;
    if (mail->kind == MAIL_LINK_NOTE && !crossing->has_had_note) {
        crossing->has_had_note = true;
        crossing->deadline = clock_awake() + crossing_seconds;
    }
    if (mail->kind == MAIL_LINK_NOTE && crossing->failure.status == XYLEM_OK &&
        mail_read(mail, &note, sizeof note))
        channel_take_note(crossing->channel, crossing->peer, &note);
    crossing->peer_is_done |=
        mail->kind == MAIL_LEAVING || mail->kind == MAIL_PARTED || mail->kind == MAIL_FAILURE;
    /* Then no message will come, and there is no need to wait for one. */
    if (mail->kind == MAIL_FAILURE && crossing->failure.status == XYLEM_OK) {
        crossing->failure.status = XYLEM_ERR_TRANSPORT;
        text_append(crossing->failure.text, sizeof crossing->failure.text, "%.*s", (int)mail->bytes,
                    (const char *)mail->body);
    }
}

/* True if anything happened. */
static bool advance(struct crossing *crossing, bool is_late)
{
    bool moved = crossing->failure.status == XYLEM_OK && channel_progress(crossing->channel);
    if (crossing->failure.status == XYLEM_OK)
        channel_flush(crossing->channel);
    bool has_failed = crossing->failure.status != XYLEM_OK && !crossing->receive.done;
    bool has_settled = crossing->receive.done &&
                       (crossing->failure.status != XYLEM_OK || !channel_has_output(crossing->channel));
    if (!crossing->has_said_done && (is_late || has_failed || has_settled)) {
        crossing->has_said_done = true;
        group_send(crossing->group, crossing->peer, has_failed ? MAIL_FAILURE : MAIL_LEAVING,
                   crossing->failure.text, has_failed ? sizeof crossing->failure.text : 0);
    }
    return moved;
}

static void run(struct group *group, struct crossing *crossings, size_t count, double deadline)
{
    for (bool all_done = false; !all_done;) {
        bool moved = false;
        for (struct mail *mail; (mail = group_take_mail(group)); free(mail), moved = true)
            for (size_t i = 0; i < count; i++)
                take_mail(&crossings[i], mail);
        all_done = true;
        for (size_t i = 0; i < count; i++) {
            double overdue = clock_awake() - fmin(deadline, crossings[i].deadline);
            moved |= advance(&crossings[i], overdue >= 0);
            all_done &= crossings[i].has_said_done && (crossings[i].peer_is_done || overdue >= grace_seconds);
        }
        if (!moved && !all_done)
            poll(NULL, 0, NAP_MILLISECONDS);
    }
}

static void end(struct crossing *crossing, const struct route *route)
{
    if (!crossing->channel)
        return;
    crossing->was_heard = crossing->receive.done;
    crossing->rails = channel_rails_to(crossing->channel, crossing->peer);
    if (crossing->failure.status == XYLEM_OK)
        text_append(crossing->failure.text, sizeof crossing->failure.text, "nothing came through %s",
                    route_name_devices(route).text);
    channel_destroy(crossing->channel);
}

static xylem_status run_in_group(struct group *group, struct route *route, struct crossing *crossings,
                                 size_t count, double deadline)
{
    uint8_t *route_of_peer = calloc((size_t)group->size, sizeof *route_of_peer);
    if (!route_of_peer)
        return fail_no_memory("a trial of the network");
    /* A link that fails here is an answer, and is not to be replaced. */
    bool recovers = route->recovers;
    route->recovers = false;
    xylem_status status = XYLEM_OK;
    for (size_t i = 0; i < count && status == XYLEM_OK; i++)
        status = begin(&crossings[i], group, route, route_of_peer);
    if (status == XYLEM_OK)
        run(group, crossings, count, deadline);
    for (size_t i = 0; i < count; i++)
        end(&crossings[i], route);
    for (size_t i = 0; i < count; i++)
        if (crossings[i].failure.status == XYLEM_ERR_RESOURCE)
            status = fail(XYLEM_ERR_RESOURCE, "start-up: %s", crossings[i].failure.text);
    route->recovers = recovers;
    free(route_of_peer);
    return status;
}

xylem_status crossings_run(struct job *job, const struct charter *charter, struct route *route,
                           struct crossing *crossings, size_t count, double deadline)
{
    struct group group = {0};
    xylem_status status = group_open(&group, job, charter);
    if (status == XYLEM_OK) {
        post_open(&group, ignore_alert, NULL);
        status = run_in_group(&group, route, crossings, count, deadline);
        post_close(&group);
    }
    group_close(&group);
    group_free(&group);
    return status;
}
