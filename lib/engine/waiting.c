/* The calling threads' side of an engine: starting, waiting, and taking turns to drive. */
#include "engine/waiting.h"

#include "engine/bounce.h"
#include "engine/express.h"
#include "engine/failure.h"
#include "engine/patience.h"
#include "engine/progress.h"
#include "engine/step.h"
#include "engine/timing.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

enum {
    CALLS_SENT_ALONE = 4,
    PASSES_BETWEEN_DEADLINES = 1 << 12 /* for a request that stands still while others move */
};

/* A request this large is worth waking the progress thread for; a smaller one waits for its next round. */
static const size_t urgent_bytes = 64 * KIB;

static void let_contenders_in(struct engine *engine)
{
    engine_unlock(engine);
    for (int i = 0; i < PASSES_BETWEEN_CLOCKS && engine->contenders; i++)
        sched_yield();
    engine_lock(engine);
}

/* For a thread that has used the channel, and so may have taken the very event that a sleeper waits for. */
static void wake_sleeper(struct engine *engine)
{
    if (!engine->sleeper)
        return;
    if (engine->sleeper == &engine->bell)
        bell_ring(engine->bell);
    else
        progress_summon(engine, true); /* it may have parked the engine */
    engine_disarm(engine);
}

static void sleep_until(struct engine *engine, double deadline)
{
    struct nap nap;
    if (engine_arm(engine, &nap, &engine->bell)) {
        struct pollfd descriptors[MAX_ENDPOINTS + 1] = {{.fd = engine->bell, .events = POLLIN}};
        memcpy(descriptors + 1, nap.descriptors, nap.count * sizeof *descriptors);
        engine_unlock(engine);
        patience_sleep(descriptors, nap.count + 1,
                       nap.brief ? BRIEF_NAP_MILLISECONDS : milliseconds_until(deadline), nap.very_brief);
        if (descriptors[0].revents)
            bell_silence(engine->bell);
        engine_lock(engine);
        stopwatch_advance(&engine->waiting, clock_now());
    }
    engine_disarm(engine);
}

static void drive(struct engine *engine, bool (*reached)(const void *), const void *subject, double deadline)
{
    struct patience patience = {0};
    for (unsigned pass = 1; !reached(subject); pass++) {
        if (atomic_load_explicit(&engine->contenders, memory_order_relaxed)) {
            let_contenders_in(engine);
            if (reached(subject))
                return;
        }
        bool moved = engine_step(engine), tired = false;
        if (moved)
            patience = (struct patience){0};
        else
            tired = !patience_pause(&patience, engine->crowded, &engine->waiting);
        if (!tired && pass % PASSES_BETWEEN_DEADLINES)
            continue;
        double now = clock_awake(), look_again = engine_check_deadlines(engine, now);
        if (now >= deadline)
            return;
        if (tired && !reached(subject))
            sleep_until(engine, fmin(deadline, look_again));
    }
}

void engine_drive(struct engine *engine, bool (*reached)(const void *), const void *subject, double deadline)
{
    while (atomic_load_explicit(&engine->driven, memory_order_relaxed) && !reached(subject)) {
        wake_sleeper(engine);
        engine->followers++;
        pthread_cond_wait(&engine->turn, &engine->lock);
        engine->followers--;
    }
    if (reached(subject))
        return;
    atomic_store_explicit(&engine->driven, true, memory_order_relaxed);
    wake_sleeper(engine);
    drive(engine, reached, subject, deadline);
    atomic_store_explicit(&engine->driven, false, memory_order_relaxed);
    if (engine->followers)
        pthread_cond_broadcast(&engine->turn);
}

/* Unlocks, and sees to it that somebody does what work is left. */
static void leave(struct engine *engine, bool urgent)
{
    if (!atomic_load_explicit(&engine->driven, memory_order_relaxed) && engine_has_work(engine))
        progress_summon(engine, urgent);
    engine_unlock(engine);
}

static bool request_is_done(const void *request)
{
    return ((const struct xylem_request *)request)->done;
}

/* A point-to-point call's deadline counts from when the caller first needs it this much. */
static void attend_to_p2p(struct xylem_request *request, enum attention attention)
{
    if (attention != request->attention && !(request->passage && request->passage->is_awaited)) {
        request->attention = attention;
        timing_restart(request->engine, request);
    }
    channel_heed(request->engine->channel, request_peer(request));
}

