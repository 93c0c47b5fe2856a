/* Prints the table of nccl-tests, with four more columns at its right, or a column for each algorithm
 * compared. */
#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

enum {
    TIME_WIDTH = 9
};

static void print_rank(FILE *to, const struct bench *bench, int rank)
{
    const struct identity *identity = &bench->identities[rank];

    fprintf(to, "#  Rank %2d Pid %6" PRIu64 " on %.*s", rank, identity->pid, HOST_BYTES, identity->host);
    if (bench->options->memory == MEMORY_CUDA)
        fprintf(to, " GPU %" PRIu64 "%s%.*s", identity->gpu, identity->gpu_name[0] ? " " : "", GPU_NAME_BYTES,
                identity->gpu_name);
    fputc('\n', to);
}

static void print_settings(FILE *to, const struct bench *bench)
{
    const struct options *options = bench->options;
    bool by_factor = options->step_factor > 1;

    fprintf(to, "# xylem-perf %s: %s on %d rank%s\n", xylem_version(), options->collective->name,
            bench->ranks, bench->ranks == 1 ? "" : "s");
    fprintf(to,
            "# minBytes %zu maxBytes %zu step: %zu(%s) warmup iters: %d iters: %d agg iters: %d validation: "
            "%d memory: %s\n#\n",
            options->min_bytes, options->max_bytes,
            by_factor ? (size_t)options->step_factor : options->step_bytes, by_factor ? "factor" : "bytes",
            options->warmups, options->iterations, options->aggregated, options->checks,
            memory_names[options->memory][0]);
    for (int rank = 0; rank < bench->ranks; rank++)
        print_rank(to, bench, rank);
}

#define TRIAL_HEADS "#%10s %11s %8s %5s %4s"
#define PLACEMENT_HEADS " %9s %7s %7s %6s"
#define TRAFFIC_HEADS "  %-9s %-9s %10s %10s"
#define LAP_HEADS " %9s %9s %9s %7s"

/* The columns of -I and -S come last, so that they move no other. */
static void end_heads(FILE *to, const struct options *options, bool units)
{
    for (int placement = 0; options->laps && placement < PLACEMENTS; placement++) {
        if (units)
            fprintf(to, LAP_HEADS, "(us)", "(us)", "(us)", "(%)");
        else
            fprintf(to, LAP_HEADS, "i_min", "i_max", "i_p99", "i_cv%");
    }
    fputs(options->timestamps && !units ? "  timestamp\n" : "\n", to);
}

static void print_plain_heads(FILE *to, const struct options *options)
{
    const char *time = options->cpu_time ? "cputime" : "time";

    fprintf(to, "#\n#%56s%31s%53s\n", "out-of-place", "in-place", "busiest rank");
    fprintf(to, TRIAL_HEADS PLACEMENT_HEADS PLACEMENT_HEADS TRAFFIC_HEADS, "size", "count", "type", "redop",
            "root", time, "algbw", "busbw", "#wrong", time, "algbw", "busbw", "#wrong", "algorithm",
            "transport", "sent", "copied");
    end_heads(to, options, false);
    fprintf(to, TRIAL_HEADS PLACEMENT_HEADS PLACEMENT_HEADS TRAFFIC_HEADS, "(B)", "(elements)", "", "", "",
            "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)", "", "", "", "(B/call)", "(B/call)");
    end_heads(to, options, true);
}

static int column_width(const struct entrant *entrant)
{
    int length = (int)strlen(entrant->name);
    return length > TIME_WIDTH ? length : TIME_WIDTH;
}

static void print_comparison_heads(FILE *to, const struct bench *bench)
{
    fprintf(
        to,
        "#\n# Microseconds a call, out of place. * marks the best; - an algorithm that does not apply.\n");
    fprintf(to, TRIAL_HEADS, "size", "count", "type", "redop", "root");
    for (int i = 0; i < bench->entrant_count; i++)
        fprintf(to, " %*s ", column_width(&bench->entrants[i]), bench->entrants[i].name);
    fprintf(to, " %6s%s", "#wrong", bench->entrants[0].forced ? "" : "  auto-chose");
    end_heads(to, bench->options, false);
}

static void table_begin(FILE *to, const struct bench *bench)
{
    print_settings(to, bench);
    if (bench->options->algorithms)
        print_comparison_heads(to, bench);
    else
        print_plain_heads(to, bench->options);
    fflush(to);
}

static void print_time(FILE *to, int width, double microseconds)
{
    fprintf(to, " %*.*f", width, microseconds < 10000 ? 2 : 0, microseconds);
}

static void print_wrong(FILE *to, bool checked, uint64_t wrong)
{
    if (checked)
        fprintf(to, " %6" PRIu64, wrong);
    else
        fprintf(to, " %6s", "N/A");
}

