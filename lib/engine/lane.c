/* Runs the steps of one slice, and holds back any that would disturb a transfer that is under way. */
#include "engine/lane.h"

#include "engine/passage.h"
#include "engine/recipe.h"
#include "engine/signature.h"
#include "reduce/reduce.h"
#include "util/numbers.h"

enum {
    LOOKAHEAD_STEPS = 4
};

bool lane_load(struct lane *lane, struct xylem_request *request, const struct layout *layout, uint64_t slice)
{
    lane->request = request;
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        lane->bases[buffer] = request->buffer_bytes[buffer] ? request->buffers[buffer] : &request->token;
    lane->bases[BUFFER_SCRATCH] = &request->token; /* for empty spans */
    struct recipe recipe = recipe_for(request, slice);
    return same_recipe(&recipe, &lane->recipe) || recipe_generate(lane, layout, slice);
}

xylem_status lane_begin(struct lane *lane, struct xylem_request *request, const struct layout *layout,
                        uint64_t slice)
{
    lane->tag = slice_tag(request->base_tag, slice);
    lane->slice = slice;
    lane->next_step = request->steps_taken;
    lane->early_step = 0;
    in_flight_clear(&lane->sends);
    in_flight_clear(&lane->receives);
    lane->awaited = NULL;
    lane->scratch = NULL;
    if (!lane_load(lane, request, layout, slice))
        return fail_no_memory("a schedule");
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        lane->regions[buffer] = request->leases[buffer].region;
    if (lane->schedule.scratch_count) {
        lane->scratch =
            channel_take_block(lane->channel, lane->schedule.scratch_count * lane->widths[BUFFER_SCRATCH]);
        if (!lane->scratch)
            return XYLEM_ERR_RESOURCE;
        lane->bases[BUFFER_SCRATCH] = lane->scratch->data;
        lane->regions[BUFFER_SCRATCH] = lane->scratch->region;
    }
    return XYLEM_OK;
}

static size_t step_bytes(const struct lane *lane, struct span span)
{
    return span.count * lane->widths[span.buffer];
}

static uint8_t *step_address(const struct lane *lane, struct span span)
{
    if (span.buffer == BUFFER_LOAN)
        return lane->transfers[span.offset].data;
    return lane->bases[span.buffer] + span.offset * lane->widths[span.buffer];
}

static inline const struct transfer *find_collision(const struct lane *lane, struct in_flight *in_flight,
                                                    struct span span)
{
    if (in_flight->count == 0)
        return NULL;
    return in_flight_find(in_flight, extent_of(step_address(lane, span), step_bytes(lane, span)));
}

/* An obstacle is the transfer that a step has to wait for, or null if the step may go ahead. */
static const struct transfer *find_obstacle_to_read(struct lane *lane, struct span span)
{
    if (span.buffer != BUFFER_LOAN)
        return find_collision(lane, &lane->receives, span);
    const struct transfer *loan = &lane->transfers[span.offset];
    return loan->done ? NULL : loan;
}

static const struct transfer *find_obstacle_to_write(struct lane *lane, struct span span)
{
    const struct transfer *receive = find_collision(lane, &lane->receives, span);
    return receive ? receive : find_collision(lane, &lane->sends, span);
}

static struct transfer *prepare(struct lane *lane, uint32_t index, uint16_t flags)
{
    const struct step *step = &lane->schedule.steps[index];
    struct transfer *transfer = &lane->transfers[index];
    const struct call *call = &lane->request->call;
    bool loan = step->kind == STEP_BORROW;
    transfer->data = loan ? NULL : step_address(lane, step->span);
    transfer->region = loan ? NULL : lane->regions[step->span.buffer];
    transfer->tag = lane->tag | step->ordinal;
    transfer->signature = lane->request->signature;
    if (operations[call->operation].pairwise)
        transfer->signature.count =
            call_pair_count(request_whole_call(lane->request), step->kind == STEP_SEND,
                            lane->schedule.layout->rank, step->peer);
    transfer->bytes = (uint32_t)step_bytes(lane, step->span);
    transfer->peer = step->peer;
    transfer->flags = flags;
    return transfer;
}

static bool same_span(struct span a, struct span b)
{
    return a.offset == b.offset && a.count == b.count && a.buffer == b.buffer;
}

