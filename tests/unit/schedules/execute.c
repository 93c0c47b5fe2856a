/* Runs one slice on all ranks, under the harshest timing that the engine allows.
 *
 * Steps start in order, and wait only as in engine/lane.c. Nothing is buffered: a send's data is read when
 * its receiver copies it or reduces the loan, and only then does the send end. A message is taken off its
 * link on arrival, which returns its credit, and is matched by its tag, so none waits behind another. No
 * event disables another, so a schedule that finishes in this order of events finishes in all of them. */
#include "model.h"
#include "util/numbers.h"

#include <inttypes.h>

/* Where an operand or a message is read. */
struct source {
    struct rank *rank;
    uint64_t address;
};

static bool is_detached(const struct transfer *send)
{
    return send->step->flags & STEP_DETACHED;
}

/* The engine runs several slices at once and never compares them, so none may write what another uses. */
static void claim(struct model *model, const struct transfer *user, struct run *run, bool writes)
{
    int other = writes ? run->used_by : run->written_by;
    if (other != NO_SLICE && other != model->slice)
        reject(model, FAULT_SLICES_SHARE, user->rank, user->step, "it races with an earlier slice");
    run->used_by = run->used_by == NO_SLICE || run->used_by == model->slice ? model->slice : SEVERAL_SLICES;
    if (writes)
        run->written_by = model->slice;
}

/* Shortens *count to the elements for which the value holds. */
static struct value load(struct model *model, const struct transfer *user, struct source source,
                         uint64_t offset, uint64_t *count)
{
    struct run *run = memory_run(&source.rank->memory, source.address + offset, count);
    claim(model, user, run, false);
    if (run->value.terms == 0)
        reject(model, FAULT_UNINITIALISED, user->rank, user->step,
               "element %" PRIu64 " of what it reads was never written by rank %d", offset,
               source.rank->number);
    struct value value = run->value;
    value.hops += source.rank != user->rank;
    return value;
}

/* Shortens *count to the elements that it stored. */
static void store(struct model *model, const struct transfer *user, uint64_t address, struct value value,
                  uint64_t *count)
{
    struct run *run = memory_run(&user->rank->memory, address, count);
    claim(model, user, run, true);
    run->value = value;
}

static void copy(struct model *model, const struct transfer *user, uint64_t address, struct source source)
{
    memory_join_runs(&user->rank->memory, address, user->step->span.count);
    for (uint64_t done = 0, total = user->step->span.count; done < total;) {
        uint64_t count = total - done;
        struct value value = load(model, user, source, done, &count);
        store(model, user, address + done, value, &count);
        done += count;
    }
}

static uint64_t digest_of(const struct transfer *send)
{
    return memory_digest(&send->rank->memory, send->address, send->step->span.count);
}

static void check_undisturbed(struct model *model, const struct transfer *send)
{
    if (digest_of(send) != send->digest)
        reject(model, FAULT_OVERWRITTEN, send->rank, send->step, "its data changed before it was read");
}

static void finish(struct transfer *transfer)
{
    transfer->done = true;
    transfer->rank->awake = true;
}

/* Ends a detached send: the receiver will read a copy. */
static void detach(struct model *model, struct transfer *send)
{
    struct rank *rank = send->rank;
    check_undisturbed(model, send);
    copy(model, send, rank->staging, (struct source){rank, send->address});
    send->address = rank->staging;
    rank->staging += send->step->span.count;
    finish(send);
}

/* Does nothing until both ends have started. */
static void deliver(struct model *model, struct transfer *send)
{
    struct transfer *receive = send->partner;
    if (!send->started || !receive->started)
        return;
    if (is_detached(send) && !send->done)
        detach(model, send);
    if (receive->step->kind == STEP_RECEIVE) {
        check_undisturbed(model, send);
        copy(model, receive, receive->address, (struct source){send->rank, send->address});
        finish(send);
    }
    finish(receive);
}

/* Forgets the transfers that have ended. */
static bool collides(const struct model *model, const struct rank *rank, struct transfer **in_flight,
                     struct span span)
{
    while (*in_flight && !model->scenario->ignore_collisions) {
        struct transfer *other = *in_flight;
        if (other->done)
            *in_flight = other->next_in_flight;
        else if (ranges_overlap(address_of(rank, span), span.count, other->address, other->step->span.count))
            return true;
        else
            in_flight = &other->next_in_flight;
    }
    return false;
}

static bool may_read(const struct model *model, struct rank *rank, struct span span)
{
    if (span.buffer == BUFFER_LOAN)
        return rank->transfers[span.offset].done;
    return !collides(model, rank, &rank->receives, span);
}

static bool may_write(const struct model *model, struct rank *rank, struct span span)
{
    return !collides(model, rank, &rank->receives, span) && !collides(model, rank, &rank->sends, span);
}

static void start(struct transfer *transfer, struct transfer **in_flight)
{
    transfer->started = true;
    transfer->address = address_of(transfer->rank, transfer->step->span);
    transfer->next_in_flight = *in_flight;
    *in_flight = transfer;
}

