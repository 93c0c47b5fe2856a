/* xylem-info: what this host offers a job, what xylem would choose, and what is wrong. */
#include "../common/abbreviation.h"
#include "info.h"
#include "job/job.h"

#include "util/system.h"

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_USAGE = 2,
    EXIT_CANNOT_ASK = 3
};

static const char usage[] =
    "Usage: xylem-info [--settings[=markdown] | --job PID] [--json]\n"
    "Lists this host's addresses, RDMA devices, libfabric providers, limits and settings. It opens the\n"
    "devices as a job would, says what the job would choose, and gives a remedy for each problem.\n"
    "\n"
    "      --settings           only the settings, each with its value and origin; the token is hidden\n"
    "      --settings=markdown  their names, defaults and meanings, as a Markdown table\n"
    "      --job PID            who holds up the running job of that process, and which ranks wait where\n"
    "      --json               the same facts as one JSON object, with nothing folded\n"
    "  -h, --help; -V, --version\n"
    "\n"
    "Examples:\n"
    "  xylem-info\n"
    "  XYLEM_ROOT=node0:29400 XYLEM_DEVICES=mlx5_1 xylem-info    # what such a job would use\n"
    "  srun --ntasks-per-node 1 --label xylem-info               # every host, with a job's limits\n"
    "  xylem-info --job 3141                                     # a stuck job, through any of its ranks\n"
    "\n"
    "Exit status: 0 if it found no problem, 1 if it found one, 2 for bad usage, 3 if a job cannot be "
    "asked.\n";

enum task {
    TASK_REPORT,
    TASK_SETTINGS,
    TASK_MARKDOWN,
    TASK_JOB,
    TASK_HELP,
    TASK_VERSION
};

struct order {
    enum task task;
    int pid;
    bool json;
};

static _Noreturn void refuse(const char *what, const char *word)
{
    fprintf(stderr, "xylem-info: %s '%s'; see --help\n", what, word);
    exit(EXIT_USAGE);
}

static int read_pid(const char *word)
{
    long long pid;
    if (!parse_integer(word, &pid) || pid < 1 || pid > INT_MAX)
        refuse("--job takes a process id, not", word);
    return (int)pid;
}

static struct order read_order(int argc, char **argv)
{
    static const struct option options[] = {
        {"settings", optional_argument, NULL, 's'}, {"job", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},           {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},        {0}};
    struct order order = {.task = TASK_REPORT};
    const char *format = NULL;
    for (int code, found = -1; (code = getopt_long(argc, argv, ":hV", options, &found)) != -1; found = -1) {
        const char *start = abbreviation(argv, options, found);
        if (start)
            errx(EXIT_USAGE, ABBREVIATION_REFUSAL, start, options[found].name);
        if (code == 'h' || code == 'V')
            return (struct order){.task = code == 'h' ? TASK_HELP : TASK_VERSION};
        if (code == 's') {
            order.task = TASK_SETTINGS;
            format = optarg;
        } else if (code == 'p') {
            order.pid = read_pid(optarg);
        } else if (code == 'j') {
            order.json = true;
        } else if (code == ':') {
            refuse("a process id must follow", argv[optind - 1]);
        } else {
            bool is_short = optopt && strncmp(argv[optind - 1], "--", 2) != 0;
            refuse("unknown option", is_short ? phrase("-%c", optopt).text : argv[optind - 1]);
        }
    }
    if (order.task == TASK_SETTINGS && !format && optind < argc)
        format = argv[optind++];
    if (optind < argc)
        refuse("unexpected", argv[optind]);
    if (format && !names_match(format, "markdown"))
        refuse("--settings takes markdown or nothing, not", format);
    if (order.pid && order.task == TASK_SETTINGS)
        refuse("--job does not go with", "--settings");
    if (order.json && format)
        refuse("--json does not go with", "--settings=markdown");
    if (order.pid || format)
        order.task = format ? TASK_MARKDOWN : TASK_JOB;
    return order;
}

static void print_report(struct findings *findings)
{
    title("xylem %s on %s", xylem_version(), host_name().text);
    read_settings(findings);
    examine_host(findings);
    examine_adapters(findings);
    examine_transports(findings);
    print_algorithms(findings);
    list_providers();
    examine_limits(findings);
    print_given_settings(findings);
    put_settings(findings);
    print_problems();
    route_release(&findings->network);
}

static int print_jobs(int pid)
{
    enum job_outcome outcome = examine_jobs(pid);
    complain_of_problems();
    if (outcome == JOB_CANNOT_BE_ASKED)
        return EXIT_CANNOT_ASK;
    return outcome == JOBS_ARE_WELL ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns the exit status. */
static int carry_out(struct order order)
{
    static struct findings findings;
    switch (order.task) {
    case TASK_REPORT:
        print_report(&findings);
        break;
    case TASK_SETTINGS:
        read_settings(&findings);
        print_all_settings(&findings);
        put_settings(&findings);
        if (problem_count() > 0)
            print_problems();
        break;
    case TASK_MARKDOWN:
        print_settings_markdown();
        break;
    case TASK_JOB:
        return print_jobs(order.pid);
    case TASK_HELP:
        fputs(usage, stdout);
        break;
    case TASK_VERSION:
        printf("xylem-info %s\n", xylem_version());
    }
    return problem_count() > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    adopt_log();
    struct order order = read_order(argc, argv);
    /* If a driver hangs, the last line shows where. */
    if (order.task == TASK_REPORT)
        setvbuf(stdout, NULL, _IOLBF, 0);
    if (order.json)
        start_json(stdout);
    put_text("version", xylem_version());
    put_text("host", host_name().text);
    int status = carry_out(order);
    put_notes_and_problems();
    finish_json();
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    perror("xylem-info: cannot write the output");
    return EXIT_FAILURE;
}
