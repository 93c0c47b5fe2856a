/* Starts requests, shares the lanes among their slices, and ends them. */
#include "engine/engine.h"

#include "engine/lane.h"
#include "engine/signature.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Below this, every transfer of a call goes through a slot or is staged, whatever memory it is in. */
static const size_t smallest_leased_bytes = 512;

static void lease_buffers(const struct engine *engine, struct xylem_request *request)
{
    bool only_read =
        request->call.operation == OPERATION_BROADCAST && request->call.root == engine->group.rank;
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++) {
        size_t bytes = request->buffer_bytes[buffer];
        request->leases[buffer].region = NULL;
        if (bytes == 0)
            request->buffers[buffer] = &request->token;
        else if (bytes >= smallest_leased_bytes || !request->blocking)
            lease_begin(&request->leases[buffer], request->buffers[buffer], bytes,
                        buffer == BUFFER_IN || only_read);
    }
}

xylem_status engine_take_table(struct engine *engine, struct share **table)
{
    *table = atomic_exchange(&engine->spare_table, NULL);
    if (!*table && !(*table = calloc(3 * (size_t)engine->group.size, sizeof **table)))
        return engine_break(engine, fail_no_memory("an uneven call's counts"));
    return XYLEM_OK;
}

void engine_return_table(struct engine *engine, struct share *table)
{
    if (table)
        free(atomic_exchange(&engine->spare_table, table));
}

static void start_collective(struct engine *engine, struct xylem_request *request)
{
    request->signature = signature_of(&request->call);
    if (operations[request->call.operation].uneven)
        request->signature.count = signature_uneven_count(&request->call, engine->group.size);
    request->sequence = ++engine->sequence;
    request->base_tag = collective_tag(request->sequence);
    list_append(&engine->collectives, &request->node);
    if (!engine->unstarted)
        engine->unstarted = request;
    engine->trouble.history[request->sequence % REMEMBERED_CALLS] = request->signature;
    if (engine->trouble.ahead.sequence == request->sequence)
        mismatch_check_claim(engine, engine->trouble.ahead);
}

void engine_choose_plan(struct engine *engine, struct xylem_request *request)
{
    if (!request->plan.generate) {
        const struct choice *choice = tuner_choose(&engine->tuner, &request->call);
        request->plan = choice->plan;
        request->algorithm = choice->algorithm;
    }
    engine->latest_algorithm = algorithm_names[request->algorithm];
}

void engine_start(struct engine *engine, struct xylem_request *request)
{
    request->engine = engine;
    engine_choose_plan(engine, request);
    request->next_slice = request->lanes = 0;
    request->streaming = request->buffer_bytes[BUFFER_OUT] >= engine->streaming_bytes;
    request->moved = true;
    request->done = false;
    request->ended = NULL;
    request->attention = ATTENTION_NONE;
    request->started = engine_times_calls(engine) ? clock_now() : 0;
    lease_buffers(engine, request);
    (request_is_message(request) ? message_start : start_collective)(engine, request);
}

struct phrase request_name(const struct xylem_request *request)
{
    const struct call *call = &request->call;
    if (request_awaits_anyone(request))
        return phrase("%s from any rank, tag %d", operations[call->operation].name, request->tag);
    if (request_is_message(request))
        return phrase("%s %s rank %d, tag %d", operations[call->operation].name,
                      call->operation == OPERATION_SEND ? "to" : "from", call->root, request->tag);
    return phrase("%s #%" PRIu64, operations[call->operation].name, request->sequence);
}

static void log_timing(const struct engine *engine, const struct xylem_request *request)
{
    double seconds = clock_now() - request->started;
    uint64_t bytes = larger(request->buffer_bytes[BUFFER_IN], request->buffer_bytes[BUFFER_OUT]);
    log_at(XYLEM_LOG_DEBUG, "rank %d: %s: %s by %s in %" PRIu64 " slice(s), %s, %.3g GB/s",
           engine->group.rank, request_name(request).text, phrase_bytes(bytes).text,
           algorithm_names[request->algorithm], request->plan.slices, phrase_seconds(seconds).text,
           (double)bytes / seconds * 1e-9);
}