static inline void attend_to(struct xylem_request *request, enum attention attention)
{
    if (request_is_p2p(request) && !request->done)
        attend_to_p2p(request, attention);
    else
        request->attention = attention;
}

static void drive_to_end(struct engine *engine, struct xylem_request *request)
{
    attend_to(request, ATTENTION_WAITING);
    engine->demand.p2p_awaited += request_is_p2p(request);
    engine_drive(engine, request_is_done, request, INFINITY);
    engine->demand.p2p_awaited -= request_is_p2p(request);
}

static xylem_status outcome(const struct xylem_request *request)
{
    if (request->status == XYLEM_OK)
        return XYLEM_OK;
    request->engine->failure_is_known = true;
    return fail(request->status, "%s: %s", engine_name_request(request->engine, request).text,
                request->engine->failure_text);
}

/* Ends a call that cannot start because the engine has failed. */
__attribute__((cold)) static void turn_away(struct engine *engine, struct xylem_request *wanted)
{
    if (engine->track)
        track_record_refusal(engine->track, wanted);
    engine_return_table(engine, wanted->table);
}

static xylem_status start_copy(struct engine *engine, struct xylem_request *wanted, xylem_request **handle)
{
    struct xylem_request *request;
    if (!list_empty(&engine->spare_requests)) {
        request = list_first(&engine->spare_requests, struct xylem_request);
        list_remove(&request->node);
    } else if (!(request = malloc(sizeof *request))) {
        engine_fail_as_cause(engine, fail_no_memory("a request"));
        turn_away(engine, wanted);
        wake_sleeper(engine);
        return XYLEM_ERR_RESOURCE;
    }
    memcpy(request, wanted, offsetof(struct xylem_request, node));
    request->blocking = false;
    engine->references++;
    engine_start(engine, request);
    /* Behind several others, a small call loses nothing by waiting to share a write with the next. */
    if (!request->plan.bundles || engine->lane_count < CALLS_SENT_ALONE)
        engine_step(engine);
    wake_sleeper(engine);
    *handle = request;
    return XYLEM_OK;
}

xylem_status engine_run(struct engine *engine, struct xylem_request *wanted, xylem_request **handle)
{
    TRY(engine_check_owner(engine));
    xylem_status status;
    engine_lock(engine);
    if (engine->failure != XYLEM_OK) {
        engine->failure_is_known = true;
        status = fail(engine->failure, "%s: the communicator has failed: %s",
                      operations[wanted->call.operation].name, engine->failure_text);
        turn_away(engine, wanted);
    } else if (handle) {
        status = start_copy(engine, wanted, handle);
    } else if (express_run(engine, wanted)) {
        status = outcome(wanted);
    } else {
        wanted->blocking = true;
        engine_start(engine, wanted);
        if (wanted->done)
            wake_sleeper(engine); /* it may have ended the sleeper's request too */
        drive_to_end(engine, wanted);
        status = outcome(wanted);
    }
    leave(engine,
          handle && wanted->buffer_bytes[BUFFER_OUT] + wanted->buffer_bytes[BUFFER_IN] >= urgent_bytes);
    return status;
}

xylem_status engine_break(struct engine *engine, xylem_status status)
{
    if (engine_is_inherited(engine))
        return status;
    engine_lock(engine);
    engine->shrinking.interrupted = engine->shrinking.has_news = true;
    engine_fail_as_cause(engine, status);
    wake_sleeper(engine);
    engine_unlock(engine);
    return status;
}

xylem_status engine_take_table(struct engine *engine, struct share **table)
{
    *table = atomic_exchange(&engine->spare_table, NULL);
    if (!*table && !(*table = calloc(3 * (size_t)engine->group.size, sizeof **table)))
        return engine_break(engine, fail_no_memory("an uneven call's counts"));
    return XYLEM_OK;
}

xylem_status engine_set_timeout(struct engine *engine, double seconds)
{
    TRY(engine_check_owner(engine));
    engine_lock(engine);
    engine->timeout = seconds;
    wake_sleeper(engine);
    engine_unlock(engine);
    return XYLEM_OK;
}

