/* Writes the report as one JSON object, a result at a time. */
#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

FILE *json_open(const char *path)
{
    FILE *file = fopen(path, "we");

    if (!file)
        complain("-J: cannot write '%s': %s", path, strerror(errno));
    return file;
}

FILE *json_open_new(const char *path)
{
    char name[PATH_MAX + 1]; /* one that is cut to fit is still too long to open */
    FILE *file;

    snprintf(name, sizeof name, "%s", path);
    for (unsigned taken = 0; !(file = fopen(name, "wxe")) && errno == EEXIST; taken++)
        snprintf(name, sizeof name, "%s.%u", path, taken);
    if (file)
        printf("# Writing JSON output to %s\n", name);
    else
        complain("-J: cannot write '%s': %s", name, strerror(errno));
    return file;
}

bool json_close(FILE *file, const char *path)
{
    bool lost = ferror(file);
    return (fclose(file) == 0 && !lost) || complain("-J: cannot write '%s': %s", path, strerror(errno));
}

void put_text_member(FILE *to, const char *name, const char *text)
{
    fprintf(to, "\"%s\": ", name);
    json_string(to, text, strlen(text));
    fputs(", ", to);
}

void put_laps_member(FILE *to, const char *name, const struct bench *bench, const struct laps *laps)
{
    int count = bench->options->iterations;

    fprintf(to,
            ",\n    \"%s\": {\"skipped_iterations\": %d, \"min_us\": %f, \"max_us\": %f, \"avg_us\": %f, ",
            name, bench->options->skipped_laps, laps->least, laps->most, laps->mean);
    fprintf(
        to,
        "\"p50_us\": %f, \"p95_us\": %f, \"p99_us\": %f, \"stdev_us\": %f, \"cv_pct\": %f, \"times_us\": [",
        laps->p50, laps->p95, laps->p99, laps->deviation, laps->variation);
    for (int lap = 0; lap < count; lap++)
        fprintf(to, "%s%f", lap > 0 ? ", " : "", lap_microseconds(bench, laps, ALL_RANKS, lap));
    fputs("], \"per_process_max_times_us\": [", to);
    for (int rank = 0; rank < bench->ranks; rank++) {
        fputs(rank > 0 ? ", [" : "[", to);
        for (int lap = 0; lap < count; lap++)
            fprintf(to, "%s%f", lap > 0 ? ", " : "", lap_microseconds(bench, laps, rank, lap));
        fputc(']', to);
    }
    fputs("]}", to);
}

static void put_wrong_member(FILE *to, bool checked, uint64_t wrong)
{
    if (checked)
        fprintf(to, "\"wrong\": %" PRIu64, wrong);
    else
        fputs("\"wrong\": null", to);
}

static void put_gpu_members(FILE *to, const struct identity *identity)
{
    fprintf(to, ", \"gpu\": %" PRIu64 ", \"gpu_name\": ", identity->gpu);
    if (identity->gpu_name[0])
        json_string(to, identity->gpu_name, strnlen(identity->gpu_name, GPU_NAME_BYTES));
    else
        fputs("null", to);
}

static void json_begin(FILE *to, const struct bench *bench)
{
    const struct options *options = bench->options;

    fputc('{', to);
    put_text_member(to, "version", xylem_version());
    put_text_member(to, "collective", options->collective->name);
    put_text_member(to, "memory", memory_names[options->memory][0]);
    put_text_member(to, "average", average_names[options->average][0]);
    fprintf(to, "\"blocking\": %d, \"unalign\": %d, ", (int)options->blocking, options->unalign);
    fprintf(to, "\"iters\": %d, \"warmup_iters\": %d, \"agg_iters\": %d, \"check\": %d,\n \"ranks\": [",
            options->iterations, options->warmups, options->aggregated, options->checks);
    for (int rank = 0; rank < bench->ranks; rank++) {
        const struct identity *identity = &bench->identities[rank];
        fprintf(to, "%s{\"pid\": %" PRIu64 ", \"host\": ", rank > 0 ? ", " : "", identity->pid);
        json_string(to, identity->host, strnlen(identity->host, HOST_BYTES));
        if (options->memory == MEMORY_CUDA)
            put_gpu_members(to, identity);
        fputc('}', to);
    }
    fputs("],\n \"results\": [", to);
}