void engine_end_request(struct engine *engine, struct xylem_request *request, xylem_status status)
{
    list_remove(&request->node);
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        if (request->leases[buffer].region)
            lease_end(&request->leases[buffer]);
    engine_return_table(engine, request->table);
    if (request->call.operation == OPERATION_RECV && request->phase == PHASE_BODY)
        engine->bodies--;
    if (engine->track)
        track_record(engine->track, request, status);
    if (request->started > 0 && status == XYLEM_OK && log_shows(XYLEM_LOG_DEBUG))
        log_timing(engine, request);
    engine->trouble.message_ended |= request_is_message(request);
    request->status = status;
    request->done = true;
    if (request->ended) {
        engine->report.unasked_awaited -= request_is_message(request);
        request->ended(request->ended_context);
    }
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
    engine->lane_count -= !request_is_message(request);
    if (--request->lanes > 0 || request->next_slice < request->plan.slices)
        return;
    if (lane->only_sends && !request_is_message(request)) {
        channel_flush(engine->channel);
        channel_progress(engine->channel);
    }
    mismatch_check_unmatched(engine);
    if (!request->done)
        engine_end_request(engine, request, XYLEM_OK);
}

void engine_start_slice(struct engine *engine, struct xylem_request *request)
{
    struct lane *lane = take_lane(engine);
    xylem_status status =
        lane ? lane_begin(lane, request, &engine->layout, request->next_slice++) : fail_no_memory("a lane");
    if (status != XYLEM_OK) {
        engine_fail_here(engine, status);
        return;
    }
    request->lanes++;
    advance(engine, lane);
}

/* Slices start in the same order on all ranks, so the earliest unfinished one is under way everywhere. */
static bool start_next_slice(struct engine *engine)
{
    struct xylem_request *request = engine->unstarted;
    if (!request || engine->closing || engine->lane_count >= request->plan.lanes ||
        channel_is_backlogged(engine->channel))
        return false;
    if (request->next_slice + 1 == request->plan.slices)
        engine->unstarted = request->node.next == &engine->collectives
                                ? NULL
                                : list_first(&request->node, struct xylem_request);
    engine->lane_count++;
    engine_start_slice(engine, request);
    return true;
}

const struct xylem_request *engine_find_collective(const struct engine *engine, uint64_t sequence)
{
    list_each(struct xylem_request, request, &engine->collectives)
        if (request->sequence == sequence)
            return request;
    return NULL;
}

static bool advance_requests(struct engine *engine)
{
    bool moved = false;
    list_each_safe(struct lane, lane, &engine->lanes)
        if (!lane_is_held_up(lane) && engine_is_running(engine)) {
            advance(engine, lane);
            moved = true;
        }
    return (!list_empty(&engine->messages) && messages_advance(engine)) || moved;
}

bool engine_step(struct engine *engine)
{
    bool moved = atomic_load_explicit(&engine->group.has_mail, memory_order_relaxed);
    if (moved)
        engine_read_mail(engine);
    if (engine_is_running(engine)) {
        /* New work goes out before the first poll, which may be a system call. */
        moved |= start_next_slice(engine) || channel_progress(engine->channel);
        moved |= !engine->closing && advance_requests(engine);
        if (engine_is_running(engine))
            channel_flush(engine->channel);
    }
    if (engine->channel && engine->report.status != XYLEM_OK)
        failure_from_channel(engine);
    else if (engine->trouble.verdict.status != XYLEM_OK)
        failure_check_verdict(engine, clock_now());
    return moved;
}

double engine_check_deadlines(struct engine *engine, double now)
{
    mismatch_check_unmatched(engine);
    failure_check_verdict(engine, now);
    if (engine->trouble.verdict.status != XYLEM_OK)
        return engine->trouble.verdict.due;
    return engine_is_running(engine) && !engine->closing ? inquiry_check_deadlines(engine, now) : INFINITY;
}

bool engine_has_work(const struct engine *engine)
{
    return engine->group.has_mail || !list_empty(&engine->collectives) || !list_empty(&engine->messages) ||
           engine->trouble.verdict.status != XYLEM_OK ||
           (engine->channel && channel_has_output(engine->channel));
}
