/* Runs a small blocking call straight through, reading its peers' slots in place.
 *
 * Lanes, transfers and matching cost such a call more than its data does. So when an idle engine meets a
 * schedule that sends first and then only receives, it skips them. Whatever is out of the ordinary (no
 * credit, a late peer, another message in the way) it leaves to the lanes, from the step it has reached. */
#include "engine/express.h"

#include "engine/lane.h"
#include "engine/mismatch.h"
#include "engine/patience.h"
#include "engine/signature.h"
#include "engine/step.h"

static bool is_idle(const struct engine *engine)
{
    return engine_is_running(engine) && !engine_has_work(engine) && !engine->sleeper &&
           !atomic_load_explicit(&engine->driven, memory_order_relaxed) &&
           engine->trouble.ahead.sequence != engine->sequence + 1 && !list_empty(&engine->spare_lanes);
}

static bool is_disturbed(const struct engine *engine)
{
    return atomic_load_explicit(&engine->contenders, memory_order_relaxed) ||
           atomic_load_explicit(&engine->group.has_mail, memory_order_relaxed);
}

static const uint8_t *await(struct engine *engine, const struct label *label, int peer)
{
    const uint8_t *payload;
    enum sight sight;
    struct patience patience = {0};
    for (bool has_looked = false;
         (sight = channel_peek(engine->channel, peer, label, &payload)) == SIGHT_NOTHING; has_looked = true) {
        channel_flush(engine->channel);
        if (has_looked &&
            (is_disturbed(engine) || !patience_pause(&patience, engine->crowded, &engine->waiting)))
            break;
        if (engine->layout.hosts > 1 && !channel_listen(engine->channel))
            break;
    }
    return sight == SIGHT_EXPECTED ? payload : NULL;
}

/* Sends, and waits until everything that the other steps need has arrived. */
static bool exchange(struct engine *engine, struct lane *lane, struct xylem_request *request)
{
    struct label label = {.tag = collective_tag(engine->sequence + 1), .signature = request->signature};
    for (uint32_t i = 0; i < lane->schedule.step_count; i++) {
        const struct step *step = &lane->schedule.steps[i];
        label.bytes = (uint32_t)lane_bytes(lane, step->span);
        if (step->kind == STEP_SEND) {
            if (!channel_send_now(engine->channel, step->peer, &label, lane_address(lane, step->span)))
                return false;
            request->steps_taken++;
        } else if (step->kind <= STEP_BORROW &&
                   !(lane->transfers[i].data = (uint8_t *)await(engine, &label, step->peer))) {
            return false;
        }
    }
    return true;
}

bool express_run(struct engine *engine, struct xylem_request *request)
{
    if (request->call.count > MOST_MAPPED_PAYLOAD || request->table || request_is_p2p(request) ||
        !is_idle(engine) || engine_times_calls(engine))
        return false;
    engine_choose_plan(engine, request);
    request->signature = signature_of(&request->call);
    struct lane *lane = list_first(&engine->spare_lanes, struct lane);
    if (request->plan.slices > 1 || !lane_load(lane, request, &engine->layout, 0) || !lane->is_one_round ||
        !exchange(engine, lane, request))
        return false;

    lane_finish_round(lane, request->steps_taken);
    for (uint32_t i = request->steps_taken; i < lane->schedule.step_count; i++)
        if (lane->schedule.steps[i].kind <= STEP_BORROW)
            channel_pass(engine->channel, lane->schedule.steps[i].peer);
    channel_flush(engine->channel);
    request->sequence = engine_count_collective(engine);
    engine->trouble.history[request->sequence % REMEMBERED_CALLS] = request->signature;
    if (lane->only_sends) {
        if (channel_progress(engine->channel))
            engine_step(engine);
        mismatch_check_unexpected(engine);
    }
    request->engine = engine;
    request->status = engine->failure == XYLEM_ERR_MISMATCH ? XYLEM_ERR_MISMATCH : XYLEM_OK;
    return true;
}