static void put_measurement(FILE *to, const char *name, const struct measurement *result,
                            const struct bench *bench)
{
    fprintf(to, "\n   \"%s\": %s", name, result->taken ? "{" : "null");
    if (!result->taken)
        return;
    put_text_member(to, "algorithm", result->algorithm);
    put_text_member(to, "transport", result->transports);
    fprintf(to, "\"time_us\": %.9g, \"algbw\": %.9g, \"busbw\": %.9g, ", result->microseconds, result->algbw,
            result->busbw);
    if (bench->options->cpu_time)
        fprintf(to, "\"cpu_time_us\": %.9g, ", result->cpu_microseconds);
    put_wrong_member(to, result->checked, result->wrong);
    if (bench->options->laps)
        put_laps_member(to, "per_iter", bench, &result->laps);
    fputs(", \"ranks\": [", to);
    for (int rank = 0; rank < bench->ranks; rank++) {
        const struct sample *sample = &result->samples[rank];
        fprintf(to, "%s\n    {\"time_us\": %.9g, \"sent\": %.15g, \"copied\": %.15g, ", rank > 0 ? "," : "",
                (double)sample->nanoseconds / 1000 / result->calls,
                (double)sample->bytes_sent / result->calls, (double)sample->bytes_copied / result->calls);
        put_wrong_member(to, result->checked, sample->wrong);
        fputc('}', to);
    }
    fputs("]}", to);
}

static void put_placements(FILE *to, const struct measurement results[PLACEMENTS], const struct bench *bench)
{
    put_measurement(to, "out_of_place", &results[OUT_OF_PLACE], bench);
    fputc(',', to);
    put_measurement(to, "in_place", &results[IN_PLACE], bench);
}

static void put_comparison(FILE *to, const struct bench *bench, const struct row *row)
{
    if (row->best.entrant)
        put_text_member(to, "best", row->best.entrant->name);
    else
        fputs("\"best\": null, ", to);
    if (row_is_crossover(row))
        fprintf(to, "\"overtakes\": {\"algorithm\": \"%s\", \"size\": %zu}, ", row->earlier.entrant->name,
                row->earlier.bytes);
    else
        fputs("\"overtakes\": null, ", to);
    fputs("\"algorithms\": {", to);
    for (int i = 0; i < bench->entrant_count; i++) {
        fprintf(to, "%s\n  \"%s\": {", i > 0 ? "," : "", bench->entrants[i].name);
        put_placements(to, row->results[i], bench);
        fputc('}', to);
    }
    fputc('}', to);
}

static void json_row(FILE *to, const struct bench *bench, const struct trial *trial, const struct row *row,
                     bool first)
{
    fprintf(to, "%s\n  {\"size\": %zu, \"count\": %zu, ", first ? "" : ",", trial_bytes(trial), trial->count);
    put_text_member(to, "type", trial_type_name(trial));
    put_text_member(to, "redop", trial_op_name(trial));
    fprintf(to, "\"root\": %d, ", trial->root);
    if (bench->options->algorithms)
        put_comparison(to, bench, row);
    else
        put_placements(to, row->results[0], bench);
    fputc('}', to);
    fflush(to);
}

static void json_end(FILE *to, const struct bench *bench, const struct totals *totals, const char *error)
{
    fputs("],\n ", to);
    if (error)
        put_text_member(to, "error", error);
    else if (bench->options->memory_usage)
        fprintf(to,
                "\"memory_usage\": {\"start\": %" PRIu64 ", \"buffers\": %" PRIu64 ", \"calls\": %" PRIu64
                "}, ",
                totals->memory.start, totals->memory.buffers, totals->memory.calls);
    put_wrong_member(to, totals->checked, totals->wrong);
    fprintf(to, ", \"avg_busbw\": %.9g}\n", totals->mean_busbw);
}

const struct format own_json = {json_begin, json_row, json_end};
