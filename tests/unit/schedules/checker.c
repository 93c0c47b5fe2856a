/* Sets up a job's inputs, takes it through its slices, and compares its outputs with what they must be. */
#include "model.h"
#include "util/numbers.h"
#include "util/text.h"
#include "util/types.h"

#include <inttypes.h>
#include <stdlib.h>

/* Elements between the starts of buffers that must not meet. */
static const uint64_t buffer_spacing = UINT64_C(1) << 44;

enum {
    AREA_IN,
    AREA_OUT,
    AREA_STAGING,
    AREA_SCRATCH /* of slice 0; each slice has its own */
};

static void describe_step(struct verdict *verdict, const struct rank *rank, const struct step *step)
{
    static const char *const kinds[] = {"send to", "receive from", "borrow from", "reduce", "copy"};
    text_append(verdict->text, sizeof verdict->text, ", slice %" PRIu64 ", step %td (%s",
                rank->schedule.slice, step - rank->schedule.steps, kinds[step->kind]);
    if (step->kind <= STEP_BORROW)
        text_append(verdict->text, sizeof verdict->text, " %d", step->peer);
    text_append(verdict->text, sizeof verdict->text, ")");
}

bool reject(struct model *model, enum fault fault, const struct rank *rank, const struct step *step,
            const char *format, ...)
{
    static const char *const placements[PLACEMENT_COUNT] = {"on one host", "on a host each", "four to a host",
                                                            "dealt to three hosts", "on unequal hosts"};
    const struct scenario *scenario = model->scenario;
    const struct call *call = &scenario->call;
    struct verdict *verdict = model->verdict;
    if (verdict->fault != FAULT_NONE)
        return false;
    verdict->fault = fault;
    text_append(verdict->text, sizeof verdict->text,
                "%d ranks %s, %" PRIu64 " x %s %s place, root %d, %" PRIu64 " slices, %s links: rank %d",
                model->size, placements[scenario->placement], call->count, type_name(call->type),
                !call->in_place               ? "out of"
                : scenario->some_out_of_place ? "some in"
                                              : "in",
                call->root, scenario->slices, scenario->links == LINKS_MAP ? "mapping" : "writing",
                rank->number);
    if (step)
        describe_step(verdict, rank, step);
    text_append(verdict->text, sizeof verdict->text, ": ");
    va_list arguments;
    va_start(arguments, format);
    text_append_list(verdict->text, sizeof verdict->text, format, arguments);
    va_end(arguments);
    return false;
}

static int host_label(enum placement placement, int rank, int size)
{
    switch (placement) {
    case HOST_EACH:
        return rank;
    case HOSTS_OF_FOUR:
        return rank / 4;
    case DEALT_TO_THREE_HOSTS:
        return rank % 3;
    case UNEQUAL_HOSTS:
        return (int)log2_down(scramble((uint64_t)rank * MOST_RANKS + (uint64_t)size) % 63 + 1);
    default:
        return 0;
    }
}

struct layout lay_out_ranks(enum placement placement, int ranks)
{
    int labels[MOST_RANKS];
    for (int r = 0; r < MOST_RANKS; r++)
        labels[r] = host_label(placement, r, ranks);
    struct layout layout;
    if (ranks > MOST_RANKS || layout_create(&layout, 0, ranks, labels, MOST_RANKS) != XYLEM_OK)
        abort();
    return layout;
}

static uint64_t weight_of(int rank)
{
    return scramble((uint64_t)rank);
}

/* As the entry points and the model would make them. */
static void set_up_call(const struct scenario *scenario, struct rank *rank)
{
    struct call *call = &rank->call;
    *call = scenario->call;
    if (scenario->some_out_of_place)
        call->in_place &= scramble(call->count + (uint64_t)rank->number) % 2;
    if (scenario->collective->own_call) {
        bool in_place = call->in_place && rank->buffers.in_count && rank->buffers.out_count;
        *call = scenario->collective->own_call(&scenario->call, rank->number, scenario->ranks, rank->shares);
        call->in_place = in_place || call->operation == OPERATION_BROADCAST;
    }
    rank->plan = (struct plan){.generate = scenario->generate,
                               .slices = scenario->slices,
                               .chunk = larger(divide_up(scenario->call.count, scenario->slices), 1),
                               .widens = scenario->widens};
    if (operations[call->operation].pairwise)
        rank->plan.slices = larger(divide_up(call->count, rank->plan.chunk), 1);
}

static void set_up_rank(struct model *model, int number, const struct layout *layout)
{
    struct rank *rank = &model->ranks[number];
    rank->number = number;
    rank->layout = *layout;
    rank->layout.rank = number;
    rank->buffers = model->scenario->collective->buffers(&model->scenario->call, number, model->size);
    if (!(rank->shares = reallocarray(NULL, 2, sizeof *rank->shares)))
        abort();
    set_up_call(model->scenario, rank);
    bool in_place = rank->call.in_place;
    rank->bases[BUFFER_IN] = in_place ? rank->buffers.in_offset : AREA_IN * buffer_spacing;
    rank->bases[BUFFER_OUT] = in_place ? rank->buffers.out_offset : AREA_OUT * buffer_spacing;
    rank->staging = AREA_STAGING * buffer_spacing;
    uint64_t count = rank->buffers.in_count;
    if (count)
        memory_run(&rank->memory, rank->bases[BUFFER_IN], &count)->value =
            (struct value){.contributors = weight_of(number), .expression = weight_of(number), .terms = 1};
}

