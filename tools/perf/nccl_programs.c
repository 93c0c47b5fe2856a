/* The table of nccl-tests' programs, and how their reports differ. */
#include "nccl_programs.h"
#include "util/numbers.h"

#include <string.h>

/* Those that nccl-tests lacks come last, and run only when they are named. */
const xylem_type nccl_type_order[TYPE_COUNT] = {
    XYLEM_INT8,    XYLEM_UINT8,   XYLEM_INT32,   XYLEM_UINT32,   XYLEM_INT64, XYLEM_UINT64,
    XYLEM_FLOAT16, XYLEM_FLOAT32, XYLEM_FLOAT64, XYLEM_BFLOAT16, XYLEM_INT16, XYLEM_UINT16,
};

const xylem_op nccl_op_order[OP_COUNT] = {
    XYLEM_SUM, XYLEM_PROD, XYLEM_MAX, XYLEM_MIN, XYLEM_AVG, XYLEM_BAND, XYLEM_BOR, XYLEM_BXOR,
};

/* meson.build installs a link for each. */
static const struct program programs[] = {
    {.name = "all_gather_perf", .usual = "allgather"},
    {.name = "all_reduce_perf", .usual = "allreduce"},
    {.name = "alltoall_perf", .usual = "alltoall", .unchecked_in_place = true},
    {.name = "alltoallv_perf", .special = &alltoallv_by_traffic, .unchecked_in_place = true},
    {.name = "broadcast_perf", .usual = "broadcast"},
    {.name = "gather_perf", .usual = "gather"},
    {.name = "hypercube_perf", .special = &hypercube, .blank_op = true},
    {.name = "reduce_perf", .usual = "reduce"},
    {.name = "reduce_scatter_perf", .usual = "reduce_scatter"},
    {.name = "scatter_perf", .usual = "scatter"},
    {.name = "sendrecv_perf", .usual = "sendrecv", .shows_ops = true, .unchecked_in_place = true},
};

const struct program *find_program(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(programs); i++) {
        if (strncmp(name, programs[i].name, strlen(programs[i].name)) == 0)
            return &programs[i];
    }
    return NULL;
}

const struct collective *program_collective(const struct program *program)
{
    const struct collective *collective = collectives;

    if (program->special)
        return program->special;
    while (strcmp(collective->name, program->usual) != 0)
        collective++;
    return collective;
}

const char *program_op_name(const struct program *program, const struct trial *trial)
{
    if (program->blank_op)
        return "";
    return program->shows_ops ? op_names[trial->op][0] : trial_op_name(trial);
}

/* Calls that nccl-tests does not check are checked all the same, and a failure is never hidden. */
bool shows_wrong(const struct program *program, const struct measurement *result, enum placement placement)
{
    return result->wrong > 0 || (result->checked && !(placement == IN_PLACE && program->unchecked_in_place));
}

int short_host_length(const struct identity *identity)
{
    return (int)strcspn(identity->host, ".");
}
