/* Settles why a communicator has failed, ends its requests, and tells the other ranks the first cause. */
#include "engine/engine.h"

#include "util/clock.h"

#include <string.h>

/* A broken link, or a peer that has gone, is often only the effect of a failure whose news is still on its
 * way. */
static const double suspicion_seconds = 0.3;

/* A process may exit without destroying its communicator. Calls that no longer need it get time to end. */
static const double mourning_seconds = 0.2;

struct failure_news {
    uint32_t status;
    char text[ERROR_TEXT_BYTES];
};

void engine_end_all(struct engine *engine, xylem_status status, const char *text)
{
    if (engine->failure != XYLEM_OK)
        return;
    engine->failure = status;
    text_copy(engine->failure_text, sizeof engine->failure_text, text);
    engine->trouble.verdict.status = XYLEM_OK;
    channel_destroy(engine->channel);
    engine->channel = NULL;
    engine->unstarted = NULL;
    list_each_safe(struct xylem_request, request, &engine->collectives)
        engine_end_request(engine, request, status);
    list_each_safe(struct xylem_request, request, &engine->messages)
        engine_end_request(engine, request, status);
    messages_forget_kept(engine);
    track_flush(engine->track);
}

static void send_news(struct engine *engine, int rank, xylem_status status, const char *text)
{
    struct rank_news *news = &engine->trouble.ranks[rank];
    if (news->told || news->fate != FATE_PRESENT)
        return;
    news->told = true;
    struct failure_news failure = {.status = status};
    text_copy(failure.text, sizeof failure.text, text);
    group_send(&engine->group, rank, MAIL_FAILURE, &failure, sizeof failure);
}

void failure_tell(struct engine *engine, int rank)
{
    send_news(engine, rank, engine->failure, engine->failure_text);
}

/* The news goes out before the links close, and to every rank that would see this process exit. */
static void fail_with(struct engine *engine, xylem_status status, const char *cause)
{
    if (engine->failure != XYLEM_OK)
        return;
    char text[ERROR_TEXT_BYTES];
    text_copy(text, sizeof text, cause);
    for (int rank = 0; rank < engine->group.size; rank++)
        if (group_is_in_touch(&engine->group, rank))
            send_news(engine, rank, status, text);
    engine_end_all(engine, status, text);
    error_set("%s", text);
}

void engine_fail(struct engine *engine, xylem_status status)
{
    fail_with(engine, status, error_latest());
}

void engine_fail_here(struct engine *engine, xylem_status status)
{
    if (engine->failure == XYLEM_OK)
        engine_fail(engine, fail(status, "%s: %s", group_name_rank(&engine->group, engine->group.rank).text,
                                 error_latest()));
}

void failure_take_news(struct engine *engine, const struct mail *mail)
{
    struct failure_news failure;
    if (!mail_read(mail, &failure, sizeof failure) || failure.status < XYLEM_ERR_MISMATCH ||
        failure.status > XYLEM_ERR_TRANSPORT)
        return;
    failure.text[sizeof failure.text - 1] = '\0';
    engine->trouble.ranks[mail->from].told = true;
    fail_with(engine, failure.status, failure.text);
}

static void set_verdict(struct engine *engine, xylem_status status, double delay, bool is_death)
{
    struct verdict *verdict = &engine->trouble.verdict;
    *verdict = (struct verdict){.status = status, .due = clock_now() + delay, .is_death = is_death};
    text_copy(verdict->text, sizeof verdict->text, error_latest());
}

void failure_check_verdict(struct engine *engine, double now)
{
    const struct verdict *verdict = &engine->trouble.verdict;
    if (verdict->status != XYLEM_OK &&
        (now >= verdict->due || (verdict->is_death && engine->report.status != XYLEM_OK)))
        fail_with(engine, verdict->status, verdict->text);
}

static void suspect(struct engine *engine)
{
    const struct channel_report *report = &engine->report;
    struct phrase peer = group_name_rank(&engine->group, report->peer);
    if (report->status == XYLEM_ERR_PEER_LOST || engine->trouble.ranks[report->peer].fate == FATE_LEFT) {
        error_set("%s has left the communicator, while rank %d still needed it", peer.text,
                  engine->group.rank);
        set_verdict(engine, XYLEM_ERR_PEER_LOST, suspicion_seconds, false);
    } else {
        error_set("the link from %s to %s failed: %s",
                  group_name_rank(&engine->group, engine->group.rank).text, peer.text, report->text);
        set_verdict(engine, report->status, suspicion_seconds, false);
    }
    inquiry_knock(engine, report->peer);
}

void failure_from_channel(struct engine *engine)
{
    const struct channel_report *report = &engine->report;
    if (report->status == XYLEM_ERR_MISMATCH) {
        mismatch_fail(engine, report->tag, report->peer, report->theirs, report->ours);
        return;
    }
    if (report->peer < 0 || report->status == XYLEM_ERR_RESOURCE) {
        engine_fail_here(engine, fail(report->status, "%s", report->text));
        return;
    }
    mismatch_check_unmatched(engine);
    if (engine->failure == XYLEM_OK && engine->trouble.verdict.status == XYLEM_OK)
        suspect(engine);
    failure_check_verdict(engine, clock_now());
}

void failure_take_fate(struct engine *engine, int rank, enum fate fate)
{
    struct rank_news *news = &engine->trouble.ranks[rank];
    /* What becomes of a rank after it has left is no concern of this communicator's. */
    if (fate <= news->fate || news->fate == FATE_LEFT || rank == engine->group.rank)
        return;
    news->fate = (uint8_t)fate;
    if (fate == FATE_LEFT)
        return;
    struct fate_news gossip = {rank, fate};
    for (int other = 0; other < engine->group.size; other++)
        if (group_is_neighbour(&engine->group, other) && engine->trouble.ranks[other].fate == FATE_PRESENT)
            group_send(&engine->group, other, MAIL_FATE, &gossip, sizeof gossip);
    if (engine->failure != XYLEM_OK || engine->trouble.verdict.is_death)
        return;
    error_set("%s %s", group_name_rank(&engine->group, rank).text,
              fate == FATE_DEAD
                  ? "is lost: its process ended without destroying the communicator; look at its output and "
                    "its host's log"
                  : "is lost: it no longer accepts connections; look at its output and its host's log");
    set_verdict(engine, XYLEM_ERR_PEER_LOST, mourning_seconds, true);
}
