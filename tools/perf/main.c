/* xylem-perf: sweeps one collective over types, operators, roots and sizes, and reports from rank 0. */
#include "check/check.h"
#include "links.h"
#include "nccl_programs.h"
#include "report.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    EXIT_SLOW_LINK = 3
};

enum {
    SHARE_ARRAYS = 4 /* counts and offsets, sent and received */
};

struct sweep {
    struct bench *bench;
    const struct format *table_format, *json_format;
    FILE *json; /* on rank 0, with -J */
    struct row row;
    size_t *shares; /* room for SHARE_ARRAYS arrays, which are lent to each trial */
    struct totals totals;
};

static void add_to_totals(struct totals *totals, const struct measurement *result, int ranks)
{
    if (!result->taken)
        return;
    totals->wrong += result->wrong;
    for (int rank = 0; rank < ranks; rank++)
        totals->failed_checks += result->samples[rank].wrong > 0;
    totals->checked |= result->checked;
    totals->measurements++;
    totals->mean_busbw += (result->busbw - totals->mean_busbw) / (double)totals->measurements;
}

static bool run_trial(struct sweep *sweep, struct trial *trial)
{
    struct bench *bench = sweep->bench;

    for (int i = 0; i < bench->entrant_count; i++) {
        bench->comm = bench->entrants[i].comm;
        trial->comm = bench->entrants[i].group;
        for (int placement = 0; placement < PLACEMENTS; placement++) {
            struct measurement *result = &sweep->row.results[i][placement];
            if (!measure(bench, trial, (enum placement)placement, result))
                return false;
            add_to_totals(&sweep->totals, result, bench->ranks);
        }
    }
    row_judge(&sweep->row, bench, trial_bytes(trial));
    if (bench->rank == 0)
        sweep->table_format->row(stdout, bench, trial, &sweep->row, sweep->totals.rows == 0);
    if (sweep->json)
        sweep->json_format->row(sweep->json, bench, trial, &sweep->row, sweep->totals.rows == 0);
    sweep->totals.rows++;
    return true;
}

static size_t next_size(const struct options *options, size_t bytes)
{
    size_t factor = (size_t)options->step_factor;

    if (factor <= 1)
        return bytes + options->step_bytes;
    if (bytes == 0)
        return 1;
    return bytes > SIZE_MAX / factor ? SIZE_MAX : bytes * factor;
}

static bool sweep_sizes(struct sweep *sweep, struct trial trial)
{
    const struct bench *bench = sweep->bench;

    sweep->row.best.entrant = NULL;
    for (size_t bytes = bench->min_bytes; bytes <= bench->max_bytes;
         bytes = next_size(bench->options, bytes)) {
        trial_resize(&trial, bytes);
        if (!run_trial(sweep, &trial))
            return false;
    }
    return true;
}

static bool sweep_roots(struct sweep *sweep, struct trial trial)
{
    int chosen = sweep->bench->options->root;

    if (!has_root(trial.collective))
        return sweep_sizes(sweep, trial);
    for (trial.root = 0; trial.root < trial.ranks; trial.root++) {
        if ((chosen == ALL_RANKS || chosen == trial.root) && !sweep_sizes(sweep, trial))
            return false;
    }
    return true;
}

static bool sweep_types_and_ops(struct sweep *sweep)
{
    const struct bench *bench = sweep->bench;
    const struct options *options = bench->options;
    xylem_comm *group = bench->entrants[0].group;
    size_t ranks = (size_t)bench->ranks;
    struct trial trial = {.collective = options->collective,
                          .counts = sweep->shares,
                          .offsets = sweep->shares + ranks,
                          .received_counts = sweep->shares + 2 * ranks,
                          .received_offsets = sweep->shares + 3 * ranks,
                          .traffic = &options->traffic,
                          .rank = xylem_comm_rank(group),
                          .ranks = xylem_comm_size(group),
                          .root = -1};

    for (int type = 0; type < TYPE_COUNT; type++) {
        for (int op = 0; op < OP_COUNT; op++) {
            trial.type = options->program ? nccl_type_order[type] : (xylem_type)type;
            trial.op = options->program ? nccl_op_order[op] : (xylem_op)op;
            bool chosen = (options->types >> trial.type & 1) && (options->ops >> trial.op & 1);
            if (chosen && op_applies(trial.op, trial.type) && !sweep_roots(sweep, trial))
                return false;
        }
    }
    return true;
}

