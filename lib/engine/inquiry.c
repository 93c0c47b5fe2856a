/* Finds the calls that stand still, warns of them, and fails them at their deadline. */
#include "engine/inquiry.h"

#include "control/account.h"
#include "engine/failure.h"
#include "engine/lane.h"
#include "engine/passage.h"
#include "engine/timing.h"
#include "util/log.h"

/* Each is cut to a share of a short timeout. */
static const double first_question_seconds = 0.25, warning_seconds = 60;

double inquiry_delay(const struct engine *engine)
{
    return fmin(first_question_seconds, engine->timeout / 8);
}

/* Lanes are in the order in which they started, and nothing earlier waits for anything later. */
static int awaited_peer(const struct engine *engine, const struct xylem_request *request)
{
    if (request_is_p2p(request))
        return request_peer(request);
    list_each(struct lane, lane, &engine->lanes)
        if (lane->request == request && lane_is_held_up(lane))
            return lane->awaited->peer;
    int holder = channel_backlogged_peer(engine->channel);
    return holder >= 0 ? holder : engine->group.rank;
}

/* A small send ends before it arrives, so only the two ends' counts tell a dead link from a send never made.
 */
static bool is_owed_messages(const struct engine *engine, int peer)
{
    const struct inquiry *inquiry = &engine->trouble.inquiries[SUBJECT_P2P];
    return inquiry->is_owed_messages && inquiry->wait.edge.rank == peer &&
           inquiry->taken == channel_position(engine->channel, peer).taken;
}

void inquiry_take_count(struct engine *engine, const struct mail *mail)
{
    struct inquiry *inquiry = &engine->trouble.inquiries[SUBJECT_P2P];
    uint32_t taken;
    if (!engine_is_running(engine) || !mail_read(mail, &taken, sizeof taken))
        return;
    if (mail->kind == MAIL_TAKEN && channel_position(engine->channel, mail->from).sent != taken) {
        group_send(&engine->group, mail->from, MAIL_UNDELIVERED, &taken, sizeof taken);
    } else if (mail->kind == MAIL_UNDELIVERED && inquiry->request && inquiry->wait.edge.rank == mail->from) {
        inquiry->is_owed_messages = true;
        inquiry->taken = taken;
    }
}

static enum hold hold_of(const struct xylem_request *request)
{
    if (request->attention != ATTENTION_WATCHING)
        return request->attention == ATTENTION_WAITING ? HOLD_BLOCKED : HOLD_POSTED;
    return request->ended || request_is_p2p(request) ? HOLD_WATCHED : HOLD_POLLED;
}

static struct stall stall_of(const struct engine *engine, const struct xylem_request *request,
                             const char *call)
{
    bool from_any = request_awaits_anyone(request), of_two = engine->group.size == 2;
    int peer = from_any && of_two ? 1 - engine->group.rank : awaited_peer(engine, request);
    bool is_p2p = request_is_p2p(request);
    struct stall stall = {.subject = is_p2p ? SUBJECT_P2P : SUBJECT_COLLECTIVE,
                          .sequence = is_p2p ? 0 : request->sequence,
                          .call = call,
                          .rank = from_any && !of_two ? -1 : peer,
                          .route = engine->route_of_rank[peer],
                          .link_is_suspect =
                              !channel_is_connected(engine->channel, peer) ||
                              (is_p2p && (request->phase == PHASE_BODY || is_owed_messages(engine, peer))),
                          .hold = hold_of(request),
                          .since = request->still_since,
                          .timeout = engine->timeout};
    /* Whoever waits for a later collective may be held up by the earliest. */
    if (!is_p2p)
        list_each(struct xylem_request, later, &engine->collectives)
            stall.hold = hold_of(later) > stall.hold ? hold_of(later) : stall.hold;
    return stall;
}

/* Ranks that made different calls may have chosen different algorithms, whose transfers never meet. */
static void send_claim(struct engine *engine, const struct xylem_request *request, int peer)
{
    int self = engine->group.rank;
    struct stalled_call call = {{request->sequence, request->signature.count, request->signature.shape, self},
                                call_pair_count(request_whole_call(request), true, self, peer),
                                call_pair_count(request_whole_call(request), false, self, peer)};
    group_send(&engine->group, peer, MAIL_CLAIM, &call, sizeof call);
}

static void describe(const struct engine *engine, const struct inquiry *inquiry, double seconds)
{
    pthread_mutex_lock(&engine->group.job->lock);
    wait_describe(&inquiry->wait, seconds);
    pthread_mutex_unlock(&engine->group.job->lock);
}

static double look_into(struct engine *engine, enum subject subject, const struct xylem_request *request,
                        double now)
{
    struct inquiry *inquiry = &engine->trouble.inquiries[subject];
    double timeout = engine->timeout,
           opens = request ? request->still_since + inquiry_delay(engine) : INFINITY;
    inquiry->request = now < opens ? NULL : request;
    if (!inquiry->request) {
        wait_close(&inquiry->wait);
        return opens;
    }
    struct phrase call = phrase("%s", operations[request->call.operation].name);
    call = subject == SUBJECT_P2P ? phrase("%s with tag %d", call.text, request->tag) : request_name(request);
    struct stall stall = stall_of(engine, request, call.text);
    struct wait_news news = wait_review(&inquiry->wait, &engine->group, &stall, now);
    inquiry->warned &= !news.is_new;
    if (news.asked && subject == SUBJECT_COLLECTIVE)
        send_claim(engine, request, stall.rank);
    inquiry->is_owed_messages &= !news.is_new;
    if (news.asked && subject == SUBJECT_P2P)
        group_send(&engine->group, stall.rank, MAIL_TAKEN,
                   &(uint32_t){channel_position(engine->channel, stall.rank).taken}, sizeof(uint32_t));
    if (news.peer_is_busy)
        timing_excuse_sends_to(engine, stall.rank);

    if (news.peer_is_absent) {
        engine_fail(engine, fail(XYLEM_ERR_PEER_LOST,
                                 "%s is lost: it no longer accepts connections; look at its output, its "
                                 "host's log and any firewall",
                                 group_name_rank(&engine->group, stall.rank).text));
    } else if (now >= stall.since + timeout && !request->moved) {
        /* The channel knows the cause better than the peer's silence tells it. */
        if (stall.rank >= 0 && channel_give_up_outage(engine->channel, stall.rank))
            return now;
        describe(engine, inquiry, timeout);
        engine_fail(engine, XYLEM_ERR_TIMEOUT);
    } else if (!inquiry->warned && now >= stall.since + fmin(warning_seconds, timeout / 2)) {
        inquiry->warned = true;
        describe(engine, inquiry, now - stall.since);
        log_at(XYLEM_LOG_WARN, "%s: %s: %s", group_number_rank(&engine->group, engine->group.rank).text,
               engine_name_request(engine, request).text, error_latest());
    }
    return fmin(news.look_again, stall.since + timeout);
}

double inquiry_check_deadlines(struct engine *engine, double now)
{
    /* Later collectives may only be waiting for their turn. */
    const struct xylem_request *collective = NULL;
    if (!list_empty(&engine->collectives))
        collective = timing_note_movement(list_first(&engine->collectives, struct xylem_request), now);
    double next = look_into(engine, SUBJECT_COLLECTIVE, collective, now);
    if (!engine_is_running(engine))
        return next;
    return fmin(next, look_into(engine, SUBJECT_P2P, timing_longest_still(engine, now), now));
}
