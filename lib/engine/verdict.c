/* Decides what a broken link or a lost rank means, after waiting a moment for news of the real cause. */
#include "engine/verdict.h"

#include "engine/failure.h"
#include "engine/mismatch.h"
#include "util/clock.h"

/* A broken link, or a peer that has gone, is often only the effect of a failure whose news is still on its
 * way. */
static const double suspicion_seconds = 0.3;

/* A process may exit without destroying its communicator. Calls that no longer need it get time to end. */
static const double mourning_seconds = 0.2;

static void set_verdict(struct engine *engine, xylem_status status, double delay, bool is_death)
{
    struct verdict *verdict = &engine->trouble.verdict;
    *verdict = (struct verdict){.status = status, .due = clock_now() + delay, .is_death = is_death};
    text_copy(verdict->text, sizeof verdict->text, error_latest());
}

void verdict_check(struct engine *engine, double now)
{
    const struct verdict *verdict = &engine->trouble.verdict;
    if (verdict->status != XYLEM_OK &&
        (now >= verdict->due || (verdict->is_death && engine->channel_failure.status != XYLEM_OK)))
        engine_fail_with(engine, verdict->status, verdict->text);
}

static void knock(struct engine *engine, int rank)
{
    struct question question = {.subject = SUBJECT_P2P};
    group_send(&engine->group, rank, MAIL_QUESTION, &question, sizeof question);
}

static void suspect(struct engine *engine)
{
    const struct channel_failure *failure = &engine->channel_failure;
    struct phrase peer = group_name_rank(&engine->group, failure->peer);
    if (failure->status == XYLEM_ERR_PEER_LOST || engine->trouble.ranks[failure->peer].fate == FATE_LEFT) {
        error_set("%s has left the communicator, while rank %d still needed it", peer.text,
                  engine->group.rank);
        set_verdict(engine, XYLEM_ERR_PEER_LOST, suspicion_seconds, false);
    } else {
        error_set("the link from %s to %s failed: %s",
                  group_name_rank(&engine->group, engine->group.rank).text, peer.text, failure->text);
        set_verdict(engine, failure->status, suspicion_seconds, false);
    }
    knock(engine, failure->peer);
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
    verdict_check(engine, clock_now());
}

void verdict_take_fate(struct engine *engine, int rank, enum fate fate)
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
