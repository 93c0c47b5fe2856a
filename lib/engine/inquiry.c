/* Finds out who holds up a request that stands still, warns of it, and fails it at its deadline.
 *
 * A stalled rank asks the peer that it waits for. A peer that is stalled itself passes on whom it blames, so
 * all ranks come to name the far end of the chain. A healthy job sends none of this. */
#include "engine/inquiry.h"

#include "engine/failure.h"
#include "engine/lane.h"
#include "engine/mismatch.h"
#include "engine/signature.h"
#include "util/clock.h"
#include "util/log.h"

#include <inttypes.h>

/* Each is cut to a share of a short timeout. */
static const double first_question_seconds = 0.25, question_seconds = 1, silence_seconds = 2,
                    warning_seconds = 60;

struct answer {
    uint64_t subject, latest;
    uint64_t busy; /* it is receiving large messages, and others wait their turn */
    struct blame blame;
};

static struct blame own_blame(const struct engine *engine)
{
    const struct inquiry *collective = &engine->trouble.inquiries[SUBJECT_COLLECTIVE];
    const struct inquiry *p2p = &engine->trouble.inquiries[SUBJECT_P2P];
    const struct xylem_request *stalled = engine_find_collective(engine, collective->sequence);
    if (collective->since > 0 && stalled && !stalled->moved)
        return collective->blame;
    /* A receive that is merely posted holds nobody up. */
    return p2p->since > 0 && !list_empty(&engine->p2p) && engine->driven ? p2p->blame : (struct blame){0};
}

static void answer(struct engine *engine, int rank, enum subject subject)
{
    struct answer answer = {subject, engine->sequence, engine->bodies > 0, own_blame(engine)};
    group_send(&engine->group, rank, MAIL_ANSWER, &answer, sizeof answer);
}

/* Those that asked hear of a culprit at once, so the news crosses a long chain at the network's speed. */
static void set_blame(struct engine *engine, struct inquiry *inquiry, struct blame blame)
{
    bool is_news = blame.kind != inquiry->blame.kind || blame.rank != inquiry->blame.rank;
    inquiry->blame = blame;
    if (!is_news || (blame.kind != BLAME_SILENT && blame.kind != BLAME_LATE))
        return;
    for (int rank = 0; rank < engine->group.size; rank++) {
        for (int subject = 0; subject < SUBJECT_COUNT; subject++)
            if (engine->trouble.ranks[rank].asked >> subject & 1)
                answer(engine, rank, subject);
        engine->trouble.ranks[rank].asked = 0;
    }
}

static void check_pair(struct engine *engine, const struct question *question, int rank)
{
    const struct xylem_request *request = engine_find_collective(engine, question->claim.sequence);
    if (!request || !operations[request->call.operation].pairwise ||
        question->claim.shape != request->signature.shape)
        return;
    struct signature ours = request->signature, theirs = ours;
    ours.count = call_pair_count(&request->call, false, engine->group.rank, rank);
    theirs.count = question->sends;
    if (ours.count == theirs.count) {
        ours.count = call_pair_count(&request->call, true, engine->group.rank, rank);
        theirs.count = question->expects;
    }
    if (ours.count != theirs.count)
        mismatch_fail(engine, request->base_tag, rank, theirs, ours);
}

void inquiry_take_question(struct engine *engine, const struct mail *mail)
{
    struct question question;
    if (!mail_read(mail, &question, sizeof question) || question.subject >= SUBJECT_COUNT)
        return;
    question.claim.rank = mail->from;
    mismatch_check_claim(engine, question.claim);
    check_pair(engine, &question, mail->from);
    if (engine->failure != XYLEM_OK)
        return;
    engine->trouble.ranks[mail->from].asked |= 1 << question.subject;
    answer(engine, mail->from, (enum subject)question.subject);
}

static bool is_plausible(const struct engine *engine, struct blame blame)
{
    int size = engine->group.size;
    return blame.kind > BLAME_UNKNOWN && blame.kind <= BLAME_BLOCKED && blame.hops < (uint32_t)size &&
           blame.rank >= 0 && blame.rank < size && blame.rank != engine->group.rank && blame.waiter >= 0 &&
           blame.waiter < size && blame.route < engine->group.job->route_count;
}

