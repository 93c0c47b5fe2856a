/* Prints the table of nccl-tests. Harnesses match its words and spaces, so they stay as they are even where
 * they speak of GPUs. */
#include "nccl_programs.h"
#include "report.h"
#include "util/numbers.h"

#include <inttypes.h>

enum {
    TIME_WIDTH = 7,
    BANDWIDTH_WIDTH = 6,
    TIMESTAMP_WIDTH = 19
};

static void print_modes(FILE *to, const struct options *options)
{
    static const char *const blocking[BLOCKING_KINDS] = {
        [BLOCKING_BARRIER] = "wait and barrier after each inner iteration (-m)",
        [BLOCKING_WAIT] = "wait after each inner iteration (-m), no barrier",
        [BLOCKING_UNTIMED_BARRIER] =
            "wait and barrier after each outer iteration (-n); time excludes barrier",
    };

    if (options->blocking != BLOCKING_NONE)
        fprintf(to, "# Blocking Enabled: %s \n", blocking[options->blocking]);
    if (options->laps) {
        fputs("# Per-Iteration Report: CUDA event timing; i_* uses max over process rows", to);
        if (options->skipped_laps > 0)
            fprintf(to, "; summary skips first %d iterations", options->skipped_laps);
        fputs(" \n", to);
    }
    if (options->parallel_init)
        fputs("# Parallel Init Enabled: threads call into NcclInitRank concurrently \n", to);
}

static void print_settings(FILE *to, const struct options *options)
{
    bool by_factor = options->step_factor > 1;

    fputs("# nccl-tests version " NCCL_TESTS_RELEASE " nccl-headers=0 nccl-library=0\n", to);
    fprintf(to, "# Collective test starting: %s\n", options->called_as);
    fprintf(to, "# nThread 1 nGpus 1 minBytes %zu maxBytes %zu step: %zu(%s) ", options->min_bytes,
            options->max_bytes, by_factor ? (size_t)options->step_factor : options->step_bytes,
            by_factor ? "factor" : "bytes");
    fprintf(to, "warmup iters: %d iters: %d agg iters: %d validation: %d graph: 0 unalign: %d\n",
            options->warmups, options->iterations, options->aggregated, options->checks, options->unalign);
    print_modes(to, options);
}

static void print_ranks(FILE *to, const struct bench *bench)
{
    fputs("#\n# Using devices\n", to);
    for (int rank = 0; rank < bench->ranks; rank++) {
        const struct identity *identity = &bench->identities[rank];
        fprintf(to, "#  Rank %2d Group %2" PRIu64 " Pid %6" PRIu64 " on %10.*s ", rank, identity->group,
                identity->pid, short_host_length(identity), identity->host);
        fprintf(to, "device %2d [" DEVICE_BUS "] " DEVICE_NAME "\n", (int)identity->place_on_host,
                xylem_version());
    }
}

#define TRIAL_HEADS "# %10s  %12s  %8s  %6s  %6s"
#define PLACEMENT_HEADS "  %7s  %6s  %6s  %6s"
#define LAP_HEADS "  %7s  %7s  %7s  %7s"

static void print_names(FILE *to, const struct options *options)
{
    fprintf(to, TRIAL_HEADS, "size", "count", "type", "redop", "root");
    for (int placement = 0; placement < PLACEMENTS; placement++) {
        fprintf(to, PLACEMENT_HEADS, options->cpu_time ? "cputime" : "time", "algbw", "busbw", "#wrong");
        if (options->laps)
            fprintf(to, LAP_HEADS, "i_min", "i_max", "i_p99", "i_cv%");
    }
}

static void print_units(FILE *to, const struct options *options)
{
    fprintf(to, TRIAL_HEADS, "(B)", "(elements)", "", "", "");
    for (int placement = 0; placement < PLACEMENTS; placement++) {
        fprintf(to, PLACEMENT_HEADS, "(us)", "(GB/s)", "(GB/s)", "");
        if (options->laps)
            fprintf(to, LAP_HEADS, "(us)", "(us)", "(us)", "(%)");
    }
}

static void end_heads(FILE *to, const struct options *options, const char *above_timestamp)
{
    if (options->timestamps)
        fprintf(to, " %*s\n", TIMESTAMP_WIDTH, above_timestamp);
    else
        fputs(" \n", to);
}

static void print_heads(FILE *to, const struct options *options)
{
    fprintf(to, "#\n" TRIAL_HEADS, "", "", "", "", "");
    if (options->laps)
        fprintf(to, "%44s%58s\n", "out-of-place (+ per-iteration)", "in-place (+ per-iteration)");
    else
        fprintf(to, "%23s%31s%10s\n", "out-of-place", "in-place", "");
    print_names(to, options);
    end_heads(to, options, "timestamp");
    print_units(to, options);
    end_heads(to, options, TIMESTAMP_FORMAT);
}

