/* Runs the forms that no setting can single out on the real engine. The ranks are threads, and are told that
 * they lie on unequal hosts, in no order. */
#include "api/comm.h"
#include "reference.h"
#include "thread_job.h"
#include "util/numbers.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS = 7
};

static const int host_of[RANKS] = {0, 1, 0, 2, 1, 0, 0};
static const char *transport;

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", transport));
}

/* A slow network makes small chunks, and so several slices of little data. */
static void pretend_hosts(struct engine *engine, int rank)
{
    engine_lock(engine);
    layout_destroy(&engine->layout);
    require_ok(layout_create(&engine->layout, rank, RANKS, host_of, RANKS));
    engine->tuner.model.scale = scale_of(&engine->layout);
    engine->tuner.model.network = link_cost_of(10e-6, 50e6, 1, true);
    engine_unlock(engine);
}

static void impose(struct engine *engine, const struct form *form, const struct call *call)
{
    struct choice *choice = (struct choice *)tuner_choose(&engine->tuner, call);
    choice->plan = model_estimate(&engine->tuner.model, form, call).plan;
    choice->algorithm = form->algorithm;
}

static void check_allgather(const struct rank *rank, const struct dataset *data, size_t count, uint8_t *in,
                            uint8_t *out, uint8_t *wanted)
{
    size_t bytes = count * reference_bytes(data->type);
    uint8_t *own = in == out ? out + (size_t)rank->number * bytes : in;
    reference_input(data, rank->number, 0, count, own);
    require_ok(xylem_allgather(rank->comm, own, out, count, data->type, NULL));
    for (int other = 0; other < RANKS; other++)
        reference_input(data, other, 0, count, wanted + (size_t)other * bytes);
    require(memcmp(out, wanted, RANKS * bytes) == 0);
}

static void check_reduction(const struct rank *rank, const struct dataset *data, const struct call *call,
                            uint8_t *in, uint8_t *out, uint8_t *wanted)
{
    size_t count = call->count, element = reference_bytes(data->type), first = 0;
    if (call->operation == OPERATION_ALLREDUCE) {
        reference_input(data, rank->number, 0, count, in);
        require_ok(xylem_allreduce(rank->comm, in, out, count, data->type, data->op, NULL));
    } else {
        first = (size_t)rank->number * count;
        out += in == out ? first * element : 0;
        reference_input(data, rank->number, 0, RANKS * count, in);
        require_ok(xylem_reduce_scatter(rank->comm, in, out, count, data->type, data->op, NULL));
    }
    reference_reduction(data, first, count, wanted);
    require(memcmp(out, wanted, count * element) == 0);
}

static void check_form(const struct rank *rank, const struct form *form, struct call call, uint64_t seed)
{
    struct dataset data = {call.type, call.op, RANKS, seed};
    size_t bytes = RANKS * call.count * reference_bytes(call.type) + 1;
    uint8_t *in = calloc(3, bytes);
    require(in != NULL);
    uint8_t *out = call.in_place ? in : in + bytes;
    call.operation = form->operation;
    if (call.operation == OPERATION_ALLGATHER)
        call.op = 0;
    impose(rank->comm->engine, form, &call);
    if (call.operation == OPERATION_ALLGATHER)
        check_allgather(rank, &data, call.count, in, out, in + 2 * bytes);
    else
        check_reduction(rank, &data, &call, in, out, in + 2 * bytes);
    require(strcmp(rank->comm->engine->latest_algorithm, algorithm_names[form->algorithm]) == 0);
    free(in);
}

static void check_forms(const struct rank *rank)
{
    static const struct call calls[] = {
        {.type = XYLEM_INT32, .op = XYLEM_SUM, .count = 3},
        {.type = XYLEM_UINT64, .op = XYLEM_SUM, .count = 30011},
        {.type = XYLEM_UINT64, .op = XYLEM_BXOR, .count = 20011, .in_place = true},
        {.type = XYLEM_FLOAT16, .op = XYLEM_AVG, .count = 10007, .in_place = true}};
    pretend_hosts(rank->comm->engine, rank->number);
    uint64_t seed = 0;
    for (const struct form *const *form = forms; *form; form++)
        for (size_t i = 0; i < LENGTH_OF(calls); i++)
            if ((*form)->algorithm == ALGORITHM_HIERARCHICAL ||
                ((*form)->last_resort && *form != &relayed_reduce))
                check_form(rank, *form, calls[i], ++seed);
}

Test(forms, are_right_over_shared_memory)
{
    transport = "shm";
    run_thread_job(RANKS, configure, check_forms);
}

Test(forms, are_right_over_the_hostile_transport)
{
    transport = HOSTILE_MODULE;
    run_thread_job(RANKS, configure, check_forms);
}