static bool sweep_cycles(struct sweep *sweep)
{
    size_t ranks = (size_t)sweep->bench->ranks;
    uint64_t cycles = (uint64_t)sweep->bench->options->cycles;
    size_t results = (size_t)sweep->bench->entrant_count * PLACEMENTS;
    struct sample *samples = calloc(results * ranks, sizeof *samples);

    sweep->shares = calloc(SHARE_ARRAYS * ranks, sizeof *sweep->shares);
    bool ok = samples && sweep->shares;
    if (!ok)
        complain("out of memory");
    for (size_t i = 0; ok && i < results; i++) {
        struct measurement *result = &sweep->row.results[i / PLACEMENTS][i % PLACEMENTS];
        result->samples = samples + i * ranks;
        ok = laps_open(sweep->bench, &result->laps);
    }
    for (uint64_t cycle = 0; ok && (cycles == 0 || cycle < cycles); cycle++)
        ok = sweep_types_and_ops(sweep);
    for (size_t i = 0; i < results; i++)
        laps_close(&sweep->row.results[i / PLACEMENTS][i % PLACEMENTS].laps);
    free(samples);
    free(sweep->shares);
    return ok;
}

static bool begin_reports(struct sweep *sweep)
{
    const struct options *options = sweep->bench->options;

    sweep->table_format = options->program ? &nccl_table : &own_table;
    sweep->json_format = options->program ? &nccl_json : &own_json;
    if (options->json_path) {
        sweep->json = options->program ? json_open_new(options->json_path) : json_open(options->json_path);
        if (!sweep->json)
            return false;
        sweep->json_format->begin(sweep->json, sweep->bench);
    }
    sweep->table_format->begin(stdout, sweep->bench);
    return true;
}

static bool end_reports(struct sweep *sweep, bool complete)
{
    const struct options *options = sweep->bench->options;
    /* The library does not hear of a failure in the command's own calls of CUDA. */
    const char *cause = *xylem_last_error() ? xylem_last_error() : first_complaint();
    const char *error = complete ? NULL : cause;
    bool written = true;

    if (sweep->json) {
        sweep->json_format->end(sweep->json, sweep->bench, &sweep->totals, error);
        written = json_close(sweep->json, options->json_path);
    }
    sweep->table_format->end(stdout, sweep->bench, &sweep->totals, error);
    return table_flush() && written;
}

static bool check_bandwidth(const struct options *options, const struct totals *totals)
{
    return !is_too_slow(options, totals->mean_busbw) ||
           complain("the mean bus bandwidth, %g GB/s, is over a tenth below NCCL_TESTS_MIN_BW",
                    totals->mean_busbw);
}

static bool run(struct bench *bench)
{
    struct sweep sweep = {.bench = bench};

    if (bench->rank == 0 && !begin_reports(&sweep))
        return false;
    bool complete = (unsuitable_group_size(bench) > 0 || sweep_cycles(&sweep)) &&
                    (!bench->options->memory_usage || measure_memory_usage(bench, &sweep.totals.memory));
    bool written = bench->rank != 0 || end_reports(&sweep, complete);
    if (bench->wrong_here > 0)
        complain("rank %d: %" PRIu64 " wrong elements", bench->rank, bench->wrong_here);

    /* A launcher ends the job when one rank fails, so none leaves before the reports are out. */
    return complete && succeeded(bench, xylem_barrier(bench->comm, NULL)) && written &&
           sweep.totals.wrong == 0 && bench->wrong_here == 0 &&
           (bench->rank != 0 || check_bandwidth(bench->options, &sweep.totals));
}

static int run_job(const struct options *options)
{
    struct bench bench = {.options = options};
    xylem_config *config = NULL;
    int status = EXIT_USAGE;

    if (bench_configure(options, &config)) {
        bool even = true;
        bool ok =
            bench_open(&bench, config) && (options->collective ? run(&bench) : links_run(&bench, &even));
        status = bench_close(&bench) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
        if (status == EXIT_SUCCESS && !even)
            status = EXIT_SLOW_LINK;
    }
    xylem_config_destroy(config);
    return status;
}

int main(int argc, char **argv)
{
    struct options options;
    enum parse_outcome outcome = parse_options(argc, argv, &options);
    int status = outcome == PARSE_ANSWERED ? EXIT_SUCCESS : EXIT_USAGE;

    if (outcome == PARSE_RUN)
        status = options.checks_all ? check_run(&options) : run_job(&options);
    free(options.traffic.matrix);
    return status;
}