xylem_status engine_notify(xylem_request *request, void (*ended)(void *context), void *context)
{
    struct engine *engine = request->engine;
    TRY(engine_check_owner(engine));
    engine_lock(engine);
    xylem_status status = XYLEM_OK;
    if (request->ended) {
        status = fail(XYLEM_ERR_ARGUMENT, "xylem_notify: %s has a callback already",
                      engine_name_request(request->engine, request).text);
    } else {
        attend_to(request, ATTENTION_WATCHING);
        request->ended = ended;
        request->ended_context = context;
        if (request->done)
            ended(context);
        else
            engine->demand.p2p_awaited += request_is_p2p(request);
    }
    /* Whoever asks for this is unlikely to drive the engine. */
    leave(engine, !request->done);
    return status;
}

static xylem_status retire(xylem_request *request)
{
    struct engine *engine = request->engine;
    xylem_status status = outcome(request);
    list_append(&engine->spare_requests, &request->node);
    leave(engine, false);
    engine_release(engine);
    return status;
}

xylem_status engine_wait(xylem_request *request)
{
    TRY(engine_check_owner(request->engine));
    engine_lock(request->engine);
    drive_to_end(request->engine, request);
    return retire(request);
}

static void look_at(struct engine *engine, xylem_request *request)
{
    attend_to(request, ATTENTION_WATCHING);
    if (request->done || engine->driven)
        return;
    engine->demand.p2p_awaited += request_is_p2p(request);
    engine_step(engine);
    engine->demand.p2p_awaited -= request_is_p2p(request);
    if (!request->done)
        engine_check_deadlines(engine, clock_awake());
    wake_sleeper(engine);
}

bool engine_has_ended(xylem_request *request)
{
    engine_lock(request->engine);
    look_at(request->engine, request);
    bool done = request->done;
    leave(request->engine, false);
    return done;
}

static void await_passage(struct engine *engine, xylem_request *request)
{
    struct passage *passage = request->passage;
    if (request->done || passage->is_awaited)
        return;
    attend_to(request, ATTENTION_WAITING);
    passage->is_awaited = true;
    engine->demand.p2p_awaited += request_is_p2p(request);
    wake_sleeper(engine);
}

void engine_await_passage(xylem_request *request, bool by_stream)
{
    engine_lock(request->engine);
    request->passage->is_gated |= by_stream;
    await_passage(request->engine, request);
    leave(request->engine, true);
}

bool engine_has_passages(struct engine *engine)
{
    engine_lock(engine);
    if (engine->bouncing && engine->group.failure == XYLEM_OK)
        bounce_advance(engine); /* a call may have ended on the GPU unseen */
    bool has_any = engine->bouncing && !list_empty(&engine->bouncing->collectives);
    list_each(struct xylem_request, request, &engine->p2p)
        has_any |= request->passage && request->passage->is_gated;
    engine_unlock(engine);
    return has_any;
}

void engine_drive_to_end(xylem_request *request)
{
    engine_lock(request->engine);
    drive_to_end(request->engine, request);
    leave(request->engine, true);
}

xylem_status engine_detach(xylem_request *request)
{
    struct engine *engine = request->engine;
    engine_lock(engine);
    if (request->done) {
        passage_free(request->passage);
        return retire(request);
    }
    await_passage(engine, request);
    request->passage->is_detached = true;
    engine->detached++;
    leave(engine, true);
    return XYLEM_OK;
}

xylem_status engine_prepare_passage(struct engine *engine, struct xylem_request *wanted,
                                    struct bounce_ring *ring)
{
    size_t shares = CALLER_BUFFERS * (size_t)engine->group.size;
    engine_lock(engine);
    struct bouncing *bouncing = engine->bouncing;
    if (!bouncing &&
        (bouncing = engine->bouncing = malloc(sizeof *bouncing + shares * sizeof(struct share)))) {
        *bouncing = (struct bouncing){ring, .started = ring->flags.done, .done = ring->flags.done};
        list_init(&bouncing->collectives);
    }
    engine_choose_plan(engine, wanted);
    engine_unlock(engine);
    return bouncing ? XYLEM_OK : fail_no_memory("a call on a GPU");
}

xylem_status engine_test(xylem_request *request, bool *done)
{
    struct engine *engine = request->engine;
    TRY(engine_check_owner(engine));
    engine_lock(engine);
    look_at(engine, request);
    *done = request->done;
    if (*done)
        return retire(request);
    leave(engine, false);
    return XYLEM_OK;
}
