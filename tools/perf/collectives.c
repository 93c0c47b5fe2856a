/* The table of collectives. A new one needs a row here, and nothing elsewhere. */
#include "collectives.h"

static xylem_status call_allreduce(const struct trial *trial, const void *in, void *out,
                                   xylem_request **request)
{
    return xylem_allreduce(trial->comm, in, out, trial->count, trial->type, trial->op, request);
}

static xylem_status call_barrier(const struct trial *trial, const void *in, void *out,
                                 xylem_request **request)
{
    (void)in;
    (void)out;
    return xylem_barrier(trial->comm, request);
}

static bool expect_whole_reduction(const struct trial *trial, size_t block, struct origin *origin)
{
    *origin = (struct origin){ALL_RANKS, block * trial->count};
    return true;
}

static double twice_all_but_own_share(int ranks)
{
    return 2.0 * (ranks - 1) / ranks;
}

static double whole_message(int ranks)
{
    (void)ranks;
    return 1;
}

const struct collective collectives[] = {
    {
        .name = "allreduce",
        .input = ONE_BLOCK,
        .output = ONE_BLOCK,
        .reduces = true,
        .call = call_allreduce,
        .expect = expect_whole_reduction,
        .bus_factor = twice_all_but_own_share,
    },
    {
        .name = "barrier",
        .call = call_barrier,
        .bus_factor = whole_message,
    },
    {.name = NULL},
};

size_t extent_blocks(enum extent extent, int ranks)
{
    return extent == BLOCK_PER_RANK ? (size_t)ranks : extent == ONE_BLOCK;
}

size_t trial_blocks(const struct trial *trial)
{
    const struct collective *collective = trial->collective;
    return extent_blocks(collective->input > collective->output ? collective->input : collective->output,
                         trial->ranks);
}

size_t trial_bytes(const struct trial *trial)
{
    return trial_blocks(trial) * trial->count * formats[trial->type].bytes;
}

const char *trial_type_name(const struct trial *trial)
{
    return trial_blocks(trial) > 0 ? type_names[trial->type][0] : "none";
}

const char *trial_op_name(const struct trial *trial)
{
    return trial->collective->reduces ? op_names[trial->op][0] : "none";
}
