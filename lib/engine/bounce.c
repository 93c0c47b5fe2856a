/* Runs a collective on a GPU through the ring's bays, a portion at a time. */
#include "engine/bounce.h"

#include "util/types.h"

#include <string.h>

/* Further than any stream can have queued, and less than half of the tickets. */
static const uint32_t beyond_all_tickets = UINT32_C(1) << 30;

/* A call that lacks only its last copy has succeeded, if the GPU gets round to that in this time. */
static const double last_copy_seconds = 0.1;

void bounce_start(struct engine *engine, struct xylem_request *request)
{
    struct bouncing *bouncing = engine->bouncing;
    request->passage->request = request;
    list_append(&bouncing->collectives, &request->passage->node);
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        lease_begin(&request->leases[buffer], bouncing->ring, sizeof *bouncing->ring, false);
    request->call.in_place &= request->call.operation == OPERATION_BARRIER;
    request->streaming = false;
}

/* Steps address the caller's whole buffer, so each share is shifted until the portion's part lies in the bay.
 */
static void point_at_bay(struct bouncing *bouncing, struct xylem_request *request, uint64_t portion,
                         enum buffer buffer)
{
    const struct passage *passage = request->passage;
    uint8_t *bay = passage_bay(passage, bouncing->ring, portion, buffer);
    int count = passage_shares(passage, buffer);
    struct share *shares = bouncing->shares + (size_t)buffer * (size_t)passage->ranks;
    uint64_t used = 0;
    for (int share = 0; share < count; share++) {
        struct stretch stretch = passage_stretch(passage, portion, buffer, share);
        shares[share] = (struct share){used - stretch.part.offset, stretch.whole.count};
        used += stretch.part.count;
    }
    request->buffers[buffer] = bay;
    if (count > 1 || (count == 1 && passage->call.shares[buffer]))
        request->call.shares[buffer] = shares;
    else if (count == 1)
        request->buffers[buffer] -= -shares[0].offset * type_bytes(request->call.type);
}

bool bounce_admits_slice(struct engine *engine, struct xylem_request *request)
{
    struct bouncing *bouncing = engine->bouncing;
    const struct passage *passage = request->passage;
    if (request->next_slice % passage->slices_in_portion != 0)
        return true;
    if (!flag_has_reached(&passage->flags->ready, bouncing->started + 1))
        return false;
    bouncing->unfinished[++bouncing->started % BAYS] =
        smaller(passage->slices_in_portion, request->plan.slices - request->next_slice);
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        point_at_bay(bouncing, request, request->next_slice / passage->slices_in_portion, buffer);
    return true;
}

void bounce_end_slice(struct engine *engine, const struct xylem_request *request, uint64_t slice)
{
    struct bouncing *bouncing = engine->bouncing;
    const struct passage *passage = request->passage;
    bouncing->unfinished[(passage->first_ticket + slice / passage->slices_in_portion) % BAYS]--;
    while (bouncing->done != bouncing->started && bouncing->unfinished[(bouncing->done + 1) % BAYS] == 0)
        passage->flags->done = ++bouncing->done;
}

/* Other ranks then hear that this one has yet to make the call, which is what holds them up. */
static void publish_latest_call(struct engine *engine)
{
    uint64_t latest = engine->sequence;
    list_each(struct passage, passage, &engine->bouncing->collectives)
        if (!passage_is_reached(passage)) {
            latest = passage->request->sequence - 1;
            break;
        }
    atomic_store_explicit(&engine->group.latest_call, latest, memory_order_relaxed);
}

static struct passage *oldest(const struct bouncing *bouncing)
{
    return list_empty(&bouncing->collectives) ? NULL : list_first(&bouncing->collectives, struct passage);
}

static bool lacks_only_last_copy(const struct bouncing *bouncing, const struct passage *passage)
{
    return passage && (int32_t)(bouncing->done - passage->last_ticket) >= 0;
}

bool bounce_advance(struct engine *engine)
{
    struct bouncing *bouncing = engine->bouncing;
    struct passage *passage = oldest(bouncing);
    bool moved = false;
    if (passage)
        publish_latest_call(engine);
    for (; passage && flag_has_reached(&passage->flags->copied, passage->last_ticket); moved = true) {
        engine_end_request(engine, passage->request, XYLEM_OK);
        passage = oldest(bouncing);
    }
    engine->awaits_gpu = passage && (engine->lane_count == 0 || lacks_only_last_copy(bouncing, passage));
    return moved;
}

static void spoil_outputs(struct bouncing *bouncing)
{
    size_t bytes = 0;
    list_each(struct passage, passage, &bouncing->collectives)
        bytes = larger(bytes, smaller(passage->bytes[BUFFER_OUT], BAY_BYTES));
    for (size_t bay = 0; bay < BAYS; bay++)
        memset(bouncing->ring->outputs[bay], UINT8_MAX, bytes);
}

void bounce_release_streams(struct engine *engine)
{
    struct bouncing *bouncing = engine->bouncing;
    double deadline = clock_awake() + last_copy_seconds;
    for (bounce_advance(engine); lacks_only_last_copy(bouncing, oldest(bouncing)) && clock_awake() < deadline;
         bounce_advance(engine))
        sched_yield();
    engine->awaits_gpu = false;
    if (!oldest(bouncing))
        return;
    spoil_outputs(bouncing);
    bouncing->ring->flags.done = bouncing->done + beyond_all_tickets;
}