/* A paced send that is too far ahead of its receiver waits for the earliest unfinished send to that peer. */
static const struct transfer *find_obstacle_to_pace(struct lane *lane, const struct step *step)
{
    if (!(step->flags & STEP_PACED))
        return NULL;
    const struct transfer *earliest = NULL, *transfer;
    int unended = 0;
    for (uint32_t i = 0; (transfer = in_flight_at(&lane->sends, i)); i++) {
        if (transfer->peer != step->peer)
            continue;
        if (unended++ == 0 || transfer < earliest)
            earliest = transfer;
    }
    return unended >= SENDS_AHEAD ? earliest : NULL;
}

static void start_send(struct lane *lane, uint32_t index)
{
    const struct step *step = &lane->schedule.steps[index];
    bool repeat = index > 0 && step[-1].kind == STEP_SEND && same_span(step[-1].span, step->span);
    struct transfer *transfer =
        prepare(lane, index,
                (step->flags & STEP_DETACHED ? TRANSFER_DETACHED : 0) | (repeat ? TRANSFER_REPEAT : 0) |
                    (request_is_p2p(lane->request) || step->flags & STEP_PACED ? TRANSFER_PACED : 0));
    channel_send(lane->channel, transfer);
    if (!transfer->done)
        in_flight_add(&lane->sends, transfer);
}

/* Whether the step writes output, and no later step reads any. */
static bool may_stream(const struct lane *lane, const struct step *step)
{
    return lane->request->streaming && step->span.buffer == BUFFER_OUT &&
           step >= lane->schedule.steps + lane->last_to_read_output;
}

/* Spares a call in place the wait for an acknowledgement. */
__attribute__((noinline)) static bool may_follow_sends(struct lane *lane, const struct step *step)
{
    size_t bytes = step_bytes(lane, step->span);
    struct extent wanted = extent_of(step_address(lane, step->span), bytes);
    if (!transfer_may_follow(lane->awaited, step->peer, bytes))
        return false;
    const struct transfer *send;
    for (uint32_t i = 0; (send = in_flight_at(&lane->sends, i)); i++)
        if (extents_overlap(wanted, extent_of(send->data, send->bytes)) &&
            !transfer_may_follow(send, step->peer, bytes))
            return false;
    return true;
}

static bool try_receive(struct lane *lane, uint32_t index)
{
    const struct step *step = &lane->schedule.steps[index];
    if ((lane->awaited = find_obstacle_to_write(lane, step->span)) && !may_follow_sends(lane, step))
        return false;
    struct transfer *transfer =
        prepare(lane, index,
                lane->request->receive_flags | (may_stream(lane, step) ? TRANSFER_STREAMING : 0) |
                    (lane->awaited ? TRANSFER_FOLLOWS : 0));
    lane->awaited = NULL;
    channel_receive(lane->channel, transfer);
    if (!transfer->done)
        in_flight_add(&lane->receives, transfer);
    return true;
}

static void start_borrow(struct lane *lane, uint32_t index)
{
    channel_receive(lane->channel, prepare(lane, index, lane->request->receive_flags | TRANSFER_LOAN));
}

/* A loan disturbs nothing, so the next one is asked for early, and its sender need not wait to be cleared. */
static void borrow_ahead(struct lane *lane)
{
    if (lane->early_step >= lane->next_step && lane->early_step > 0)
        return;
    uint32_t end = (uint32_t)smaller(lane->schedule.step_count, lane->next_step + 1 + LOOKAHEAD_STEPS);
    for (uint32_t index = lane->next_step + 1; index < end; index++)
        if (lane->schedule.steps[index].kind == STEP_BORROW) {
            lane->early_step = index;
            start_borrow(lane, index);
            return;
        }
}

/* A plan that widens has no copies. */
static void copy(struct lane *lane, const struct step *step, void *out)
{
    size_t bytes = lane_bytes(lane, step->span);
    if (may_stream(lane, step))
        copy_streaming(out, lane->inputs[0], bytes);
    else
        copy_payload(out, lane->inputs[0], bytes);
    lane->stats->bytes_copied += bytes;
}

