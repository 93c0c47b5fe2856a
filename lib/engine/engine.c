/* Starts requests, shares the lanes among their slices, and ends them. */
#include "engine/engine.h"

#include "engine/lane.h"
#include "engine/signature.h"

#include <stdlib.h>
#include <string.h>

/* Below this, every transfer of a call goes through a slot or is staged, whatever memory it is in. */
static const size_t smallest_leased_bytes = 512;

static void lease_buffers(struct xylem_request *request, bool blocking)
{
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++) {
        size_t bytes = request->buffer_bytes[buffer];
        request->leases[buffer].region = NULL;
        if (bytes == 0)
            request->buffers[buffer] = &request->token;
        else if (bytes >= smallest_leased_bytes || !blocking)
            lease_begin(&request->leases[buffer], request->buffers[buffer], bytes, buffer == BUFFER_IN);
    }
}

void engine_start(struct engine *engine, struct xylem_request *request)
{
    request->engine = engine;
    request->signature = signature_of(&request->call);
    request->sequence = ++engine->sequence;
    request->next_slice = request->lanes = 0;
    request->streaming = request->buffer_bytes[BUFFER_OUT] >= engine->streaming_bytes;
    request->moved = true;
    request->done = false;
    request->token = 0;
    engine->latest_algorithm = request->plan.algorithm;
    lease_buffers(request, request->blocking);
    list_append(&engine->collectives, &request->node);
    if (!engine->unstarted)
        engine->unstarted = request;
}

void engine_end_request(struct engine *engine, struct xylem_request *request, xylem_status status)
{
    list_remove(&request->node);
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        if (request->leases[buffer].region)
            lease_end(&request->leases[buffer]);
    request->status = status;
    request->done = true;
    if (engine->followers)
        pthread_cond_broadcast(&engine->turn);
}

static struct lane *take_lane(struct engine *engine)
{
    struct lane *lane;
    if (!list_empty(&engine->spare_lanes)) {
        lane = list_first(&engine->spare_lanes, struct lane);
        list_remove(&lane->node);
    } else if ((lane = calloc(1, sizeof *lane))) {
        lane->channel = engine->channel;
        lane->report = &engine->report;
    } else {
        return NULL;
    }
    list_append(&engine->lanes, &lane->node);
    engine->lane_count++;
    return lane;
}

static void advance(struct engine *engine, struct lane *lane)
{
    struct xylem_request *request = lane->request;
    request->moved = true;
    /* A slice that read a failed peer's memory has run to its end, but must not count. */
    if (!lane_advance(lane) || engine->report.status != XYLEM_OK)
        return;
    list_remove(&lane->node);
    list_append(engine->spare_lanes.next, &lane->node);
    engine->lane_count--;
    if (--request->lanes == 0 && request->next_slice == request->plan.slices)
        engine_end_request(engine, request, XYLEM_OK);
}

/* Slices start in the same order on all ranks, so the earliest unfinished one is under way everywhere. */
static bool start_slice(struct engine *engine)
{
    struct xylem_request *request = engine->unstarted;
    if (!request || engine->closing || engine->lane_count >= request->plan.lanes ||
        channel_is_backlogged(engine->channel))
        return false;
    struct lane *lane = take_lane(engine);
    xylem_status status =
        lane ? lane_begin(lane, request, &engine->layout, request->next_slice) : fail_no_memory("a lane");
    if (status != XYLEM_OK) {
        engine_fail(engine, status);
        return false;
    }
    request->lanes++;
    if (++request->next_slice == request->plan.slices)
        engine->unstarted = request->node.next == &engine->collectives
                                ? NULL
                                : list_first(&request->node, struct xylem_request);
    advance(engine, lane);
    return true;
}

static void read_mail(struct engine *engine)
{
    for (struct mail *mail; (mail = group_take_mail(&engine->group)); free(mail)) {
        if (!engine->channel)
            continue;
        if (mail->kind == MAIL_LINK_NOTE && mail->bytes == sizeof(struct link_note))
            channel_take_note(engine->channel, mail->from, (const struct link_note *)(void *)mail->body);
        else if (mail->kind == MAIL_PARTED)
            channel_peer_gone(engine->channel, mail->from);
    }
    if (engine->group.lost_mail)
        engine_fail(engine, fail_no_memory("a control message"));
}

bool engine_step(struct engine *engine)
{
    bool moved = atomic_load_explicit(&engine->group.has_mail, memory_order_relaxed);
    if (moved)
        read_mail(engine);
    if (!engine->channel)
        return moved;

    /* New work goes out before the first poll, which may be a system call. */
    if (!start_slice(engine) && engine->channel)
        moved |= channel_progress(engine->channel);
    else
        moved = true;
    if (!engine->channel)
        return true;
    list_each_safe(struct lane, lane, &engine->lanes)
        if (!lane_is_held_up(lane) && !engine->closing) {
            advance(engine, lane);
            moved = true;
        }
    channel_flush(engine->channel);
    if (engine->report.status != XYLEM_OK) {
        engine_fail_from_channel(engine);
        return true;
    }
    return moved;
}

bool engine_has_work(const struct engine *engine)
{
    return engine->group.has_mail || !list_empty(&engine->collectives) ||
           (engine->channel && channel_has_output(engine->channel));
}
