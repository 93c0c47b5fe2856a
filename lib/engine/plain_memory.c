/* Decides, once for a call, whether adapters pin its plain buffers or the channel stages them. */
#include "engine/plain_memory.h"

#include "util/numbers.h"

/* The first slice stands for them all. */
static size_t bytes_that_cross(const struct engine *engine, const struct lane *lane,
                               const struct region *region)
{
    const struct xylem_request *request = lane->request;
    const struct route *routes = engine->group.job->routes;
    size_t total = 0;
    for (uint32_t i = 0; i < lane->schedule.step_count; i++) {
        const struct step *step = &lane->schedule.steps[i];
        if ((step->kind != STEP_SEND && step->kind != STEP_RECEIVE) ||
            lane->regions[step->span.buffer] != region)
            continue;
        const struct route *route = &routes[engine->route_of_rank[step->peer]];
        size_t bytes = lane_bytes(lane, step->span);
        total += route->pins && bytes > route->eager_limit ? bytes : 0;
    }
    total *= request->plan.slices;
    /* There the first slice may be far fuller than the last, and no byte crosses more than once each way. */
    return operations[request->call.operation].pairwise ? smaller(total, 2 * region->bytes) : total;
}

void plain_memory_decide(const struct engine *engine, const struct lane *lane)
{
    struct xylem_request *request = lane->request;
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++) {
        struct lease *lease = &request->leases[buffer];
        if (lease->region != &lease->own)
            continue;
        lease->own.is_worth_pinning = route_pinning_pays(engine->pinning_route, lease->own.bytes,
                                                         bytes_that_cross(engine, lane, &lease->own));
        if (lease->own.is_worth_pinning)
            request->receive_flags = TRANSFER_NARROW;
    }
}
