/* What every part of the engine may do: lock it, arm it for sleep, and end a request. */
#include "engine/engine.h"

#include "engine/passage.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void engine_lock(struct engine *engine)
{
    if (pthread_mutex_trylock(&engine->lock) == 0)
        return;
    engine->contenders++;
    pthread_mutex_lock(&engine->lock);
    engine->contenders--;
}

void engine_release(struct engine *engine)
{
    if (--engine->references > 0)
        return;
    list_each_safe(struct xylem_request, request, &engine->spare_requests)
        free(request);
    free(engine->spare_table);
    free(engine->bouncing);
    free(engine->previous_ranks);
    group_free(&engine->group);
    free(engine);
}

bool engine_arm(struct engine *engine, struct nap *nap, int *bell)
{
    engine->sleeper = bell;
    *nap = (struct nap){0};
    /* With no sound channel, only mail and time can change anything. */
    bool may_sleep =
        !engine->group.has_mail && (!engine_is_running(engine) || channel_arm(engine->channel, nap));
    nap->very_brief = engine->awaits_gpu || !keyed_empty(&engine->gated_sends);
    nap->brief |= nap->very_brief;
    return may_sleep;
}

void engine_disarm(struct engine *engine)
{
    engine->sleeper = NULL;
    if (engine->channel)
        channel_disarm(engine->channel);
}

void engine_return_table(struct engine *engine, struct share *table)
{
    if (table)
        free(atomic_exchange(&engine->spare_table, table));
}

struct phrase engine_name_request(const struct engine *engine, const struct xylem_request *request)
{
    const struct group *group = &engine->group;
    if (request_is_p2p(request) && !request_awaits_anyone(request))
        return phrase("%s %s, tag %d", request->call.operation == OPERATION_SEND ? "send to" : "recv from",
                      group_number_rank(group, request_peer(request)).text, request->tag);
    return phrase("%s%s%s", request_name(request).text, group->name[0] ? " in " : "", group->name);
}

static void log_timing(const struct engine *engine, const struct xylem_request *request)
{
    double seconds = clock_now() - request->started;
    uint64_t bytes = larger(request->buffer_bytes[BUFFER_IN], request->buffer_bytes[BUFFER_OUT]);
    log_at(XYLEM_LOG_DEBUG, "%s: %s: %s by %s in %" PRIu64 " slice(s), %s, %.3g GB/s",
           group_number_rank(&engine->group, engine->group.rank).text,
           engine_name_request(request->engine, request).text, phrase_bytes(bytes).text,
           algorithm_names[request->algorithm], request->plan.slices, phrase_seconds(seconds).text,
           (double)bytes / seconds * 1e-9);
}

static void forget_p2p(struct engine *engine, struct xylem_request *request)
{
    request_dequeue(request);
    list_remove(&request->timing_node);
    engine->trouble.p2p_ended = true;
    if (request->call.operation == OPERATION_RECV && request->phase == PHASE_BODY)
        engine->group.bodies--;
}

static void warn_of_detached_failure(struct engine *engine, const struct xylem_request *request)
{
    if (!engine->detached_has_failed)
        log_at(XYLEM_LOG_WARN, "%s: %s has failed on the GPU, and its stream goes on with NaN: %s",
               group_number_rank(&engine->group, engine->group.rank).text,
               engine_name_request(engine, request).text, engine->failure_text);
    engine->detached_has_failed = true;
}

__attribute__((noinline)) static void end_passage(struct engine *engine, struct xylem_request *request)
{
    struct passage *passage = request->passage;
    if (!request_is_p2p(request))
        list_remove(&passage->node);
    engine->demand.p2p_awaited -= request_is_p2p(request) && passage->is_awaited;
    if (request->call.operation == OPERATION_RECV) {
        if (request->status != XYLEM_OK)
            memset(request->buffers[BUFFER_OUT], UINT8_MAX, request->buffer_bytes[BUFFER_OUT]);
        passage->flags->done = passage->first_ticket;
    }
    if (!passage->is_detached)
        return;
    if (request->status != XYLEM_OK)
        warn_of_detached_failure(engine, request);
    passage_free(passage);
    engine->detached--;
    engine->references--; /* never the last, which is the communicator's */
    list_append(&engine->spare_requests, &request->node);
}

void engine_end_request(struct engine *engine, struct xylem_request *request, xylem_status status)
{
    list_remove(&request->node);
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        if (request->leases[buffer].region)
            lease_end(&request->leases[buffer]);
    engine_return_table(engine, request->table);
    if (request_is_p2p(request))
        forget_p2p(engine, request);
    if (engine->track)
        track_record(engine->track, request, status);
    if (request->started > 0 && status == XYLEM_OK && log_shows(XYLEM_LOG_DEBUG))
        log_timing(engine, request);
    struct inquiry *inquiry =
        &engine->trouble.inquiries[request_is_p2p(request) ? SUBJECT_P2P : SUBJECT_COLLECTIVE];
    if (inquiry->request == request) {
        inquiry->request = NULL;
        wait_close(&inquiry->wait);
    }
    request->status = status;
    request->done = true;
    if (request->passage)
        end_passage(engine, request);
    if (request->ended) {
        engine->demand.p2p_awaited -= request_is_p2p(request);
        request->ended(request->ended_context);
    }
    if (engine->followers)
        pthread_cond_broadcast(&engine->turn);
}

const struct xylem_request *engine_find_collective(const struct engine *engine, uint64_t sequence)
{
    list_each(struct xylem_request, request, &engine->collectives)
        if (request->sequence == sequence)
            return request;
    return NULL;
}

bool engine_has_work(const struct engine *engine)
{
    return engine->group.has_mail || !list_empty(&engine->collectives) || !list_empty(&engine->p2p) ||
           engine->trouble.verdict.status != XYLEM_OK ||
           (engine->channel && channel_has_work(engine->channel));
}
