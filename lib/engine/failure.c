/* Fails an engine, ends its requests, and tells the other ranks the first cause. */
#include "engine/failure.h"

#include "control/causes.h"
#include "control/post.h"
#include "control/suspects.h"
#include "engine/bounce.h"

#include <stdlib.h>

static void forget_own_sends(struct engine *engine)
{
    list_each_safe(struct keyed, entry, &engine->own_sends.entries)
        free(container_of(entry, struct own_send, entry));
    keyed_clear(&engine->own_sends);
}

void engine_fail_locally(struct engine *engine, xylem_status status, const char *text)
{
    if (engine->failure != XYLEM_OK)
        return;
    engine->failure = status;
    text_copy(engine->failure_text, sizeof engine->failure_text, text);
    post_mark_failed(&engine->group, status, engine->failure_text);
    engine->trouble.verdict.status = XYLEM_OK;
    channel_destroy(engine->channel);
    engine->channel = NULL;
    engine->unstarted = NULL;
    if (engine->bouncing)
        bounce_release_streams(engine);
    list_each_safe(struct xylem_request, request, &engine->collectives)
        engine_end_request(engine, request, status);
    list_each_safe(struct xylem_request, request, &engine->p2p)
        engine_end_request(engine, request, status);
    forget_own_sends(engine);
    track_flush(engine->track);
}

static void send_news(struct engine *engine, int rank, const struct failure *failure)
{
    struct rank_news *news = &engine->trouble.ranks[rank];
    if (news->told || news->fate != FATE_PRESENT)
        return;
    news->told = true;
    group_send(&engine->group, rank, MAIL_FAILURE, failure, sizeof *failure);
}

/* Remembers, for later shrinks, that the link to the rank has broken this engine. */
static void suspect_link(struct engine *engine, int rank)
{
    suspects_add(engine->group.job, engine->group.member_of_rank[rank], engine->sequence,
                 channel_has_heard_from(engine->channel, rank), engine->timeout);
}

static void suspect_blamed_links(struct engine *engine)
{
    for (int subject = SUBJECT_COLLECTIVE; subject <= SUBJECT_P2P; subject++) {
        const struct wait *wait = &engine->trouble.inquiries[subject].wait;
        if (wait_blames_own_link(wait))
            suspect_link(engine, wait->edge.rank);
    }
}

/* The ends of a link that is refused take turns at seeing that first, so each needs the other's failures too.
 */
static void suspect_broken_link(struct engine *engine, const struct failure *failure)
{
    const struct group *group = &engine->group;
    int witness = failure->witness, other = failure->other_end;
    if (witness == other || witness < 0 || witness >= group->size || other < 0 || other >= group->size)
        return;
    if (witness == group->rank)
        suspect_link(engine, other);
    else if (other == group->rank && !channel_has_heard_from(engine->channel, witness))
        suspects_confirm(group->job, group->member_of_rank[witness], engine->timeout);
}

/* The news goes out before the links close, and to every rank that would see this process exit. */
static void fail_everywhere(struct engine *engine, const struct failure *failure)
{
    if (engine->failure != XYLEM_OK)
        return;
    suspect_broken_link(engine, failure);
    suspect_blamed_links(engine);
    if (engine->group.size > 1)
        causes_note_own(engine->group.job, failure->text);
    for (int rank = 0; rank < engine->group.size; rank++)
        if (group_is_in_touch(&engine->group, rank))
            send_news(engine, rank, failure);
    engine_fail_locally(engine, (xylem_status)failure->status, failure->text);
    error_set("%s", failure->text);
}

void engine_fail_for_link(struct engine *engine, int peer, xylem_status status, const char *cause)
{
    struct failure failure = {.status = status, .witness = engine->group.rank, .other_end = peer};
    text_copy(failure.text, sizeof failure.text, cause);
    fail_everywhere(engine, &failure);
}

void engine_fail_with(struct engine *engine, xylem_status status, const char *cause)
{
    engine_fail_for_link(engine, -1, status, cause);
}

void engine_fail(struct engine *engine, xylem_status status)
{
    engine_fail_with(engine, status, error_latest());
}

void engine_fail_as_cause(struct engine *engine, xylem_status status)
{
    if (engine->failure != XYLEM_OK)
        return;
    error_set("%s: %s", group_name_rank(&engine->group, engine->group.rank).text, error_latest());
    if (status == XYLEM_ERR_ABORTED)
        causes_add_to_error(engine->group.job, engine->group.job->settings.rank);
    engine_fail(engine, status);
}

void failure_take_news(struct engine *engine, const struct mail *mail)
{
    struct failure failure;
    if (!mail_read(mail, &failure, sizeof failure) || failure.status == XYLEM_OK)
        return;
    /* A rank that could not build the communicator may send a status that would leave it usable. */
    if (failure.status < XYLEM_ERR_MISMATCH || failure.status > XYLEM_ERR_TRANSPORT)
        failure.status = XYLEM_ERR_ABORTED;
    failure.text[sizeof failure.text - 1] = '\0';
    engine->trouble.ranks[mail->from].told = true;
    fail_everywhere(engine, &failure);
}