static const struct route *route_to(const struct engine *engine, int rank)
{
    return &engine->group.job->routes[engine->route_of_rank[rank]];
}

void inquiry_take_answer(struct engine *engine, const struct mail *mail)
{
    struct answer answer;
    if (!mail_read(mail, &answer, sizeof answer) || answer.subject >= SUBJECT_COUNT)
        return;
    struct inquiry *inquiry = &engine->trouble.inquiries[answer.subject];
    if (inquiry->since == 0 || inquiry->peer != mail->from)
        return;
    inquiry->unanswered_since = INFINITY;
    list_each(struct xylem_request, request, &engine->p2p)
        request->moved |=
            answer.busy && request->phase == PHASE_ANNOUNCED && request_peer(request) == mail->from;
    struct blame blame = {.kind = answer.latest < inquiry->sequence ? BLAME_LATE : BLAME_BLOCKED,
                          .rank = mail->from,
                          .waiter = engine->group.rank,
                          .route = engine->route_of_rank[mail->from],
                          .sequence = inquiry->sequence,
                          .latest = answer.latest};
    if (answer.subject == SUBJECT_P2P)
        blame.kind = BLAME_UNMATCHED;
    /* Of two links that carry nothing, the one through a network is the likelier cause. */
    bool own_link_is_suspect = blame.kind == BLAME_BLOCKED && answer.blame.kind == BLAME_BLOCKED &&
                               !route_to(engine, mail->from)->maps;
    if (is_plausible(engine, answer.blame) && !own_link_is_suspect) {
        blame = answer.blame;
        blame.hops++;
    }
    set_blame(engine, inquiry, blame);
}

static void ask(struct engine *engine, enum subject subject, const struct xylem_request *request, double now)
{
    struct inquiry *inquiry = &engine->trouble.inquiries[subject];
    struct question question = {.subject = subject};
    if (subject == SUBJECT_COLLECTIVE) {
        question.claim = (struct claim){request->sequence, request->signature.count, request->signature.shape,
                                        engine->group.rank};
        question.sends = call_pair_count(&request->call, true, engine->group.rank, inquiry->peer);
        question.expects = call_pair_count(&request->call, false, engine->group.rank, inquiry->peer);
    }
    group_send(&engine->group, inquiry->peer, MAIL_QUESTION, &question, sizeof question);
    inquiry->asked_at = now;
    inquiry->unanswered_since = fmin(inquiry->unanswered_since, now);
}

