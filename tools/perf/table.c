/* Prints the table of nccl-tests, with four more columns at its right, or a column for each algorithm
 * compared. */
#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    TIME_WIDTH = 9
};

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

static void print_plain_heads(void)
{
    printf("#\n#%56s%31s%53s\n", "out-of-place", "in-place", "busiest rank");
    printf(TRIAL_HEADS PLACEMENT_HEADS PLACEMENT_HEADS TRAFFIC_HEADS, "size", "count", "type", "redop",
           "root", "time", "algbw", "busbw", "#wrong", "time", "algbw", "busbw", "#wrong", "algorithm",
           "transport", "sent", "copied");
    printf(TRIAL_HEADS PLACEMENT_HEADS PLACEMENT_HEADS TRAFFIC_HEADS, "(B)", "(elements)", "", "", "", "(us)",
           "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)", "", "", "", "(B/call)", "(B/call)");
}

static int column_width(const struct entrant *entrant)
{
    int length = (int)strlen(entrant->name);
    return length > TIME_WIDTH ? length : TIME_WIDTH;
}

static void print_comparison_heads(const struct bench *bench)
{
    printf("#\n# Microseconds a call, out of place. * marks the best; - an algorithm that does not apply.\n");
    printf(TRIAL_HEADS, "size", "count", "type", "redop", "root");
    for (int i = 0; i < bench->entrant_count; i++)
        printf(" %*s ", column_width(&bench->entrants[i]), bench->entrants[i].name);
    printf(" %6s%s\n", "#wrong", bench->entrants[0].forced ? "" : "  auto-chose");
}

void table_begin(const struct bench *bench)
{
    print_settings(bench);
    if (bench->options->algorithms)
        print_comparison_heads(bench);
    else
        print_plain_heads();
    fflush(stdout);
}

static void print_time(int width, double microseconds)
{
    printf(" %*.*f", width, microseconds < 10000 ? 2 : 0, microseconds);
}

static void print_wrong(bool checked, uint64_t wrong)
{
    if (checked)
        printf(" %6" PRIu64, wrong);
    else
        printf(" %6s", "N/A");
}

/* An emulated or rate-limited link is slower than two decimals can show. */
static int bandwidth_decimals(double bandwidth)
{
    return bandwidth > 0 && bandwidth < 0.1 ? 4 : 2;
}

static void print_placement(const struct measurement *result)
{
    if (!result->taken) {
        printf(PLACEMENT_HEADS, "N/A", "N/A", "N/A", "N/A");
        return;
    }
    print_time(TIME_WIDTH, result->microseconds);
    printf(" %7.*f %7.*f", bandwidth_decimals(result->algbw), result->algbw,
           bandwidth_decimals(result->busbw), result->busbw);
    print_wrong(result->checked, result->wrong);
}

static void print_plain(const struct measurement results[PLACEMENTS])
{
    const struct measurement *out = &results[OUT_OF_PLACE], *in = &results[IN_PLACE];

    print_placement(out);
    print_placement(in);
    /* Rounding up lets 0 mean none at all. */
    printf("  %-9s %-9s %10.0f %10.0f", out->algorithm, out->transports,
           ceil(fmax(out->most_sent, in->most_sent)), ceil(fmax(out->most_copied, in->most_copied)));
}

static void print_comparison(const struct bench *bench, const struct row *row)
{
    const struct measurement *first = &row->results[0][OUT_OF_PLACE];
    uint64_t wrong = 0;

    for (int i = 0; i < bench->entrant_count; i++) {
        const struct entrant *entrant = &bench->entrants[i];
        const struct measurement *results = row->results[i];
        if (was_replaced(entrant, results))
            printf(" %*s", column_width(entrant), "-");
        else
            print_time(column_width(entrant), results[OUT_OF_PLACE].microseconds);
        putchar(entrant == row->best.entrant ? '*' : ' ');
        wrong += results[OUT_OF_PLACE].wrong + results[IN_PLACE].wrong;
    }
    print_wrong(first->checked, wrong);
    if (!bench->entrants[0].forced)
        printf("  %s", first->algorithm);
}

void table_row(const struct bench *bench, const struct trial *trial, const struct row *row)
{
    if (row_is_crossover(row))
        printf("# crossover: %s overtakes %s between %zu and %zu bytes\n", row->best.entrant->name,
               row->earlier.entrant->name, row->earlier.bytes, row->best.bytes);
    printf("%11zu %11zu %8s %5s %4d", trial_bytes(trial), trial->count, trial_type_name(trial),
           trial_op_name(trial), trial->root);
    if (bench->options->algorithms)
        print_comparison(bench, row);
    else
        print_plain(row->results[0]);
    putchar('\n');
    fflush(stdout);
}

void table_end(const struct totals *totals)
{
    const char *verdict = totals->wrong > 0 ? "FAILED" : "OK";

    printf("# Out of bounds values : %" PRIu64 " %s\n", totals->wrong,
           totals->checked ? verdict : "(not checked)");
    printf("# Avg bus bandwidth    : %g\n#\n", totals->mean_busbw);
}

bool table_flush(void)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           complain("cannot write the table: %s", strerror(errno));
}
