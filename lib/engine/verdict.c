/* Decides what a broken link or a lost rank means, after waiting a moment for news of the real cause. */
#include "engine/verdict.h"

#include "control/causes.h"
#include "engine/failure.h"
#include "engine/mismatch.h"
#include "util/clock.h"

/* A broken link, or a peer that has gone, is often only the effect of a failure whose news is still on its
 * way. */
static const double suspicion_seconds = 0.3;

/* A process may exit without destroying its communicator. Calls that no longer need it get time to end. */
static const double mourning_seconds = 0.2;

/* The text is the thread's last error. */
static void set_verdict(struct engine *engine, struct verdict verdict, double delay)
{
    verdict.due = clock_awake() + delay;
    text_copy(verdict.text, sizeof verdict.text, error_latest());
    engine->trouble.verdict = verdict;
}

static void mourn(struct engine *engine, int rank)
{
    struct verdict *verdict = &engine->trouble.verdict;
    engine->trouble.ranks[rank].is_mourned = true;
    if (engine->failure == XYLEM_OK && !(verdict->status != XYLEM_OK && verdict->is_death))
        *verdict = (struct verdict){XYLEM_ERR_PEER_LOST, clock_awake() + mourning_seconds, .is_death = true,
                                    .rank = rank};
}

/* The rank that died first may have turned out to have left before. Then any other will do, or none. */
static void declare_death(struct engine *engine)
{
    const struct rank_news *ranks = engine->trouble.ranks;
    int rank = engine->trouble.verdict.rank;
    for (int other = 0; other < engine->group.size && !ranks[rank].is_mourned; other++)
        rank = other;
    engine->trouble.verdict.status = XYLEM_OK;
    if (!ranks[rank].is_mourned)
        return;
    error_set("%s is lost: its process ended without destroying the communicator; look at its output and its "
              "host's log",
              group_name_rank(&engine->group, rank).text);
    causes_add_to_error(engine->group.job, engine->group.member_of_rank[rank]);
    engine_fail(engine, XYLEM_ERR_PEER_LOST);
}

void verdict_check(struct engine *engine, double now)
{
    const struct verdict *verdict = &engine->trouble.verdict;
    bool is_certain = verdict->is_death && engine->channel_failure.status != XYLEM_OK;
    if (verdict->status == XYLEM_OK || (now < verdict->due && !is_certain))
        return;
    if (verdict->is_death) {
        declare_death(engine);
        return;
    }
    engine_fail_for_link(engine, verdict->rank, verdict->status, verdict->text);
}

static void suspect(struct engine *engine)
{
    const struct channel_failure *failure = &engine->channel_failure;
    struct group *group = &engine->group;
    enum fate fate = engine->trouble.ranks[failure->peer].fate;
    if (fate >= FATE_SAID_DEAD) {
        mourn(engine, failure->peer);
        return;
    }
    struct rank_name peer = group_name_rank(group, failure->peer);
    struct verdict verdict = {XYLEM_ERR_PEER_LOST, .rank = -1};
    if (fate == FATE_LEFT || failure->status == XYLEM_ERR_PEER_LOST) {
        error_set("%s has left the communicator, while %s still needed it", peer.text,
                  group_number_rank(group, group->rank).text);
    } else {
        error_set("the link from %s to %s failed: %s", group_name_rank(group, group->rank).text, peer.text,
                  failure->text);
        verdict = (struct verdict){failure->status, .rank = failure->peer};
    }
    causes_add_to_error(group->job, group->member_of_rank[failure->peer]);
    set_verdict(engine, verdict, suspicion_seconds);
    group_send(group, failure->peer, MAIL_GREETING, NULL, 0);
}

void verdict_from_channel(struct engine *engine)
{
    const struct channel_failure *failure = &engine->channel_failure;
    if (failure->status == XYLEM_ERR_MISMATCH) {
        mismatch_fail(engine, failure->tag, failure->peer, failure->theirs, failure->ours);
        return;
    }
    if (failure->peer < 0 || failure->status == XYLEM_ERR_RESOURCE) {
        engine_fail_as_cause(engine, fail(failure->status, "%s", failure->text));
        return;
    }
    mismatch_check_unexpected(engine);
    if (engine->failure == XYLEM_OK && engine->trouble.verdict.status == XYLEM_OK)
        suspect(engine);
    verdict_check(engine, clock_awake());
}

void verdict_take_fate(struct engine *engine, int rank, enum fate fate, bool is_witness)
{
    struct rank_news *news = &engine->trouble.ranks[rank];
    /* What becomes of a rank after it has left is no concern of this communicator's. */
    if (news->fate == FATE_LEFT || news->fate == FATE_DEAD)
        return;
    news->fate = (uint8_t)fate;
    bool is_needed = engine->channel_failure.status != XYLEM_OK && engine->channel_failure.peer == rank;
    if (fate == FATE_LEFT)
        news->is_mourned = false;
    else if (is_witness || is_needed)
        mourn(engine, rank);
}