/* Leaves the account in the thread's last error. */
static void describe(const struct engine *engine, const struct inquiry *inquiry,
                     const struct xylem_request *request, double seconds)
{
    struct blame blame = inquiry->blame;
    struct phrase who = group_name_rank(&engine->group, blame.kind ? blame.rank : inquiry->peer),
                  waited = phrase_seconds(seconds);
    if (blame.kind == BLAME_SILENT) {
        error_set("%s is not answering after %s; it may be stopped, swapped out or cut off from the network",
                  who.text, waited.text);
    } else if (blame.kind == BLAME_LATE) {
        error_set("%s is alive but has not made call #%" PRIu64 " after %s; %s", who.text, blame.sequence,
                  waited.text,
                  blame.latest ? phrase("its last was #%" PRIu64, blame.latest).text : "it has made none");
    } else if (blame.kind == BLAME_UNMATCHED) {
        error_set("%s is alive but has not made the send or receive that rank %d waits for after %s; check "
                  "the peers and tags",
                  who.text, blame.waiter, waited.text);
    } else if (blame.kind == BLAME_BLOCKED) {
        const struct route *route = &engine->group.job->routes[blame.route];
        error_set("%s is alive and has made call #%" PRIu64
                  ", but nothing has passed between it and rank %d for %s, by %s on %s; "
                  "check the link, its MTU, and any firewall (RoCE needs UDP port 4791)",
                  who.text, blame.sequence, blame.waiter, waited.text,
                  route->device_count ? route->devices[0]->transport->name : "a transport",
                  route->device_count ? route_name_devices(route).text : "their hosts");
    } else {
        error_set("nothing has come from %s for %s", request_awaits_anyone(request) ? "any rank" : who.text,
                  waited.text);
    }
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

static void warn(const struct engine *engine, const struct inquiry *inquiry,
                 const struct xylem_request *request, double now)
{
    describe(engine, inquiry, request, now - inquiry->since);
    log_at(XYLEM_LOG_WARN, "rank %d: %s: %s", engine->group.rank, request_name(request).text, error_latest());
}

static double look_into(struct engine *engine, enum subject subject, const struct xylem_request *request,
                        double now)
{
    struct inquiry *inquiry = &engine->trouble.inquiries[subject];
    double timeout = engine->timeout,
           opens = request ? request->still_since + fmin(first_question_seconds, timeout / 8) : INFINITY;
    if (!request || now < opens) {
        inquiry->since = 0;
        return opens;
    }
    int peer = awaited_peer(engine, request);
    if (inquiry->since != request->still_since || inquiry->peer != peer)
        *inquiry = (struct inquiry){.since = request->still_since,
                                    .peer = peer,
                                    .sequence = subject == SUBJECT_COLLECTIVE ? request->sequence : 0,
                                    .asked_at = -INFINITY,
                                    .unanswered_since = INFINITY};

    /* No second question piles up behind one that is unanswered. */
    double period = fmin(question_seconds, timeout / 8);
    if (peer != engine->group.rank && now >= inquiry->asked_at + period &&
        inquiry->unanswered_since == INFINITY)
        ask(engine, subject, request, now);
    if (now >= inquiry->unanswered_since + fmin(silence_seconds, timeout / 4))
        set_blame(engine, inquiry,
                  (struct blame){.kind = BLAME_SILENT, .rank = peer, .waiter = engine->group.rank});

    if (now >= inquiry->since + timeout) {
        describe(engine, inquiry, request, timeout);
        engine_fail(engine, XYLEM_ERR_TIMEOUT);
    } else if (!inquiry->warned && now >= inquiry->since + fmin(warning_seconds, timeout / 2)) {
        inquiry->warned = true;
        warn(engine, inquiry, request, now);
    }
    return fmin(now + period / 4, inquiry->since + timeout);
}

static struct xylem_request *note_movement(struct xylem_request *request, double now)
{
    if (request->moved)
        request->still_since = now;
    request->moved = false;
    return request;
}

/* A receive may be posted long before its send, or the other way round, while the job goes on. */
static bool may_stand_still(const struct xylem_request *p2p, bool job_goes_on)
{
    if (p2p->phase == PHASE_ANNOUNCED && p2p->call.operation == OPERATION_RECV)
        return true; /* it waits its turn behind other messages */
    return p2p->phase != PHASE_BODY &&
           (p2p->attention == ATTENTION_NONE || (p2p->attention == ATTENTION_WATCHING && job_goes_on));
}

double inquiry_check_deadlines(struct engine *engine, double now)
{
    /* Later collectives may only be waiting for their turn. */
    const struct xylem_request *collective = NULL, *p2p = NULL;
    if (!list_empty(&engine->collectives))
        collective = note_movement(list_first(&engine->collectives, struct xylem_request), now);
    double next = look_into(engine, SUBJECT_COLLECTIVE, collective, now);

    struct trouble *trouble = &engine->trouble;
    bool job_goes_on = trouble->p2p_ended || trouble->sequence_seen != engine->sequence;
    trouble->p2p_ended = false;
    trouble->sequence_seen = engine->sequence;
    list_each(struct xylem_request, request, &engine->p2p) {
        request->moved |= may_stand_still(request, job_goes_on);
        note_movement(request, now);
        if (!p2p || request->still_since < p2p->still_since)
            p2p = request;
    }
    return fmin(next, look_into(engine, SUBJECT_P2P, p2p, now));
}