static void begin(FILE *to, const struct bench *bench)
{
    print_settings(to, bench->options);
    print_ranks(to, bench);
    if (bench->max_bytes < bench->options->max_bytes)
        fprintf(to, "#\n# Reducing maxBytes to %zu due to memory limitation\n", bench->max_bytes);
    print_heads(to, bench->options);
    if (unsuitable_group_size(bench) > 0)
        fprintf(to, "nRanks %d is not a power of 2, skipping\n", unsuitable_group_size(bench));
    fflush(to);
}

/* A figure gives up its decimals, and then its digits, to stay within its column. */
static void print_figure(FILE *to, int width, double figure)
{
    for (int decimals = 2; decimals >= 0; decimals--) {
        if (snprintf(NULL, 0, "%.*f", decimals, figure) <= width) {
            fprintf(to, "  %*.*f", width, decimals, figure);
            return;
        }
    }
    fprintf(to, "  %*.*e", width, width == TIME_WIDTH, figure);
}

static void print_placement(FILE *to, const struct options *options, const struct measurement *result,
                            enum placement placement)
{
    print_figure(to, TIME_WIDTH, shown_microseconds(options, result));
    print_figure(to, BANDWIDTH_WIDTH, result->algbw);
    print_figure(to, BANDWIDTH_WIDTH, result->busbw);
    if (shows_wrong(options->program, result, placement))
        fprintf(to, "  %6g", (double)result->wrong);
    else
        fputs("    N/A", to);
    if (!options->laps)
        return;
    print_figure(to, TIME_WIDTH, result->laps.least);
    print_figure(to, TIME_WIDTH, result->laps.most);
    print_figure(to, TIME_WIDTH, result->laps.p99);
    print_figure(to, TIME_WIDTH, result->laps.variation);
}

static void print_loads(FILE *to, const struct trial *trial, double microseconds)
{
    const struct traffic *traffic = trial->traffic;
    size_t total = trial_total_bytes(trial);

    fprintf(to, "# NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY: mode=%s nranks=%d ",
            traffic->matrix ? "matrix" : "generated", trial->ranks);
    if (traffic->matrix)
        fprintf(to, "matrix_dim=%d scale=%.3f", traffic->dimension, traffic->scale);
    else
        fprintf(to, "total_bytes=%zu spread=%.3f", total, traffic->spread);
    fprintf(to, " time_usec=%.2f\n", microseconds);
    for (int rank = 0; rank < trial->ranks; rank++) {
        struct load load = traffic_load(traffic, trial->ranks, total, rank);
        double algbw = (double)larger(load.sent, load.received) / microseconds / 1000;
        fprintf(to, "#   rank=%d send_bytes=%zu recv_bytes=%zu alg_bw=%.2f bus_bw=%.2f\n", rank, load.sent,
                load.received, algbw, algbw * trial->collective->bus_factor(trial->ranks));
    }
}

static void print_row(FILE *to, const struct bench *bench, const struct trial *trial, const struct row *row,
                      bool first)
{
    const struct options *options = bench->options;

    (void)first;
    for (int placement = 0; options->traffic.summarized && placement < PLACEMENTS; placement++)
        print_loads(to, trial, row->results[0][placement].microseconds);
    fprintf(to, "%12zu  %12zu  %8s  %6s  %6d", trial_bytes(trial), trial->count, trial_type_name(trial),
            program_op_name(options->program, trial), trial->root);
    print_placement(to, options, &row->results[0][OUT_OF_PLACE], OUT_OF_PLACE);
    print_placement(to, options, &row->results[0][IN_PLACE], IN_PLACE);
    if (options->timestamps) {
        fputs("  ", to);
        put_timestamp(to);
    }
    fputc('\n', to);
    fflush(to);
}

static const char *verdict(bool failed)
{
    return failed ? "FAILED" : "OK";
}

static void end(FILE *to, const struct bench *bench, const struct totals *totals, const char *error)
{
    const struct options *options = bench->options;

    if (error)
        return;
    fprintf(to, "# Out of bounds values : %" PRIu64 " %s\n", totals->failed_checks,
            verdict(totals->failed_checks > 0));
    fprintf(to, "# Avg bus bandwidth    : %g %s\n", totals->mean_busbw,
            options->expected_busbw == NO_EXPECTED_BUSBW ? ""
                                                         : verdict(is_too_slow(options, totals->mean_busbw)));
    fprintf(to, "#\n# Collective test concluded: %s\n", options->called_as);
    if (options->memory_usage)
        print_memory_usage(to, "GPU memory usage", &totals->memory);
    fputs("#\n\n", to);
}

const struct format nccl_table = {begin, print_row, end};
