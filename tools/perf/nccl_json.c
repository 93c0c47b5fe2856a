/* Writes the JSON of nccl-tests, in which truth values and the root are texts. */
#include "nccl_programs.h"
#include "report.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    LAYOUT_VERSION = 3
};

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* nccl-tests lists the whole environment. Reports get passed round, so this keeps to what steers the run, and
 * leaves out the job's secret. */
static bool is_listed(const char *variable)
{
    return starts_with(variable, "NCCL_TESTS_") ||
           (starts_with(variable, "XYLEM_") && !starts_with(variable, "XYLEM_TOKEN"));
}

static void put_texts_member(FILE *to, const char *name, char **texts, bool (*chosen)(const char *))
{
    const char *comma = "";

    fprintf(to, "\"%s\": [", name);
    for (; *texts; texts++) {
        if (chosen && !chosen(*texts))
            continue;
        fputs(comma, to);
        json_string(to, *texts, strlen(*texts));
        comma = ", ";
    }
    fputs("],\n ", to);
}

static void put_devices(FILE *to, const struct bench *bench)
{
    for (int rank = 0; rank < bench->ranks; rank++) {
        const struct identity *identity = &bench->identities[rank];
        fprintf(to, "%s\n  {\"rank\": %d, \"group\": %" PRIu64 ", \"pid\": %" PRIu64 ", \"hostname\": ",
                rank > 0 ? "," : "", rank, identity->group, identity->pid);
        json_string(to, identity->host, (size_t)short_host_length(identity));
        fprintf(to,
                ", \"device\": %d, \"device_hex\": \"" DEVICE_BUS "\", \"device_info\": \"" DEVICE_NAME "\"}",
                (int)identity->place_on_host, xylem_version());
    }
}

static void put_config(FILE *to, const struct bench *bench)
{
    const struct options *options = bench->options;

    fprintf(to,
            "\"config\": {\"nthreads\": 1, \"ngpus\": 1, \"minimum_bytes\": %zu, \"maximum_bytes\": %zu, ",
            options->min_bytes, options->max_bytes);
    if (options->step_factor > 1)
        fprintf(to, "\"step_factor\": %d, ", options->step_factor);
    else
        fprintf(to, "\"step_bytes\": %zu, ", options->step_bytes);
    fprintf(to, "\"warmup_iters\": %d, \"iterations\": %d, \"aggregated_iterations\": %d, ", options->warmups,
            options->iterations, options->aggregated);
    fprintf(to, "\"validation\": %d, \"graph\": 0, ", options->checks);
    put_text_member(to, "blocking_collectives", truth(options->blocking != BLOCKING_NONE));
    put_text_member(to, "per_iter_timing", truth(options->laps));
    fprintf(to, "\"per_iter_skip\": %d, ", options->laps ? options->skipped_laps : 0);
    put_text_member(to, "parallel_init", truth(options->parallel_init));
    fputs("\"devices\": [", to);
    put_devices(to, bench);
    fputs("]},\n ", to);
}

static void begin(FILE *to, const struct bench *bench)
{
    fprintf(to, "{\"version\": %d, \"start_time\": \"", LAYOUT_VERSION);
    put_timestamp(to);
    fputs("\",\n ", to);
    put_texts_member(to, "args", bench->options->words, NULL);
    put_texts_member(to, "env", environ, is_listed);
    fputs("\"nccl_version\": 0, ", to);
    put_config(to, bench);
    fputs("\"results\": [", to);
}

static void put_placement(FILE *to, const struct bench *bench, const struct measurement *result,
                          enum placement placement)
{
    const struct options *options = bench->options;
    bool in_place = placement == IN_PLACE;

    fprintf(to, ",\n   \"%s\": {\"%s\": %f, \"alg_bw\": %f, \"bus_bw\": %f, ",
            in_place ? "in_place" : "out_of_place", options->cpu_time ? "cpu_time" : "time",
            shown_microseconds(options, result), result->algbw, result->busbw);
    if (shows_wrong(options->program, result, placement))
        fprintf(to, "\"nwrong\": %f}", (double)result->wrong);
    else
        fputs("\"nwrong\": null}", to);
    if (options->laps)
        put_laps_member(to, in_place ? "in_place_per_iter" : "out_of_place_per_iter", bench, &result->laps);
}

static void put_row(FILE *to, const struct bench *bench, const struct trial *trial, const struct row *row,
                    bool first)
{
    fprintf(to, "%s\n  {\"size\": %zu, \"count\": %zu, ", first ? "" : ",", trial_bytes(trial), trial->count);
    put_text_member(to, "type", trial_type_name(trial));
    put_text_member(to, "redop", program_op_name(bench->options->program, trial));
    fprintf(to, "\"root\": \"%6d\"", trial->root);
    put_placement(to, bench, &row->results[0][OUT_OF_PLACE], OUT_OF_PLACE);
    put_placement(to, bench, &row->results[0][IN_PLACE], IN_PLACE);
    fprintf(to, ",\n   \"actual_iterations\": %d, \"experiment_name\": \"\"}", bench->options->iterations);
    fflush(to);
}

static void put_verdicts(FILE *to, const struct options *options, const struct totals *totals)
{
    fprintf(to, "\"out_of_bounds\": {\"count\": %" PRIu64 ", \"okay\": \"%s\"},\n ", totals->failed_checks,
            truth(totals->failed_checks == 0));
    fprintf(to, "\"average_bus_bandwidth\": {\"bandwidth\": %f, \"okay\": \"%s\"},\n ", totals->mean_busbw,
            options->expected_busbw == NO_EXPECTED_BUSBW ? "unchecked"
                                                         : truth(!is_too_slow(options, totals->mean_busbw)));
}

static void end(FILE *to, const struct bench *bench, const struct totals *totals, const char *error)
{
    fputs("],\n ", to);
    if (!error)
        put_verdicts(to, bench->options, totals);
    fputs("\"errors\": [", to);
    json_string(to, error ? error : "", error ? strlen(error) : 0);
    fputs("], \"end_time\": \"", to);
    put_timestamp(to);
    fputs("\"}\n", to);
}

const struct format nccl_json = {begin, put_row, end};
