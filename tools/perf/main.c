/* xylem-perf: sweeps one collective over types, operators, roots and sizes, and reports from rank 0. */
#include "links.h"
#include "report.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    EXIT_USAGE = 2,
    EXIT_SLOW_LINK = 3
};

struct sweep {
    struct bench *bench;
    FILE *json; /* on rank 0, with -J */
    struct row row;
    size_t *counts, *offsets; /* lent to each trial */
    struct totals totals;
};

static void add_to_totals(struct totals *totals, const struct measurement *result)
{
    if (!result->taken)
        return;
    totals->wrong += result->wrong;
    totals->checked |= result->checked;
    totals->measurements++;
    totals->mean_busbw += (result->busbw - totals->mean_busbw) / (double)totals->measurements;
}

static bool run_trial(struct sweep *sweep, struct trial *trial)
{
    struct bench *bench = sweep->bench;

    for (int i = 0; i < bench->entrant_count; i++) {
        trial->comm = bench->comm = bench->entrants[i].comm;
        for (int placement = 0; placement < PLACEMENTS; placement++) {
            struct measurement *result = &sweep->row.results[i][placement];
            if (!measure(bench, trial, (enum placement)placement, result))
                return false;
            add_to_totals(&sweep->totals, result);
        }
    }
    row_judge(&sweep->row, bench, trial_bytes(trial));
    if (trial->rank == 0)
        table_row(bench, trial, &sweep->row);
    if (sweep->json)
        json_row(sweep->json, bench, trial, &sweep->row, sweep->totals.rows == 0);
    sweep->totals.rows++;
    return true;
}

static size_t next_size(const struct options *options, size_t bytes)
{
    size_t factor = (size_t)options->step_factor;

    if (factor == 1)
        return bytes + options->step_bytes;
    if (bytes == 0)
        return 1;
    return bytes > SIZE_MAX / factor ? SIZE_MAX : bytes * factor;
}

static bool sweep_sizes(struct sweep *sweep, struct trial trial)
{
    const struct options *options = sweep->bench->options;

    sweep->row.best.entrant = NULL;
    for (size_t bytes = options->min_bytes; bytes <= options->max_bytes; bytes = next_size(options, bytes)) {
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
    struct trial trial = {.collective = options->collective,
                          .counts = sweep->counts,
                          .offsets = sweep->offsets,
                          .rank = bench->rank,
                          .ranks = bench->ranks,
                          .root = -1};

    for (int type = 0; type < TYPE_COUNT; type++) {
        for (int op = 0; op < OP_COUNT; op++) {
            trial.type = (xylem_type)type;
            trial.op = (xylem_op)op;
            bool chosen = (options->types >> type & 1) && (options->ops >> op & 1);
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

    sweep->counts = calloc(ranks, sizeof *sweep->counts);
    sweep->offsets = calloc(ranks, sizeof *sweep->offsets);
    bool ok = samples && sweep->counts && sweep->offsets;
    if (!ok)
        complain("out of memory");
    for (size_t i = 0; ok && i < results; i++)
        sweep->row.results[i / PLACEMENTS][i % PLACEMENTS].samples = samples + i * ranks;
    for (uint64_t cycle = 0; ok && (cycles == 0 || cycle < cycles); cycle++)
        ok = sweep_types_and_ops(sweep);
    free(samples);
    free(sweep->counts);
    free(sweep->offsets);
    return ok;
}

static bool begin_reports(struct sweep *sweep)
{
    const char *path = sweep->bench->options->json_path;

    if (path) {
        sweep->json = json_open(path);
        if (!sweep->json)
            return false;
        json_begin(sweep->json, sweep->bench);
    }
    table_begin(sweep->bench);
    return true;
}

static bool end_reports(struct sweep *sweep, bool complete)
{
    bool written = true;

    if (sweep->json) {
        json_end(sweep->json, &sweep->totals, complete ? NULL : xylem_last_error());
        written = json_close(sweep->json, sweep->bench->options->json_path);
    }
    if (complete)
        table_end(&sweep->totals);
    return table_flush() && written;
}

static bool run(struct bench *bench)
{
    struct sweep sweep = {.bench = bench};

    if (bench->rank == 0 && !begin_reports(&sweep))
        return false;
    bool complete = sweep_cycles(&sweep);
    bool written = bench->rank != 0 || end_reports(&sweep, complete);
    if (bench->wrong_here > 0)
        complain("rank %d: %" PRIu64 " wrong elements", bench->rank, bench->wrong_here);

    /* A launcher ends the job when one rank fails, so none leaves before the reports are out. */
    return complete && succeeded(bench, xylem_barrier(bench->comm, NULL)) && written &&
           sweep.totals.wrong == 0 && bench->wrong_here == 0;
}

int main(int argc, char **argv)
{
    struct options options;
    enum parse_outcome outcome = parse_options(argc, argv, &options);

    if (outcome != PARSE_RUN)
        return outcome == PARSE_ANSWERED ? EXIT_SUCCESS : EXIT_USAGE;

    struct bench bench = {.options = &options};
    xylem_config *config = NULL;
    int status = EXIT_USAGE;

    if (bench_configure(&options, &config)) {
        bool even = true;
        bool ok = bench_open(&bench, config) && (options.collective ? run(&bench) : links_run(&bench, &even));
        status = bench_close(&bench) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
        if (status == EXIT_SUCCESS && !even)
            status = EXIT_SLOW_LINK;
    }
    xylem_config_destroy(config);
    return status;
}