/* An emulated or rate-limited link is slower than two decimals can show. */
static int bandwidth_decimals(double bandwidth)
{
    return bandwidth > 0 && bandwidth < 0.1 ? 4 : 2;
}

static void print_placement(FILE *to, const struct options *options, const struct measurement *result)
{
    if (!result->taken) {
        fprintf(to, PLACEMENT_HEADS, "N/A", "N/A", "N/A", "N/A");
        return;
    }
    print_time(to, TIME_WIDTH, shown_microseconds(options, result));
    fprintf(to, " %7.*f %7.*f", bandwidth_decimals(result->algbw), result->algbw,
            bandwidth_decimals(result->busbw), result->busbw);
    print_wrong(to, result->checked, result->wrong);
}

static void print_laps(FILE *to, const struct measurement *result)
{
    if (!result->taken) {
        fprintf(to, LAP_HEADS, "N/A", "N/A", "N/A", "N/A");
        return;
    }
    print_time(to, TIME_WIDTH, result->laps.least);
    print_time(to, TIME_WIDTH, result->laps.most);
    print_time(to, TIME_WIDTH, result->laps.p99);
    fprintf(to, " %7.2f", result->laps.variation);
}

static void print_plain(FILE *to, const struct options *options, const struct measurement results[PLACEMENTS])
{
    const struct measurement *out = &results[OUT_OF_PLACE], *in = &results[IN_PLACE];

    print_placement(to, options, out);
    print_placement(to, options, in);
    /* Rounding up lets 0 mean none at all. */
    fprintf(to, "  %-9s %-9s %10.0f %10.0f", out->algorithm, out->transports,
            ceil(fmax(out->most_sent, in->most_sent)), ceil(fmax(out->most_copied, in->most_copied)));
    for (int placement = 0; options->laps && placement < PLACEMENTS; placement++)
        print_laps(to, &results[placement]);
}

static void print_comparison(FILE *to, const struct bench *bench, const struct row *row)
{
    const struct measurement *first = &row->results[0][OUT_OF_PLACE];
    uint64_t wrong = 0;

    for (int i = 0; i < bench->entrant_count; i++) {
        const struct entrant *entrant = &bench->entrants[i];
        const struct measurement *results = row->results[i];
        if (was_replaced(entrant, results))
            fprintf(to, " %*s", column_width(entrant), "-");
        else
            print_time(to, column_width(entrant), results[OUT_OF_PLACE].microseconds);
        fputc(entrant == row->best.entrant ? '*' : ' ', to);
        wrong += results[OUT_OF_PLACE].wrong + results[IN_PLACE].wrong;
    }
    print_wrong(to, first->checked, wrong);
    if (!bench->entrants[0].forced)
        fprintf(to, "  %s", first->algorithm);
}

static void table_row(FILE *to, const struct bench *bench, const struct trial *trial, const struct row *row,
                      bool first)
{
    (void)first;
    if (row_is_crossover(row))
        fprintf(to, "# crossover: %s overtakes %s between %zu and %zu bytes\n", row->best.entrant->name,
                row->earlier.entrant->name, row->earlier.bytes, row->best.bytes);
    fprintf(to, "%11zu %11zu %8s %5s %4d", trial_bytes(trial), trial->count, trial_type_name(trial),
            trial_op_name(trial), trial->root);
    if (bench->options->algorithms)
        print_comparison(to, bench, row);
    else
        print_plain(to, bench->options, row->results[0]);
    if (bench->options->timestamps) {
        fputs("  ", to);
        put_timestamp(to);
    }
    fputc('\n', to);
    fflush(to);
}

static void table_end(FILE *to, const struct bench *bench, const struct totals *totals, const char *error)
{
    const char *verdict = totals->wrong > 0 ? "FAILED" : "OK";

    if (error)
        return;
    fprintf(to, "# Out of bounds values : %" PRIu64 " %s\n", totals->wrong,
            totals->checked ? verdict : "(not checked)");
    fprintf(to, "# Avg bus bandwidth    : %g\n", totals->mean_busbw);
    if (bench->options->memory_usage)
        print_memory_usage(to, "Memory usage", &totals->memory);
    fputs("#\n", to);
}

const struct format own_table = {table_begin, table_row, table_end};

void put_timestamp(FILE *to)
{
    char text[sizeof "2000-01-01 00:00:00"] = "";
    time_t now = time(NULL);
    struct tm fields;

    if (localtime_r(&now, &fields))
        strftime(text, sizeof text, TIMESTAMP_FORMAT, &fields);
    fputs(text, to);
}

bool table_flush(void)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           complain("cannot write the table: %s", strerror(errno));
}
