/* Starts requests, and makes one pass over everything that an engine has to do. */
#include "engine/step.h"

#include "engine/bounce.h"
#include "engine/inquiry.h"
#include "engine/lane.h"
#include "engine/mail.h"
#include "engine/mismatch.h"
#include "engine/p2p.h"
#include "engine/signature.h"
#include "engine/slices.h"
#include "engine/verdict.h"
#include "util/clock.h"

/* In a smaller buffer, every transfer goes through a slot or is staged, so its region need not be looked up.
 */
static const size_t smallest_leased_bytes = 512;

static void lease_buffer(struct xylem_request *request, int buffer, bool only_read)
{
    size_t bytes = request->buffer_bytes[buffer];
    request->leases[buffer].region = NULL;
    if (bytes == 0)
        request->buffers[buffer] = &request->token;
    else if (bytes >= smallest_leased_bytes || !request->blocking)
        lease_begin(&request->leases[buffer], request->buffers[buffer], bytes, only_read);
}

static bool lies_within(const struct xylem_request *request, int inner, int outer)
{
    return request->buffer_bytes[inner] > 0 &&
           (uintptr_t)request->buffers[inner] - (uintptr_t)request->buffers[outer] <=
               request->buffer_bytes[outer] - request->buffer_bytes[inner];
}

static void lease_buffers(const struct engine *engine, struct xylem_request *request)
{
    int outer = request->buffer_bytes[BUFFER_IN] > request->buffer_bytes[BUFFER_OUT] ? BUFFER_IN : BUFFER_OUT;
    int inner = BUFFER_IN + BUFFER_OUT - outer;
    if (lies_within(request, inner, outer)) {
        lease_buffer(request, outer, false);
        lease_share(&request->leases[inner], &request->leases[outer]);
        return;
    }
    lease_buffer(request, BUFFER_IN, true);
    lease_buffer(request, BUFFER_OUT,
                 request->call.operation == OPERATION_BROADCAST && request->call.root == engine->group.rank);
}

static void start_collective(struct engine *engine, struct xylem_request *request)
{
    request->signature = signature_of(&request->call);
    if (operations[request->call.operation].uneven)
        request->signature.count = signature_uneven_count(&request->call, engine->group.size);
    request->sequence = engine_count_collective(engine);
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
    request->receive_flags = 0;
    request->moved = true;
    request->done = false;
    request->ended = NULL;
    request->attention = ATTENTION_NONE;
    request->started = engine_times_calls(engine) ? clock_now() : 0;
    if (request->passage && !request_is_p2p(request))
        bounce_start(engine, request);
    else
        lease_buffers(engine, request);
    (request_is_p2p(request) ? p2p_start : start_collective)(engine, request);
}

static bool advance_requests(struct engine *engine)
{
    bool moved = false;
    list_each_safe(struct lane, lane, &engine->lanes)
        if (!lane_is_held_up(lane) && engine_is_running(engine)) {
            slice_advance(engine, lane);
            moved = true;
        }
    return (!list_empty(&engine->p2p) && p2p_advance(engine)) || moved;
}

bool engine_step(struct engine *engine)
{
    bool moved = atomic_load_explicit(&engine->group.has_mail, memory_order_relaxed);
    if (moved)
        engine_read_mail(engine);
    if (engine_is_running(engine)) {
        /* New work goes out before the first poll, which may be a system call. */
        moved |= slices_start(engine) || channel_progress(engine->channel);
        moved |= !engine->closing && advance_requests(engine);
        if (engine_is_running(engine))
            channel_flush(engine->channel);
        moved |= engine->bouncing && bounce_advance(engine);
    }
    if (engine->channel && engine->channel_failure.status != XYLEM_OK)
        verdict_from_channel(engine);
    else if (engine->trouble.verdict.status != XYLEM_OK)
        verdict_check(engine, clock_awake());
    return moved;
}

double engine_check_deadlines(struct engine *engine, double now)
{
    mismatch_check_unexpected(engine);
    verdict_check(engine, now);
    if (engine->trouble.verdict.status != XYLEM_OK)
        return engine->trouble.verdict.due;
    if (!engine_is_running(engine))
        return INFINITY;
    double next = channel_watch_links(engine->channel, now);
    return engine_is_running(engine) && !engine->closing ? fmin(next, inquiry_check_deadlines(engine, now))
                                                         : next;
}
