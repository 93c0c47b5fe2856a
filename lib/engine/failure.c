/* Fails an engine, ends its requests, and tells the other ranks the first cause. */
#include "engine/failure.h"

#include <stdlib.h>

struct failure_news {
    uint32_t status;
    char text[ERROR_TEXT_BYTES];
};

static void forget_own_sends(struct engine *engine)
{
    list_each_safe(struct own_send, kept, &engine->own_sends)
        free(kept);
    list_init(&engine->own_sends);
}

void engine_fail_locally(struct engine *engine, xylem_status status, const char *text)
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
    list_each_safe(struct xylem_request, request, &engine->p2p)
        engine_end_request(engine, request, status);
    forget_own_sends(engine);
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
void engine_fail_with(struct engine *engine, xylem_status status, const char *cause)
{
    if (engine->failure != XYLEM_OK)
        return;
    char text[ERROR_TEXT_BYTES];
    text_copy(text, sizeof text, cause);
    for (int rank = 0; rank < engine->group.size; rank++)
        if (group_is_in_touch(&engine->group, rank))
            send_news(engine, rank, status, text);
    engine_fail_locally(engine, status, text);
    error_set("%s", text);
}

void engine_fail(struct engine *engine, xylem_status status)
{
    engine_fail_with(engine, status, error_latest());
}

void engine_fail_as_cause(struct engine *engine, xylem_status status)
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
    engine_fail_with(engine, failure.status, failure.text);
}