static void generate_slice(struct model *model, struct rank *rank)
{
    uint64_t slice = (uint64_t)model->slice;
    if (slice >= rank->plan.slices)
        rank->schedule.step_count = 0;
    else if (!schedule_generate(&rank->schedule, &rank->layout, &rank->call, &rank->plan, slice))
        abort();
    rank->bases[BUFFER_SCRATCH] = (AREA_SCRATCH + (uint64_t)model->slice) * buffer_spacing;
    rank->transfers = reallocarray(rank->transfers, rank->schedule.step_count + 1, sizeof *rank->transfers);
    if (!rank->transfers)
        abort();
}

static bool check_element(struct model *model, const struct rank *rank, uint64_t index, struct value value,
                          struct origin origin)
{
    bool reduced = origin.rank == EVERY_RANK;
    uint32_t terms = reduced ? (uint32_t)model->size : 1;
    if (value.terms == 0)
        return reject(model, FAULT_UNINITIALISED, rank, NULL, "output %" PRIu64 " is never written", index);
    if (value.terms != terms)
        return reject(model, FAULT_WRONG_VALUE, rank, NULL, "output %" PRIu64 " counts %u inputs, not %u",
                      index, value.terms, terms);
    if (value.contributors != (reduced ? model->every_weight : weight_of(origin.rank)))
        return reject(model, FAULT_WRONG_VALUE, rank, NULL, "output %" PRIu64 " has the wrong ranks' inputs",
                      index);
    if (value.index != origin.index)
        return reject(model, FAULT_WRONG_VALUE, rank, NULL,
                      "output %" PRIu64 " comes from input %" PRIu64 ", not %" PRIu64, index, value.index,
                      origin.index);
    if (value.complete != reduced)
        return reject(model, FAULT_COMPLETION, rank, NULL, "output %" PRIu64 " is %smarked complete", index,
                      reduced ? "not " : "");
    if (reduced && value.expression != model->fold_in_rank_order)
        model->verdict->in_rank_order = false;
    return true;
}

static bool check_output(struct model *model, struct rank *rank)
{
    const struct scenario *scenario = model->scenario;
    for (uint64_t index = 0; index < rank->buffers.out_count;) {
        struct origin origin =
            scenario->collective->origin(&scenario->call, rank->number, model->size, index);
        uint64_t count = smaller(origin.count, rank->buffers.out_count - index);
        const struct run *run = memory_run(&rank->memory, rank->bases[BUFFER_OUT] + index, &count);
        if (origin.rank == NO_RANK && run->written_by != NO_SLICE)
            return reject(model, FAULT_OUT_OF_BOUNDS, rank, NULL, "output %" PRIu64 " is in no share", index);
        if (origin.rank != NO_RANK && !check_element(model, rank, index, run->value, origin))
            return false;
        model->verdict->critical_steps = (unsigned)larger(model->verdict->critical_steps, run->value.hops);
        index += count;
    }
    return true;
}

static void work_out_reduction(struct model *model)
{
    uint64_t fold = model->every_weight = weight_of(0);
    for (int r = 1; r < model->size; r++) {
        model->every_weight += weight_of(r);
        fold = scramble(fold + weight_of(r));
    }
    model->fold_in_rank_order = model->size > 1 ? scramble(fold) : fold;
}

static void check_outputs(struct model *model)
{
    work_out_reduction(model);
    uint64_t first_digest = 0;
    for (int r = 0; r < model->size && check_output(model, &model->ranks[r]); r++) {
        struct rank *rank = &model->ranks[r];
        uint64_t digest = memory_digest(&rank->memory, rank->bases[BUFFER_OUT], rank->buffers.out_count);
        if (r == 0)
            first_digest = digest;
        else if (rank->call.operation == OPERATION_ALLREDUCE && digest != first_digest)
            reject(model, FAULT_RANKS_DIFFER, rank, NULL, "it reduces in another order than rank 0");
    }
}

static bool run_slices(struct model *model)
{
    for (; (uint64_t)model->slice < model->scenario->slices; model->slice++) {
        for (int r = 0; r < model->size; r++)
            generate_slice(model, &model->ranks[r]);
        if (!inspect_slice(model) || !execute_slice(model))
            return false;
    }
    return true;
}

struct verdict check_schedules(const struct scenario *scenario)
{
    struct verdict verdict = {.in_rank_order = true};
    struct model model = {.scenario = scenario, .verdict = &verdict, .size = scenario->ranks};
    struct layout layout = lay_out_ranks(scenario->placement, model.size);
    if (scenario->sites_seed)
        scatter_sites(&layout, scenario->sites_seed, (struct site[MOST_RANKS]){0});
    for (int r = 0; r < model.size; r++)
        set_up_rank(&model, r, &layout);

    if (run_slices(&model))
        check_outputs(&model);

    for (int r = 0; r < model.size; r++) {
        schedule_destroy(&model.ranks[r].schedule);
        free(model.ranks[r].shares);
        free(model.ranks[r].transfers);
        free(model.ranks[r].memory.runs);
    }
    layout_destroy(&layout);
    return verdict;
}
