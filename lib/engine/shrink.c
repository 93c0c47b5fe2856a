/* Runs a failed engine's agreement on its survivors over the control mail. */
#include "engine/shrink.h"

#include "control/causes.h"
#include "control/post.h"
#include "control/suspects.h"
#include "engine/failure.h"
#include "engine/inquiry.h"
#include "engine/mail.h"
#include "engine/progress.h"
#include "engine/step.h"
#include "engine/verdict.h"
#include "engine/waiting.h"
#include "util/clock.h"

static const double shortest_look_seconds = 1e-3;

enum {
    MOST_NAMED = 4 /* missing ranks in one error */
};

_Static_assert(sizeof(struct origin) + AGREEMENT_MOST_BYTES <= MESH_BODY_LIMIT, "a message must fit a frame");

/* The ranks whose control connections a shrink tries. */
struct trial {
    int *ranks, count;
    double pinged_at;
};

static void pass_on_fates(const struct engine *engine, struct agreement *agreement)
{
    for (int rank = 0; rank < engine->group.size; rank++)
        if (engine->trouble.ranks[rank].fate >= FATE_SAID_DEAD)
            agreement_note_death(agreement, rank);
        else if (engine->trouble.ranks[rank].fate == FATE_LEFT)
            agreement_note_leaving(agreement, rank);
}

static bool has_news(const void *engine)
{
    return ((const struct engine *)engine)->shrinking.has_news;
}

/* The leader may reach two ranks that cannot reach each other, so each rank tries those that it deals with.
 */
static struct trial ping_contacts(const struct engine *engine, int *room)
{
    const struct group *group = &engine->group;
    int count = 0;
    for (int rank = 0; rank < group->size; rank++)
        if (engine->trouble.ranks[rank].fate == FATE_PRESENT && group_is_in_touch(group, rank)) {
            mesh_send(group->job->mesh, group->member_of_rank[rank], (struct frame){.kind = MAIL_PING}, NULL,
                      0, NULL);
            room[count++] = rank;
        }
    return (struct trial){room, count, clock_awake()};
}

/* Returns when to look again, since an acknowledgement wakes nobody. */
static double report_cuts(const struct engine *engine, struct agreement *agreement, struct trial trial,
                          double now)
{
    const struct group *group = &engine->group;
    struct cuts cuts = {0};
    bool is_unanswered = false, is_overdue = now >= trial.pinged_at + engine_silence(engine);
    for (int i = 0; i < trial.count; i++) {
        int rank = trial.ranks[i], member = group->member_of_rank[rank];
        if (engine->trouble.ranks[rank].fate != FATE_PRESENT || !group_is_in_touch(group, rank))
            continue;
        bool is_silent = mesh_unanswered_since(group->job->mesh, member) <= trial.pinged_at;
        is_unanswered |= is_silent;
        if (((is_silent && is_overdue) || suspects_is_cut_off(group->job, member, engine_silence(engine))) &&
            cuts.count < MOST_CUTS)
            cuts.ranks[cuts.count++] = rank;
    }
    agreement_set_cuts(agreement, is_unanswered && !is_overdue, cuts, now);
    return is_unanswered ? now + fmax(shortest_look_seconds, (now - trial.pinged_at) / 4) : INFINITY;
}

/* Lets blame, and xylem-info, see through a shrink to the rank that holds it up. Returns when to look again.
 */
static double publish_wait(struct engine *engine, const struct agreement *agreement, double since, double now)
{
    struct stall stall = {.subject = SUBJECT_SHRINK,
                          .call = "shrink",
                          .rank = agreement_awaited(agreement),
                          .hold = HOLD_BLOCKED,
                          .since = since,
                          .timeout = engine->timeout};
    if (now < since + inquiry_delay(engine))
        return since + inquiry_delay(engine);
    return wait_review(&engine->trouble.inquiries[SUBJECT_SHRINK].wait, &engine->group, &stall, now)
        .look_again;
}

/* `room` holds a number for each rank. */
static enum agreement_outcome await_outcome(struct engine *engine, struct agreement *agreement, int *room)
{
    engine->group.agreeing = true;
    struct trial trial = ping_contacts(engine, room);
    double since = trial.pinged_at;
    report_cuts(engine, agreement, trial, since);
    agreement_join(agreement, since);
    for (;;) {
        engine_read_mail(engine);
        engine->shrinking.has_news = false;
        pass_on_fates(engine, agreement);
        double now = clock_awake(), look_again = report_cuts(engine, agreement, trial, now), due;
        enum agreement_outcome outcome = agreement_advance(agreement, now, &due);
        if (outcome != AGREEMENT_OPEN || engine->shrinking.interrupted) {
            wait_close(&engine->trouble.inquiries[SUBJECT_SHRINK].wait);
            engine->group.agreeing = false;
            return outcome;
        }
        engine_drive(engine, has_news, engine,
                     fmin(fmin(due, look_again), publish_wait(engine, agreement, since, now)));
    }
}

