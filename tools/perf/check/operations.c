/* Checks every collective on every kind of memory, at a small size and at the largest that time allows. */
#include "../gpu.h"
#include "check.h"

#include "util/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZES = 2,
    SMALL_BYTES_PER_RANK = 3 * SHARE_GRAIN,
    LEAST_LARGE_BYTES = 128 << 10, /* no transport sends this much in a slot */
    MOST_LARGE_BYTES = 32 << 20,
    GROWTH = 4,
    /* With a shorter budget, a check that is late still leaves nothing out. */
    LEAST_CUT_OFF_SECONDS = 60
};

struct pass {
    struct check *check;
    struct sample *samples;
    size_t *shares; /* counts, and then offsets */
    size_t collective_count;
    int kinds;                  /* of memory, of which CUDA's is the last */
    size_t small, least, large; /* bytes */
    double deadline, elapsed;   /* seconds from the check's start; the same on all ranks */
};

static bool agree_on_time(struct pass *pass)
{
    const struct bench *bench = &pass->check->bench;

    pass->elapsed = seconds_since(pass->check->start);
    return succeeded(bench, xylem_allreduce(bench->comm, &pass->elapsed, &pass->elapsed, 1, XYLEM_FLOAT64,
                                            XYLEM_MAX, NULL));
}

static bool run_case(struct pass *pass, struct result *result)
{
    struct bench *bench = &pass->check->bench;
    struct measurement measurement = {.samples = pass->samples};
    struct trial trial = {.collective = result->collective,
                          .comm = bench->comm,
                          .rank = bench->rank,
                          .ranks = bench->ranks,
                          .counts = pass->shares,
                          .offsets = pass->shares + bench->ranks,
                          .type = XYLEM_FLOAT32,
                          .op = XYLEM_SUM,
                          .root = has_root(result->collective) ? bench->ranks / 2 : -1};

    trial_resize(&trial, result->bytes);
    if (!measure(bench, &trial, result->placement, &measurement))
        return false;
    result->bytes = trial_bytes(&trial);
    result->wrong = measurement.wrong;
    result->microseconds = measurement.microseconds;
    memcpy(result->algorithm, measurement.algorithm, sizeof result->algorithm);
    for (int rank = bench->ranks - 1; rank >= 0; rank--)
        result->first_wrong_rank = pass->samples[rank].wrong ? rank : result->first_wrong_rank;
    return true;
}

static bool check_collective(struct pass *pass, const struct collective *collective, size_t bytes)
{
    struct check *check = pass->check;
    bool has_data = collective->input.extent != NO_SHARES;
    int placements = has_data && !collective->never_in_place ? PLACEMENTS : 1;

    for (int placement = 0; placement < placements; placement++) {
        struct result result = {collective, check->options.memory, (enum placement)placement,
                                .bytes = has_data ? bytes : 0};
        if (!run_case(pass, &result))
            return false;
        check->results[check->result_count++] = result;
    }
    return true;
}

static bool use_memory(struct pass *pass, int kind, size_t bytes)
{
    pass->check->options.memory = (enum memory_kind)kind;
    return bench_replace_buffers(&pass->check->bench, bytes);
}

static bool is_cut_off(const struct pass *pass)
{
    return pass->elapsed > fmax(pass->deadline + pass->check->options.seconds / 2.0, LEAST_CUT_OFF_SECONDS);
}

/* Grows the size while all large cases would still fit in the time, if each cost as much as the first
 * collective. */
static bool choose_large_size(struct pass *pass)
{
    double cases = (double)pass->collective_count * pass->kinds * PLACEMENTS;

    for (pass->large = pass->least; pass->large * GROWTH <= MOST_LARGE_BYTES; pass->large *= GROWTH) {
        struct result probe = {collectives, MEMORY_MALLOC, OUT_OF_PLACE, .bytes = pass->large};
        if (!use_memory(pass, MEMORY_MALLOC, pass->large) || !agree_on_time(pass))
            return false;
        double before = pass->elapsed;
        if (!run_case(pass, &probe) || !agree_on_time(pass))
            return false;
        if (pass->elapsed + (pass->elapsed - before) * GROWTH * cases > pass->deadline)
            break;
    }
    return true;
}

/* The size is halved whenever the deadline has passed. */
static bool check_all(struct pass *pass, size_t bytes, size_t least)
{
    for (int kind = 0; kind < pass->kinds && !is_cut_off(pass); kind++) {
        if (!use_memory(pass, kind, bytes))
            return false;
        for (const struct collective *each = collectives; each->name && !is_cut_off(pass); each++) {
            if (!check_collective(pass, each, bytes) || !agree_on_time(pass))
                return false;
            if (pass->elapsed > pass->deadline)
                bytes = larger(bytes / 2, least);
        }
    }
    return true;
}

static bool agree_on_truth(const struct bench *bench, uint8_t *everywhere)
{
    return succeeded(bench,
                     xylem_allreduce(bench->comm, everywhere, everywhere, 1, XYLEM_UINT8, XYLEM_MIN, NULL));
}

/* No rank loads the driver unless all have a device. One that is hidden from the job counts as none. */
static bool choose_kinds(struct pass *pass)
{
    struct bench *bench = &pass->check->bench;
    uint8_t has_gpu = gpu_device_exists();

    if (!agree_on_truth(bench, &has_gpu))
        return false;
    has_gpu = has_gpu && gpu_load_driver(bench->comm) == XYLEM_OK;
    if (!agree_on_truth(bench, &has_gpu))
        return false;
    pass->kinds = has_gpu ? MEMORY_KINDS : MEMORY_CUDA;
    return !has_gpu || gpu_open(bench, &bench->identities[bench->rank]);
}

static bool check_both_sizes(struct pass *pass, double seconds)
{
    if (!choose_kinds(pass) || !agree_on_time(pass))
        return false;
    pass->deadline = pass->elapsed + seconds;
    if (!check_all(pass, pass->small, pass->small) || !choose_large_size(pass) ||
        !check_all(pass, pass->large, pass->least))
        return false;
    if (is_cut_off(pass) && pass->check->rank == 0)
        add_finding(SEVERITY_WARNING, "unchecked", "raise --seconds",
                    "time ran out after %zu cases of the collectives", pass->check->result_count);
    return true;
}

bool check_operations(struct check *check, double seconds)
{
    size_t ranks = (size_t)check->bench.ranks;
    struct options given = check->options;
    struct pass pass = {.check = check, .small = SMALL_BYTES_PER_RANK * ranks};

    pass.least = larger(LEAST_LARGE_BYTES, GROWTH * pass.small);
    while (collectives[pass.collective_count].name)
        pass.collective_count++;
    pass.samples = calloc(ranks, sizeof *pass.samples);
    pass.shares = calloc(2 * ranks, sizeof *pass.shares);
    check->results =
        calloc(pass.collective_count * MEMORY_KINDS * PLACEMENTS * SIZES + 1, sizeof *check->results);
    check->options.warmups = 0;
    check->options.iterations = 1;
    bool ok = pass.samples && pass.shares && check->results ? check_both_sizes(&pass, seconds)
                                                            : complain("out of memory");
    check->options = given;
    free(pass.samples);
    free(pass.shares);
    /* Their registrations would count against the locked-memory limit in the steps that follow. */
    return ok && bench_replace_buffers(&check->bench, 0);
}
