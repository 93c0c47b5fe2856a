/* Takes the steps of `xylem-perf check` in turn, and shares the time among them. */
#include "check.h"
#include "variables.h"

#include <stdlib.h>
#include <strings.h>

/* Of the time budget. The rest is for start-up, registration and the report. */
static const double operations_share = 0.45, links_share = 0.35;

/* The library's default of ten minutes would keep a broken job from its verdict. */
static const char default_timeout[] = "60s";

static bool start(struct check *check, xylem_config *config)
{
    /* The verdict needs the warnings. */
    if (strcasecmp(variable("XYLEM_LOG").text, "error") == 0 &&
        !succeeded(&check->bench, xylem_config_set(config, "log", "warn")))
        return false;
    bool opened = bench_open(&check->bench, config);
    check->rank = check->bench.ranks > 0 ? check->bench.rank : rank_from_launcher();
    return opened && find_hosts(&check->bench, &check->survey);
}

static bool leads_host(const struct check *check)
{
    for (int host = 0; host < check->survey.host_count; host++) {
        if (check->survey.hosts[host].rank == check->rank)
            return true;
    }
    return false;
}

/* If a driver hangs, the last line shows where. */
static void announce(const struct check *check, const char *step)
{
    if (check->rank != 0)
        return;
    printf("%5.1f s  %s\n", seconds_since(check->start), step);
    fflush(stdout);
}

static int take_steps(struct check *check, xylem_config *config)
{
    double seconds = check->options.seconds;

    if (!start(check, config))
        return end_alone(check, "start-up");
    announce(check, "checking the collectives");
    bool completed = check_operations(check, operations_share * seconds);
    judge_results(check);
    if (!completed)
        return end_alone(check, "a collective");
    announce(check, "timing registration");
    if (leads_host(check))
        examine_host(check);
    announce(check, "timing the links");
    if (!check_links(check, links_share * seconds))
        return end_alone(check, "the timing of links");
    return end_together(check);
}

static bool allocate_lists(struct check *check)
{
    check->hosts = calloc(1, sizeof *check->hosts);
    check->devices = calloc(MOST_DEVICES, sizeof *check->devices);
    check->findings = calloc(MOST_FINDINGS, sizeof *check->findings);
    return (check->hosts && check->devices && check->findings) || complain("out of memory");
}

int check_run(const struct options *options)
{
    struct check check = {.options = *options, .start = now_nanoseconds()};
    xylem_config *config = NULL;
    int status = EXIT_USAGE;

    check.bench.options = &check.options;
    if (!options->timeout && !variable("XYLEM_TIMEOUT").text[0])
        check.options.timeout = default_timeout;
    if (options->json_path)
        stat(options->json_path, &check.earlier_report);
    xylem_log_to(note_log_line, NULL);
    if (bench_configure(&check.options, &config))
        status = allocate_lists(&check) ? take_steps(&check, config) : EXIT_FAILURE;
    if (!bench_close(&check.bench))
        status = EXIT_FAILURE;
    xylem_config_destroy(config);
    free(check.survey.hosts);
    free(check.hosts);
    free(check.devices);
    free(check.results);
    free(check.findings);
    return status;
}