/* The dead come last, since they are not what stands in the way. */
static xylem_status fail_for_want_of_quorum(const struct engine *engine, xylem_status status)
{
    static const char *const reasons[] = {[STANDING_LATE] = "is alive but has not called shrink",
                                          [STANDING_SILENT] = "is not answering",
                                          [STANDING_LEFT] = "has left the communicator",
                                          [STANDING_DEAD] = "is dead"};
    char names[ERROR_TEXT_BYTES] = "";
    int missing = 0;
    double now = clock_awake();
    enum standing first = status == XYLEM_ERR_TIMEOUT ? STANDING_LATE : STANDING_LEFT;
    for (enum standing standing = first; standing <= STANDING_DEAD; standing++)
        for (int rank = 0; rank < engine->group.size; rank++)
            if (agreement_standing(engine->shrinking.agreement, rank, now) == standing &&
                missing++ < MOST_NAMED)
                text_append(names, sizeof names, "; %s %s", group_name_rank(&engine->group, rank).text,
                            reasons[standing]);
    bool knows_all = true;
    for (int rank = 0; rank < engine->group.size; rank++)
        knows_all &= agreement_standing(engine->shrinking.agreement, rank, now) != STANDING_UNKNOWN;
    if (missing > MOST_NAMED)
        text_append(names, sizeof names, "; %s%d more are missing", knows_all ? "" : "at least ",
                    missing - MOST_NAMED);
    return fail(status,
                "no quorum among the %d ranks%s. Going on takes a majority, half with rank 0, or proof that "
                "all the others are dead; they may have gone on without this rank, so end it",
                engine->group.size, names);
}

static xylem_status agree(struct engine *engine, int *survivors, int *count)
{
    engine_step(engine);
    verdict_check(engine, INFINITY);
    engine_fail_as_cause(engine, fail(XYLEM_ERR_ABORTED, "it is shrinking the communicator"));
    struct agreement *agreement = engine_agreement(engine);
    if (!agreement)
        return fail_no_memory("the agreement on survivors");
    engine->shrinking.interrupted = false;
    enum agreement_outcome outcome = await_outcome(engine, agreement, survivors);
    if (outcome == AGREEMENT_OPEN) {
        agreement_withdraw(agreement);
        return fail(XYLEM_ERR_ABORTED, "this rank aborted the communicator meanwhile");
    }
    if (outcome == AGREEMENT_STARVED)
        return fail_no_memory("the agreement on survivors");
    if (outcome == AGREEMENT_DROPPED)
        return fail(XYLEM_ERR_PEER_LOST,
                    "the others have gone on without %s, which did not answer, could not be reached by all "
                    "of them, or did not call shrink in time; end it",
                    group_name_rank(&engine->group, engine->group.rank).text);
    if (outcome != AGREEMENT_SURVIVED)
        return fail_for_want_of_quorum(engine, outcome == AGREEMENT_EXPIRED ? XYLEM_ERR_TIMEOUT
                                                                            : XYLEM_ERR_PEER_LOST);
    *count = 0;
    for (int rank = 0; rank < engine->group.size; rank++)
        if (set_has(agreement_survivors(agreement), rank))
            survivors[(*count)++] = rank;
    return XYLEM_OK;
}

xylem_status shrink_begin(struct engine *engine)
{
    engine_lock(engine);
    bool was_claimed = engine->shrinking.claimed;
    engine->shrinking.claimed = true;
    engine_unlock(engine);
    if (was_claimed)
        return fail(XYLEM_ERR_ARGUMENT, "this communicator has been shrunk already; shrink its survivors");
    post_begin_shrink(&engine->group);
    return XYLEM_OK;
}

xylem_status shrink_agree(struct engine *engine, int *survivors, int *count)
{
    engine_lock(engine);
    xylem_status status = agree(engine, survivors, count);
    /* Mail that came while this thread drove is still owed an answer. */
    progress_summon(engine, true);
    engine_unlock(engine);
    if (status == XYLEM_OK) {
        suspects_note_shrink(&engine->group);
        causes_withdraw_own(engine->group.job);
    }
    return status;
}

void shrink_end(struct engine *engine, xylem_status status)
{
    struct error_text cause = error_copy();
    error_set("%s could not finish the shrink: %s", group_name_rank(&engine->group, engine->group.rank).text,
              cause.text);
    post_end_shrink(&engine->group, status);
    error_set("%s", cause.text);
    engine_lock(engine);
    engine->shrinking.claimed = status == XYLEM_OK;
    engine_unlock(engine);
}
