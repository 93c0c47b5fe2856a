/* Finds the faults that show without running a slice, and pairs its sends with its receives. */
#include "model.h"
#include "util/types.h"

#include <inttypes.h>
#include <stdlib.h>

struct link {
    struct transfer *unmatched, *last; /* sends */
};

static bool check_bounds(struct model *model, const struct rank *rank, const struct step *step,
                         struct span span)
{
    static const char *const names[] = {"input", "output", "scratch"};
    const uint64_t limits[] = {rank->buffers.in_count, rank->buffers.out_count, rank->schedule.scratch_count};
    if (span.buffer >= BUFFER_LOAN)
        return reject(model, FAULT_MALFORMED, rank, step, "a loan can only be an operand");
    uint64_t limit = limits[span.buffer];
    return (span.offset <= limit && span.count <= limit - span.offset) ||
           reject(model, FAULT_OUT_OF_BOUNDS, rank, step,
                  "%u elements at %" PRIu64 " leave the %" PRIu64 " of the %s", span.count, span.offset,
                  limit, names[span.buffer]);
}

static bool check_destination(struct model *model, const struct rank *rank, const struct step *step)
{
    if (!check_bounds(model, rank, step, step->span))
        return false;
    uint64_t start = address_of(rank, step->span), out = rank->bases[BUFFER_OUT];
    bool within_output = start >= out && start + step->span.count <= out + rank->buffers.out_count;
    return step->span.buffer != BUFFER_IN || step->span.count == 0 || within_output ||
           reject(model, FAULT_INPUT_WRITTEN, rank, step, "it writes input that is not also output");
}

static bool check_operand(struct model *model, struct rank *rank, const struct step *step, struct span span)
{
    if (span.count != step->span.count)
        return reject(model, FAULT_MALFORMED, rank, step, "an operand has %u elements, and the result %u",
                      span.count, step->span.count);
    if (span.buffer == BUFFER_LOAN) {
        const struct step *steps = rank->schedule.steps;
        if (span.offset >= (uint64_t)(step - steps) || steps[span.offset].kind != STEP_BORROW ||
            steps[span.offset].span.count != span.count)
            return reject(model, FAULT_MALFORMED, rank, step,
                          "an operand is not the whole of an earlier loan");
        rank->transfers[span.offset].reads++;
        return true;
    }
    if (!check_bounds(model, rank, step, span))
        return false;
    uint64_t from = address_of(rank, span), to = address_of(rank, step->span);
    return from == to || !ranges_overlap(from, span.count, to, span.count) ||
           reject(model, FAULT_MALFORMED, rank, step, "an operand overlaps the result in part");
}

static bool is_wide(const struct model *model, struct span span)
{
    return model->scenario->widens && (span.buffer == BUFFER_SCRATCH || span.buffer == BUFFER_LOAN);
}

/* The engine widens one operand, from the input, and narrows only as it divides. */
static bool has_sound_widths(const struct model *model, const struct rank *rank, const struct step *step)
{
    const struct span *operands = &rank->schedule.operands[step->first_operand];
    unsigned narrow = 0;
    for (uint32_t i = 0; i < step->operand_count; i++)
        if (!is_wide(model, operands[i]) && (operands[i].buffer != BUFFER_IN || ++narrow > 1))
            return false;
    return step->kind == STEP_REDUCE && is_wide(model, step->span) == !(step->flags & STEP_COMPLETE);
}

static bool check_local_step(struct model *model, struct rank *rank, const struct step *step)
{
    if (step->operand_count == 0 || (step->kind == STEP_COPY && step->operand_count > 1))
        return reject(model, FAULT_MALFORMED, rank, step, "it has %u operands", step->operand_count);
    if (model->scenario->widens && !has_sound_widths(model, rank, step))
        return reject(model, FAULT_MALFORMED, rank, step, "it confuses float16 with float32");
    if (!check_destination(model, rank, step))
        return false;
    for (uint32_t i = 0; i < step->operand_count; i++)
        if (!check_operand(model, rank, step, rank->schedule.operands[step->first_operand + i]))
            return false;
    return true;
}

static bool check_step(struct model *model, struct rank *rank, const struct step *step)
{
    if (step->kind == STEP_REDUCE || step->kind == STEP_COPY)
        return check_local_step(model, rank, step);
    if (step->peer < 0 || step->peer >= model->size || step->peer == rank->number)
        return reject(model, FAULT_MALFORMED, rank, step, "its peer is not another rank");
    if (step->kind == STEP_SEND)
        return check_bounds(model, rank, step, step->span);
    return step->kind == STEP_BORROW || check_destination(model, rank, step);
}

static void queue_send(struct model *model, struct link *link, struct transfer *send)
{
    *(link->last ? &link->last->later : &link->unmatched) = send;
    link->last = send;

    const struct rank *rank = send->rank;
    uint64_t bytes = send->step->span.count * type_bytes(model->scenario->call.type);
    model->verdict->bytes_sent[rank->number] += bytes;
    if (rank->layout.host_of[rank->number] != rank->layout.host_of[send->step->peer])
        model->verdict->bytes_sent_off_host[rank->number] += bytes;
}

static bool check_steps(struct model *model, struct rank *rank, struct link *links)
{
    for (uint32_t i = 0; i < rank->schedule.step_count; i++) {
        const struct step *step = &rank->schedule.steps[i];
        rank->transfers[i] = (struct transfer){.rank = rank, .step = step};
        if (!check_step(model, rank, step))
            return false;
        if (step->kind == STEP_SEND)
            queue_send(model, &links[rank->number * model->size + step->peer], &rank->transfers[i]);
    }
    return true;
}

static bool match_receives(struct model *model, struct rank *rank, struct link *links)
{
    for (uint32_t i = 0; i < rank->schedule.step_count; i++) {
        struct transfer *receive = &rank->transfers[i];
        const struct step *step = receive->step;
        if (step->kind != STEP_RECEIVE && step->kind != STEP_BORROW)
            continue;
        if (step->kind == STEP_BORROW && receive->reads != 1)
            return reject(model, FAULT_LOAN, rank, step, "the loan is read %u times", receive->reads);
        struct link *link = &links[step->peer * model->size + rank->number];
        struct transfer *send = link->unmatched;
        if (!send)
            return reject(model, FAULT_UNMATCHED, rank, step, "nothing is sent to it");
        if (send->step->ordinal != step->ordinal || send->step->span.count != step->span.count)
            return reject(model, FAULT_UNMATCHED, rank, step, "receive %u of %u elements meets send %u of %u",
                          step->ordinal, step->span.count, send->step->ordinal, send->step->span.count);
        if (is_wide(model, send->step->span) != is_wide(model, step->span))
            return reject(model, FAULT_UNMATCHED, rank, step, "only one end holds float32");
        link->unmatched = send->later;
        send->partner = receive;
        receive->partner = send;
    }
    return true;
}

bool inspect_slice(struct model *model)
{
    size_t link_count = (size_t)model->size * (size_t)model->size;
    struct link *links = calloc(link_count, sizeof *links);
    if (!links)
        abort();
    bool sound = true;
    for (int r = 0; sound && r < model->size; r++)
        sound = check_steps(model, &model->ranks[r], links);
    for (int r = 0; sound && r < model->size; r++)
        sound = match_receives(model, &model->ranks[r], links);
    for (size_t i = 0; sound && i < link_count; i++) {
        const struct transfer *send = links[i].unmatched;
        sound = !send || reject(model, FAULT_UNMATCHED, send->rank, send->step, "nothing receives it");
    }
    free(links);
    return sound;
}
