/* Collects the steps that an algorithm writes. */
#include "algorithms/schedule.h"

#include "util/numbers.h"

#include <stdlib.h>

struct ordinals {
    uint16_t sends, receives;
};

static void *grown(struct schedule *s, void *array, uint32_t *capacity, size_t item_bytes)
{
    uint32_t wanted = 2 * *capacity + 16;
    void *moved = reallocarray(array, wanted, item_bytes);
    s->out_of_memory |= !moved;
    if (moved)
        *capacity = wanted;
    return moved ? moved : array;
}

static void add_step(struct schedule *s, struct step step)
{
    if (s->step_count == s->step_capacity)
        s->steps = grown(s, s->steps, &s->step_capacity, sizeof step);
    if (s->step_count < s->step_capacity)
        s->steps[s->step_count++] = step;
}

bool schedule_generate(struct schedule *s, const struct layout *layout, const struct call *call,
                       const struct plan *plan, uint64_t slice)
{
    if (!s->ordinals && !(s->ordinals = calloc((size_t)layout->size, sizeof *s->ordinals)))
        return false;
    s->layout = layout;
    s->call = call;
    s->slice = slice;
    s->plan = plan;
    s->step_count = s->operand_count = s->first_free_operand = 0;
    s->scratch_count = 0;
    plan->generate(s);
    for (uint32_t i = 0; i < s->step_count; i++)
        s->ordinals[s->steps[i].peer] = (struct ordinals){0};
    return !s->out_of_memory;
}

void schedule_destroy(struct schedule *s)
{
    free(s->steps);
    free(s->operands);
    free(s->ordinals);
    *s = (struct schedule){0};
}

struct span scratch(struct schedule *s, uint32_t count)
{
    struct span span = {s->scratch_count, count, BUFFER_SCRATCH};
    s->scratch_count += round_up(count, CACHE_LINE);
    return span;
}

void send_to(struct schedule *s, int peer, struct span data)
{
    add_step(s, (struct step){
                    .span = data, .kind = STEP_SEND, .ordinal = s->ordinals[peer].sends++, .peer = peer});
}

void pass_on(struct schedule *s, int peer, struct span data)
{
    send_to(s, peer, data);
    if (s->step_count && s->steps[s->step_count - 1].ordinal >= SENDS_AHEAD)
        s->steps[s->step_count - 1].flags |= STEP_PACED;
}

void send_before_overwriting(struct schedule *s, int peer, struct span data, struct span result)
{
    send_to(s, peer, data);
    if (s->step_count && (data.buffer == result.buffer || s->call->in_place))
        s->steps[s->step_count - 1].flags |= STEP_DETACHED;
}

static void add_receive(struct schedule *s, enum step_kind kind, int peer, struct span destination)
{
    add_step(s,
             (struct step){
                 .span = destination, .kind = kind, .ordinal = s->ordinals[peer].receives++, .peer = peer});
}

void receive_from(struct schedule *s, int peer, struct span destination)
{
    add_receive(s, STEP_RECEIVE, peer, destination);
}

struct span borrow_from(struct schedule *s, int peer, uint32_t count)
{
    struct span loan = {s->step_count, count, BUFFER_LOAN};
    add_receive(s, STEP_BORROW, peer, loan);
    return loan;
}

void operand(struct schedule *s, struct span data)
{
    if (s->operand_count == s->operand_capacity)
        s->operands = grown(s, s->operands, &s->operand_capacity, sizeof data);
    if (s->operand_count < s->operand_capacity)
        s->operands[s->operand_count++] = data;
}

static void add_local_step(struct schedule *s, enum step_kind kind, struct span destination, uint8_t flags)
{
    add_step(s, (struct step){.span = destination,
                              .kind = kind,
                              .flags = flags,
                              .first_operand = s->first_free_operand,
                              .operand_count = s->operand_count - s->first_free_operand});
    s->first_free_operand = s->operand_count;
}

void reduce_to(struct schedule *s, struct span destination, bool complete)
{
    add_local_step(s, STEP_REDUCE, destination, complete ? STEP_COMPLETE : 0);
}

void copy_to(struct schedule *s, struct span destination, struct span source)
{
    operand(s, source);
    add_local_step(s, STEP_COPY, destination, 0);
}

void receive_reduce(struct schedule *s, int peer, struct span destination, struct span own, bool complete)
{
    operand(s, own);
    operand(s, borrow_from(s, peer, own.count));
    reduce_to(s, destination, complete);
}

static bool needs_widening(const struct schedule *s, struct span span)
{
    return s->plan->widens && span.buffer != BUFFER_SCRATCH;
}

struct span room_for_partial(struct schedule *s, struct span usual)
{
    return needs_widening(s, usual) ? scratch(s, usual.count) : usual;
}

struct span as_partial(struct schedule *s, struct span data, struct span room)
{
    if (!needs_widening(s, data))
        return data;
    struct span wide = within(room, 0, data.count);
    operand(s, data);
    reduce_to(s, wide, false);
    return wide;
}

void send_partial(struct schedule *s, int peer, struct span data)
{
    send_to(s, peer, as_partial(s, data, room_for_partial(s, data)));
}
