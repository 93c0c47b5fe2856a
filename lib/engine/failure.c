/* Notices that a communicator has failed, says why, and ends its requests. */
#include "engine/engine.h"

#include "engine/lane.h"
#include "engine/signature.h"
#include "util/clock.h"

#include <inttypes.h>

void engine_end_all(struct engine *engine, xylem_status status, const char *text)
{
    if (engine->failure != XYLEM_OK)
        return;
    engine->failure = status;
    text_copy(engine->failure_text, sizeof engine->failure_text, text);
    channel_destroy(engine->channel);
    engine->channel = NULL;
    engine->unstarted = NULL;
    list_each_safe(struct xylem_request, request, &engine->collectives)
        engine_end_request(engine, request, status);
    list_each_safe(struct xylem_request, request, &engine->messages)
        engine_end_request(engine, request, status);
    messages_forget_kept(engine);
}

void engine_fail(struct engine *engine, xylem_status status)
{
    if (engine->channel)
        channel_say_goodbye(engine->channel);
    engine_end_all(engine, status, xylem_last_error());
}

void engine_fail_from_channel(struct engine *engine)
{
    const struct channel_report *report = &engine->report;
    if (report->peer < 0)
        error_set("%s", report->text);
    else if (report->status == XYLEM_ERR_MISMATCH)
        error_set("%s called %s, and rank %d called %s", group_name_rank(&engine->group, report->peer).text,
                  signature_text(report->theirs).text, engine->group.rank, signature_text(report->ours).text);
    else
        error_set("%s: %s", group_name_rank(&engine->group, report->peer).text, report->text);
    engine_fail(engine, report->status);
}

static double deadline_of(const struct engine *engine, struct xylem_request *request, double now)
{
    if (request->moved)
        request->still_since = now;
    request->moved = false;
    return request->still_since + engine->timeout;
}

double engine_check_deadlines(struct engine *engine, double now)
{
    if (!engine->channel)
        return INFINITY;
    double deadline = INFINITY;
    int awaited = -1;
    /* Later collectives may only be waiting for their turn. */
    if (!list_empty(&engine->collectives))
        deadline = deadline_of(engine, list_first(&engine->collectives, struct xylem_request), now);
    list_each(struct lane, lane, &engine->lanes)
        if (awaited < 0 && lane_is_held_up(lane))
            awaited = lane->awaited->peer;
    list_each(struct xylem_request, request, &engine->messages)
        if (deadline_of(engine, request, now) < deadline) {
            deadline = deadline_of(engine, request, now);
            awaited = request->call.root;
        }
    if (now < deadline)
        return deadline;
    engine_fail(engine, fail(XYLEM_ERR_TIMEOUT, "no progress for %s, waiting for %s",
                             phrase_seconds(engine->timeout).text,
                             awaited >= 0 ? group_name_rank(&engine->group, awaited).text : "its peers"));
    return now;
}
