/* Prints the table of nccl-tests, with four more columns at its right. */
#include "report.h"

#include <inttypes.h>
#include <math.h>

static void print_settings(const struct bench *bench)
{
    const struct options *options = bench->options;
    bool by_factor = options->step_factor > 1;

    printf("# xylem-perf %s: %s on %d rank%s\n", xylem_version(), options->collective->name, bench->ranks,
           bench->ranks == 1 ? "" : "s");
    printf("# minBytes %zu maxBytes %zu step: %zu(%s) warmup iters: %d iters: %d agg iters: %d validation: "
           "%d memory: %s\n#\n",
           options->min_bytes, options->max_bytes,
           by_factor ? (size_t)options->step_factor : options->step_bytes, by_factor ? "factor" : "bytes",
           options->warmups, options->iterations, options->aggregated, options->checks,
           memory_names[options->memory][0]);
    for (int rank = 0; rank < bench->ranks; rank++)
        printf("#  Rank %2d Pid %6" PRIu64 " on %.*s\n", rank, bench->identities[rank].pid, HOST_BYTES,
               bench->identities[rank].host);
}

#define TRIAL_HEADS "#%10s %11s %8s %5s %4s"
#define PLACEMENT_HEADS " %9s %7s %7s %6s"
#define TRAFFIC_HEADS "  %-9s %-9s %10s %10s\n"

void table_begin(const struct bench *bench)
{
    print_settings(bench);
    printf("#\n#%56s%31s%53s\n", "out-of-place", "in-place", "busiest rank");
    printf(TRIAL_HEADS PLACEMENT_HEADS PLACEMENT_HEADS TRAFFIC_HEADS, "size", "count", "type", "redop",
           "root", "time", "algbw", "busbw", "#wrong", "time", "algbw", "busbw", "#wrong", "algorithm",
           "transport", "sent", "copied");
    printf(TRIAL_HEADS PLACEMENT_HEADS PLACEMENT_HEADS TRAFFIC_HEADS, "(B)", "(elements)", "", "", "", "(us)",
           "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)", "", "", "", "(B/call)", "(B/call)");
    fflush(stdout);
}

/* An emulated or rate-limited link is slower than two decimals can show. */
static int bandwidth_decimals(double bandwidth)
{
    return bandwidth > 0 && bandwidth < 0.1 ? 4 : 2;
}

static void print_placement(const struct measurement *result)
{
    printf(" %9.*f %7.*f %7.*f", result->microseconds < 10000 ? 2 : 0, result->microseconds,
           bandwidth_decimals(result->algbw), result->algbw, bandwidth_decimals(result->busbw),
           result->busbw);
    if (result->checked)
        printf(" %6" PRIu64, result->wrong);
    else
        printf(" %6s", "N/A");
}

void table_row(const struct trial *trial, const struct measurement results[PLACEMENTS])
{
    const struct measurement *out = &results[OUT_OF_PLACE], *in = &results[IN_PLACE];

    printf("%11zu %11zu %8s %5s %4d", trial_bytes(trial), trial->count, trial_type_name(trial),
           trial_op_name(trial), trial->root);
    print_placement(out);
    print_placement(in);
    /* Rounding up lets 0 mean none at all. */
    printf("  %-9s %-9s %10.0f %10.0f\n", out->algorithm, out->transports,
           ceil(fmax(out->most_sent, in->most_sent)), ceil(fmax(out->most_copied, in->most_copied)));
    fflush(stdout);
}

void table_end(const struct totals *totals)
{
    const char *verdict = totals->wrong > 0 ? "FAILED" : "OK";

    printf("# Out of bounds values : %" PRIu64 " %s\n", totals->wrong,
           totals->checked ? verdict : "(not checked)");
    printf("# Avg bus bandwidth    : %g\n#\n", totals->mean_busbw);
}
