/* Generates a lane's steps, and works out what it needs to know of them before they run. */
#include "engine/recipe.h"

#include "util/numbers.h"
#include "util/types.h"

#include <stdlib.h>

static void free_arrays(struct lane *lane)
{
    free(lane->transfers);
    free(lane->sends.transfers);
    free(lane->receives.transfers);
    free(lane->inputs);
}

void lane_destroy(struct lane *lane)
{
    free_arrays(lane);
    schedule_destroy(&lane->schedule);
}

static bool make_room(struct lane *lane)
{
    uint32_t needed = (uint32_t)larger(lane->schedule.step_capacity, lane->schedule.operand_capacity);
    if (needed <= lane->capacity)
        return true;
    free_arrays(lane);
    lane->transfers = calloc(needed, sizeof *lane->transfers);
    lane->sends.transfers = calloc(needed, sizeof(struct transfer *));
    lane->receives.transfers = calloc(needed, sizeof(struct transfer *));
    lane->inputs = calloc(needed, sizeof *lane->inputs);
    lane->capacity =
        lane->transfers && lane->sends.transfers && lane->receives.transfers && lane->inputs ? needed : 0;
    return lane->capacity > 0;
}

static bool is_one_round(const struct schedule *s)
{
    for (uint32_t i = 0; i < s->step_count; i++)
        if (s->steps[i].ordinal > 0 ||
            (i > 0 && s->steps[i].kind == STEP_SEND && s->steps[i - 1].kind != STEP_SEND))
            return false;
    return s->scratch_count == 0 && !s->plan->widens;
}

static bool only_sends(const struct schedule *s)
{
    for (uint32_t i = 0; i < s->step_count; i++)
        if (s->steps[i].kind == STEP_RECEIVE || s->steps[i].kind == STEP_BORROW)
            return false;
    return true;
}

static uint32_t last_to_read_output(const struct schedule *s)
{
    uint32_t last = 0;
    for (uint32_t i = 0; i < s->step_count; i++) {
        const struct step *step = &s->steps[i];
        bool reads = step->kind == STEP_SEND && step->span.buffer == BUFFER_OUT;
        for (uint32_t k = 0; k < step->operand_count; k++)
            reads |= s->operands[step->first_operand + k].buffer == BUFFER_OUT;
        if (reads)
            last = i;
    }
    return last;
}

__attribute__((noinline)) bool recipe_generate(struct lane *lane, const struct layout *layout, uint64_t slice)
{
    const struct call *call = &lane->request->call;
    const struct plan *plan = &lane->request->plan;
    lane->recipe.generate = NULL;
    if (!schedule_generate(&lane->schedule, layout, call, plan, slice) || !make_room(lane))
        return false;
    if (!operations[call->operation].uneven && !call->shares[BUFFER_IN] && !call->shares[BUFFER_OUT])
        lane->recipe = recipe_for(lane->request, slice);
    lane->widths[BUFFER_IN] = lane->widths[BUFFER_OUT] = lane->element_bytes = type_bytes(call->type);
    lane->widths[BUFFER_SCRATCH] = lane->widths[BUFFER_LOAN] =
        type_bytes(plan->widens ? XYLEM_FLOAT32 : call->type);
    lane->is_one_round = is_one_round(&lane->schedule);
    lane->only_sends = only_sends(&lane->schedule);
    lane->last_to_read_output = last_to_read_output(&lane->schedule);
    return true;
}
