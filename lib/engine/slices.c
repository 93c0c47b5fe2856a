/* Shares an engine's lanes among the slices of its requests. */
#include "engine/slices.h"

#include "engine/bounce.h"
#include "engine/failure.h"
#include "engine/mismatch.h"
#include "engine/plain_memory.h"
#include "engine/signature.h"

#include <stdlib.h>

static struct lane *take_lane(struct engine *engine)
{
    struct lane *lane;
    if (!list_empty(&engine->spare_lanes)) {
        lane = list_first(&engine->spare_lanes, struct lane);
        list_remove(&lane->node);
    } else if ((lane = calloc(1, sizeof *lane))) {
        lane->channel = engine->channel;
        lane->stats = &engine->stats;
    } else {
        return NULL;
    }
    list_append(&engine->lanes, &lane->node);
    return lane;
}

void slice_advance(struct engine *engine, struct lane *lane)
{
    struct xylem_request *request = lane->request;
    request->moved = true;
    /* A slice that read the memory of a peer that has failed still runs to its end, but its result is void.
     */
    if (!lane_advance(lane) || engine->channel_failure.status != XYLEM_OK)
        return;
    list_remove(&lane->node);
    list_append(engine->spare_lanes.next, &lane->node);
    engine->lane_count -= !request_is_p2p(request);
    bool is_last = --request->lanes == 0 && request->next_slice == request->plan.slices;
    if (is_last && lane->only_sends && !request_is_p2p(request)) {
        channel_flush(engine->channel);
        channel_progress(engine->channel);
    }
    if (is_last)
        mismatch_check_unexpected(engine);
    if (request->done)
        return;
    if (request->passage && !request_is_p2p(request))
        bounce_end_slice(engine, request, lane->slice);
    else if (is_last)
        engine_end_request(engine, request, XYLEM_OK);
}

void slice_start(struct engine *engine, struct xylem_request *request)
{
    struct lane *lane = take_lane(engine);
    xylem_status status =
        lane ? lane_begin(lane, request, &engine->layout, request->next_slice++) : fail_no_memory("a lane");
    if (status != XYLEM_OK) {
        engine_fail_as_cause(engine, status);
        return;
    }
    if (engine->pinning_route && request->next_slice == 1)
        plain_memory_decide(engine, lane);
    request->lanes++;
    slice_advance(engine, lane);
}

bool slice_may_start(const struct engine *engine, const struct xylem_request *request)
{
    /* Bodies of different messages share a tag only where that is safe, as with different peers. */
    list_each(struct lane, lane, &engine->lanes)
        if (lane->tag == slice_tag(request->base_tag, request->next_slice) &&
            (lane->request == request || !request_is_p2p(request)))
            return false;
    return true;
}

/* Slices start in the same order on all ranks, so the earliest unfinished one is under way everywhere. */
static bool start_next(struct engine *engine)
{
    struct xylem_request *request = engine->unstarted;
    if (!request || engine->closing || engine->lane_count >= request->plan.lanes ||
        channel_is_backlogged(engine->channel) || !slice_may_start(engine, request) ||
        (request->passage && !bounce_admits_slice(engine, request)))
        return false;
    if (request->next_slice + 1 == request->plan.slices)
        engine->unstarted = request->node.next == &engine->collectives
                                ? NULL
                                : list_first(&request->node, struct xylem_request);
    engine->lane_count++;
    slice_start(engine, request);
    return true;
}

bool slices_start(struct engine *engine)
{
    if (!start_next(engine))
        return false;
    for (int i = 1; i < MOST_BUNDLED_CALLS && engine->unstarted && engine->unstarted->plan.bundles &&
                    engine_is_running(engine);
         i++)
        if (!start_next(engine))
            break;
    return true;
}