/* Never inlined, so that other reductions do not pay for its registers. */
__attribute__((noinline)) static void combine_widely(const struct lane *lane, const struct step *step,
                                                     void *out)
{
    struct wide_sum job = {.out = out,
                           .in = lane->inputs,
                           .inputs = step->operand_count,
                           .narrow_input = NO_NARROW_INPUT,
                           .count = step->span.count,
                           .divisor =
                               step->flags & STEP_COMPLETE ? (uint32_t)lane->schedule.layout->size : 0};
    for (uint32_t i = 0; i < step->operand_count; i++)
        if (lane->schedule.operands[step->first_operand + i].buffer == BUFFER_IN)
            job.narrow_input = i;
    sum_widely(&job);
}

static void combine(struct lane *lane, const struct step *step, void *out)
{
    const struct call *call = &lane->request->call;
    bool divides = call->op == XYLEM_AVG && step->flags & STEP_COMPLETE;
    reduce(&(struct reduction){.out = out,
                               .in = lane->inputs,
                               .inputs = step->operand_count,
                               .count = step->span.count,
                               .type = call->type,
                               .op = call->op,
                               .divisor = divides ? (uint32_t)lane->schedule.layout->size : 1,
                               .streaming = may_stream(lane, step)});
}

static bool try_local_step(struct lane *lane, const struct step *step)
{
    const struct span *operands = &lane->schedule.operands[step->first_operand];
    uint8_t *out = step_address(lane, step->span);
    if (step->kind == STEP_COPY && operands->buffer != BUFFER_LOAN && step_address(lane, *operands) == out)
        return true;
    for (uint32_t i = 0; i < step->operand_count; i++) {
        if ((lane->awaited = find_obstacle_to_read(lane, operands[i])))
            return false;
        lane->inputs[i] = step_address(lane, operands[i]);
    }
    if ((lane->awaited = find_obstacle_to_write(lane, step->span)))
        return false;

    if (!lane->request->plan.bundles || lane->request->blocking)
        channel_flush(lane->channel); /* so that the wire works while the processor does */
    if (lane->request->plan.widens)
        combine_widely(lane, step, out);
    else if (step->span.count)
        (step->kind == STEP_COPY ? copy : combine)(lane, step, out);
    for (uint32_t i = 0; i < step->operand_count; i++)
        if (operands[i].buffer == BUFFER_LOAN)
            channel_release(lane->channel, &lane->transfers[operands[i].offset]);
    return true;
}

void lane_finish_round(struct lane *lane, uint32_t first)
{
    for (uint32_t index = first; index < lane->schedule.step_count; index++) {
        const struct step *step = &lane->schedule.steps[index];
        if (step->kind == STEP_BORROW || step->span.count == 0)
            continue;
        uint8_t *out = lane_address(lane, step->span);
        lane->inputs[0] = lane->transfers[index].data;
        for (uint32_t i = 0; i < step->operand_count; i++)
            lane->inputs[i] = lane_address(lane, lane->schedule.operands[step->first_operand + i]);
        if (step->kind == STEP_REDUCE)
            combine(lane, step, out);
        else if (lane->inputs[0] != out)
            copy(lane, step, out);
    }
}

/* Takes the step, or returns false with its obstacle in `awaited`. */
static bool try_step(struct lane *lane, uint32_t index)
{
    const struct step *step = &lane->schedule.steps[index];
    switch (step->kind) {
    case STEP_SEND:
        if ((lane->awaited = find_obstacle_to_read(lane, step->span)) ||
            (lane->awaited = find_obstacle_to_pace(lane, step)))
            return false;
        start_send(lane, index);
        return true;
    case STEP_RECEIVE:
        return try_receive(lane, index);
    case STEP_BORROW:
        if (index == 0 || index != lane->early_step)
            start_borrow(lane, index);
        return true;
    default:
        return try_local_step(lane, step);
    }
}

static const struct transfer *find_unended(struct in_flight *in_flight)
{
    for (; in_flight->count; in_flight->count--)
        if (!in_flight->transfers[in_flight->count - 1]->done)
            return in_flight->transfers[in_flight->count - 1];
    return NULL;
}

bool lane_advance(struct lane *lane)
{
    for (; lane->next_step < lane->schedule.step_count; lane->next_step++)
        if (!try_step(lane, lane->next_step)) {
            borrow_ahead(lane);
            return false;
        }
    if ((lane->awaited = find_unended(&lane->receives)) || (lane->awaited = find_unended(&lane->sends)))
        return false;
    if (lane->scratch)
        channel_return_block(lane->channel, lane->scratch);
    return true;
}
