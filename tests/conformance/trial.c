/* One checked all-reduce: its buffers, its data and everything that must hold afterwards. */
#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct shape plain_shape(size_t count)
{
    return (struct shape){.type = XYLEM_FLOAT32, .op = XYLEM_SUM, .count = count};
}

struct dataset fresh_dataset(xylem_comm *comm, xylem_type type, xylem_op op)
{
    static uint64_t seed;
    return (struct dataset){.type = type, .op = op, .ranks = xylem_comm_size(comm), .seed = ++seed};
}

static void describe(struct trial *trial)
{
    const struct shape *shape = &trial->shape;
    snprintf(trial->description, sizeof trial->description, "%zu x %s %s on %d ranks, %s %s+%zu to %s+%zu",
             shape->count, reference_type_name(shape->type), reference_op_name(shape->op), trial->data.ranks,
             shape->in_place ? "in place," : "from", memory_kind_name(trial->in.kind), shape->in_offset,
             memory_kind_name(trial->out.kind), shape->in_place ? shape->in_offset : shape->out_offset);
}

void trial_prepare(struct trial *trial, xylem_comm *comm, struct shape shape)
{
    size_t bytes = shape.count * reference_bytes(shape.type);
    trial->shape = shape;
    trial->data = fresh_dataset(comm, shape.type, shape.op);
    trial->rank = xylem_comm_rank(comm);
    trial->in = buffer_create(shape.in_kind, bytes, shape.in_offset);
    trial->out = shape.in_place ? trial->in : buffer_create(shape.out_kind, bytes, shape.out_offset);
    reference_input(&trial->data, trial->rank, 0, shape.count, trial->in.data);
    describe(trial);
}

void trial_start(struct trial *trial, xylem_comm *comm, xylem_request **request)
{
    const struct shape *shape = &trial->shape;
    xylem_status status =
        xylem_allreduce(comm, trial->in.data, trial->out.data, shape->count, shape->type, shape->op, request);
    cr_assert_eq(status, XYLEM_OK, "%s: %s", trial->description, xylem_last_error());
    if (request)
        return;
    size_t used = strlen(trial->description);
    snprintf(trial->description + used, sizeof trial->description - used, ", by %s",
             stats_of(comm).algorithm);
}

static void assert_same(xylem_type type, const void *got, const void *wanted, size_t count, const char *what,
                        const char *description)
{
    if (memcmp(got, wanted, count * reference_bytes(type)) == 0)
        return;
    size_t i = 0;
    while (reference_load(type, got, i) == reference_load(type, wanted, i))
        i++;
    cr_assert_fail("%s: element %zu of the %s is %#" PRIx64 ", not %#" PRIx64, description, i, what,
                   reference_load(type, got, i), reference_load(type, wanted, i));
}

void assert_reduced(const struct dataset *data, const void *out, size_t count, const char *description)
{
    struct buffer wanted = buffer_create(MEMORY_MALLOC, count * reference_bytes(data->type), 0);
    reference_reduction(data, 0, count, wanted.data);
    assert_same(data->type, out, wanted.data, count, "result", description);
    buffer_destroy(&wanted);
}

static void assert_input_untouched(const struct trial *trial)
{
    struct buffer wanted = buffer_create(MEMORY_MALLOC, trial->in.bytes, 0);
    reference_input(&trial->data, trial->rank, 0, trial->shape.count, wanted.data);
    assert_same(trial->shape.type, trial->in.data, wanted.data, trial->shape.count, "input",
                trial->description);
    buffer_destroy(&wanted);
}

void trial_check(struct trial *trial)
{
    assert_reduced(&trial->data, trial->out.data, trial->shape.count, trial->description);
    if (!trial->shape.in_place)
        assert_input_untouched(trial);
    cr_assert(buffer_guards_intact(&trial->in), "%s: wrote beside the input", trial->description);
    cr_assert(buffer_guards_intact(&trial->out), "%s: wrote beside the output", trial->description);
    trial_release(trial);
}

void trial_release(struct trial *trial)
{
    if (!trial->shape.in_place)
        buffer_destroy(&trial->out);
    buffer_destroy(&trial->in);
}

void check_allreduce(xylem_comm *comm, struct shape shape)
{
    struct trial trial;
    trial_prepare(&trial, comm, shape);
    trial_start(&trial, comm, NULL);
    trial_check(&trial);
}
