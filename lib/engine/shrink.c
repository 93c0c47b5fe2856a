/* Runs a failed engine's agreement on its survivors over the control mail. */
#include "engine/shrink.h"

#include "engine/failure.h"
#include "engine/mail.h"
#include "engine/progress.h"
#include "engine/step.h"
#include "engine/verdict.h"
#include "engine/waiting.h"
#include "util/clock.h"

enum {
    MOST_NAMED = 4 /* missing ranks in one error */
};

static void pass_on_fates(const struct engine *engine, struct agreement *agreement)
{
    for (int rank = 0; rank < engine->group.size; rank++)
        if (engine->trouble.ranks[rank].fate == FATE_DEAD)
            agreement_note_death(agreement, rank);
        else if (engine->trouble.ranks[rank].fate == FATE_LEFT)
            agreement_note_leaving(agreement, rank);
}

static bool has_news(const void *engine)
{
    return ((const struct engine *)engine)->shrinking.has_news;
}

static enum agreement_outcome await_outcome(struct engine *engine, struct agreement *agreement)
{
    agreement_join(agreement, clock_now());
    for (;;) {
        engine_read_mail(engine);
        engine->shrinking.has_news = false;
        pass_on_fates(engine, agreement);
        double due;
        enum agreement_outcome outcome = agreement_advance(agreement, clock_now(), &due);
        if (outcome != AGREEMENT_OPEN || engine->shrinking.interrupted)
            return outcome;
        engine_drive(engine, has_news, engine, due);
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
    double now = clock_now();
    enum standing first = status == XYLEM_ERR_TIMEOUT ? STANDING_LATE : STANDING_LEFT;
    for (enum standing standing = first; standing <= STANDING_DEAD; standing++)
        for (int rank = 0; rank < engine->group.size; rank++)
            if (agreement_standing(engine->shrinking.agreement, rank, now) == standing &&
                missing++ < MOST_NAMED)
                text_append(names, sizeof names, "; %s %s", group_name_rank(&engine->group, rank).text,
                            reasons[standing]);
    if (missing > MOST_NAMED)
        text_append(names, sizeof names, "; %d more are missing", missing - MOST_NAMED);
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
    enum agreement_outcome outcome = await_outcome(engine, agreement);
    if (outcome == AGREEMENT_OPEN) {
        agreement_withdraw(agreement);
        return fail(XYLEM_ERR_ABORTED, "this rank aborted the communicator meanwhile");
    }
    if (outcome == AGREEMENT_DROPPED)
        return fail(XYLEM_ERR_PEER_LOST,
                    "the others have gone on without %s, which did not answer or call shrink in time; end it",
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

xylem_status shrink_agree(struct engine *engine, int *survivors, int *count)
{
    TRY(engine_check_owner(engine));
    xylem_status status;
    engine_lock(engine);
    if (engine->shrinking.claimed) {
        status = fail(XYLEM_ERR_ARGUMENT, "this communicator has been shrunk already; shrink its survivors");
    } else {
        engine->shrinking.claimed = true;
        status = agree(engine, survivors, count);
        engine->shrinking.claimed = status == XYLEM_OK;
        /* Mail that came while this thread drove is still owed an answer. */
        progress_summon(engine, true);
    }
    engine_unlock(engine);
    return status;
}

void shrink_hand_down_deaths(struct engine *parent, const int *survivors, struct engine *child)
{
    for (int rank = 0; rank < child->group.size; rank++) {
        engine_lock(parent);
        bool dead = agreement_standing(parent->shrinking.agreement, survivors[rank], 0) == STANDING_DEAD;
        engine_unlock(parent);
        if (!dead)
            continue;
        engine_lock(child);
        verdict_take_fate(child, rank, FATE_DEAD);
        engine_unlock(child);
    }
}