static void start_send(struct model *model, struct transfer *send)
{
    start(send, &send->rank->sends);
    send->digest = digest_of(send);
    if (is_detached(send) && model->scenario->links == LINKS_MAP)
        detach(model, send);
    deliver(model, send);
}

static struct source source_of(struct rank *rank, struct span span)
{
    if (span.buffer != BUFFER_LOAN)
        return (struct source){rank, address_of(rank, span)};
    const struct transfer *send = rank->transfers[span.offset].partner;
    return (struct source){send->rank, send->address};
}

/* Adding the hashes makes one operation commute; scrambling the sum keeps two from associating. */
static struct value combine(struct value a, struct value b)
{
    return (struct value){.index = a.index,
                          .contributors = a.contributors + b.contributors,
                          .expression = scramble(a.expression + b.expression),
                          .terms = a.terms + b.terms,
                          .hops = (uint16_t)larger(a.hops, b.hops)};
}

static struct value reduce_run(struct model *model, const struct transfer *user, const struct span *operands,
                               uint64_t offset, uint64_t *count)
{
    const struct step *step = user->step;
    struct value result = {0};
    for (uint32_t i = 0; i < step->operand_count; i++) {
        struct value value = load(model, user, source_of(user->rank, operands[i]), offset, count);
        if (value.complete)
            reject(model, FAULT_COMPLETION, user->rank, step, "an operand is already marked complete");
        if (i > 0 && value.index != result.index)
            reject(model, FAULT_WRONG_VALUE, user->rank, step,
                   "it combines input elements %" PRIu64 " and %" PRIu64, result.index, value.index);
        result = i > 0 ? combine(result, value) : value;
    }
    /* 16-bit floats round once a step, so one step of three operands differs from two steps of two. */
    if (step->operand_count > 1)
        result.expression = scramble(result.expression);
    result.complete = step->flags & STEP_COMPLETE;
    return result;
}

static bool try_local_step(struct model *model, struct rank *rank, const struct transfer *user)
{
    const struct step *step = user->step;
    const struct span *operands = &rank->schedule.operands[step->first_operand];
    uint64_t out = address_of(rank, step->span);
    if (step->kind == STEP_COPY && operands->buffer != BUFFER_LOAN && address_of(rank, *operands) == out)
        return true;
    for (uint32_t i = 0; i < step->operand_count; i++)
        if (!may_read(model, rank, operands[i]))
            return false;
    if (!may_write(model, rank, step->span))
        return false;

    for (uint32_t i = 0; i < step->operand_count; i++)
        if (operands[i].buffer == BUFFER_LOAN)
            check_undisturbed(model, rank->transfers[operands[i].offset].partner);
    if (step->kind == STEP_COPY)
        copy(model, user, out, source_of(rank, *operands));
    for (uint64_t done = 0; step->kind == STEP_REDUCE && done < step->span.count;) {
        uint64_t count = step->span.count - done;
        struct value value = reduce_run(model, user, operands, done, &count);
        store(model, user, out + done, value, &count);
        done += count;
    }
    for (uint32_t i = 0; i < step->operand_count; i++)
        if (operands[i].buffer == BUFFER_LOAN)
            finish(rank->transfers[operands[i].offset].partner);
    return true;
}

static bool try_step(struct model *model, struct rank *rank, struct transfer *transfer)
{
    switch (transfer->step->kind) {
    case STEP_SEND:
        if (!may_read(model, rank, transfer->step->span))
            return false;
        start_send(model, transfer);
        return true;
    case STEP_RECEIVE:
        if (!may_write(model, rank, transfer->step->span))
            return false;
        start(transfer, &rank->receives);
        deliver(model, transfer->partner);
        return true;
    case STEP_BORROW:
        transfer->started = true;
        deliver(model, transfer->partner);
        return true;
    default:
        return try_local_step(model, rank, transfer);
    }
}

/* False if no rank had anything to wake for. */
static bool advance_all(struct model *model)
{
    bool any = false;
    for (struct rank *rank = model->ranks; rank < model->ranks + model->size; rank++) {
        if (!rank->awake)
            continue;
        any = true;
        rank->awake = false;
        while (rank->next_step < rank->schedule.step_count &&
               try_step(model, rank, &rank->transfers[rank->next_step]))
            rank->next_step++;
    }
    return any;
}

bool execute_slice(struct model *model)
{
    for (struct rank *rank = model->ranks; rank < model->ranks + model->size; rank++) {
        rank->next_step = 0;
        rank->sends = rank->receives = NULL;
        rank->awake = true;
    }
    while (advance_all(model))
        continue;
    /* Once every step has started, every transfer ends: each has a partner, and each loan a reader. */
    for (struct rank *rank = model->ranks; rank < model->ranks + model->size; rank++)
        if (rank->next_step < rank->schedule.step_count)
            reject(model, FAULT_DEADLOCK, rank, &rank->schedule.steps[rank->next_step], "it waits for ever");
    return model->verdict->fault == FAULT_NONE;
}
