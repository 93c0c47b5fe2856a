/* xylem-info: what this host offers a job, what xylem would choose, and what is wrong. */
#include "../common/abbreviation.h"
#include "info.h"

#include "util/system.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_USAGE = 2
};

static const char usage[] =
    "Usage: xylem-info [--settings[=markdown]]\n"
    "Lists this host's addresses, RDMA devices, libfabric providers, limits and settings. It opens the\n"
    "devices as a job would, says what the job would choose, and gives a remedy for each problem.\n"
    "\n"
    "      --settings           only the settings, each with its value and origin; the token is hidden\n"
    "      --settings=markdown  their names, defaults and meanings, as a Markdown table\n"
    "  -h, --help; -V, --version\n"
    "\n"
    "Examples:\n"
    "  xylem-info\n"
    "  XYLEM_ROOT=node0:29400 XYLEM_DEVICES=mlx5_1 xylem-info    # what such a job would use\n"
    "  srun --ntasks-per-node 1 --label xylem-info               # every host, with a job's limits\n"
    "\n"
    "Exit status: 0 if it found no problem, 1 if it found one, 2 for bad usage.\n";

enum task {
    TASK_REPORT,
    TASK_SETTINGS,
    TASK_MARKDOWN,
    TASK_HELP,
    TASK_VERSION
};

static _Noreturn void refuse(const char *what, const char *word)
{
    fprintf(stderr, "xylem-info: %s '%s'; see --help\n", what, word);
    exit(EXIT_USAGE);
}

static enum task read_task(int argc, char **argv)
{
    static const struct option options[] = {{"settings", optional_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    enum task task = TASK_REPORT;
    const char *format = NULL;
    for (int code, found = -1; (code = getopt_long(argc, argv, ":hV", options, &found)) != -1; found = -1) {
        const char *start = abbreviation(argv, options, found);
        if (start)
            errx(EXIT_USAGE, ABBREVIATION_REFUSAL, start, options[found].name);
        if (code == 'h' || code == 'V')
            return code == 'h' ? TASK_HELP : TASK_VERSION;
        if (code != 's')
            refuse("unknown option",
                   optopt && !strchr("hV", optopt) ? phrase("-%c", optopt).text : argv[optind - 1]);
        task = TASK_SETTINGS;
        format = optarg;
    }
    if (task == TASK_SETTINGS && !format && optind < argc)
        format = argv[optind++];
    if (optind < argc)
        refuse("unexpected", argv[optind]);
    if (format && !names_match(format, "markdown"))
        refuse("--settings takes markdown or nothing, not", format);
    return format ? TASK_MARKDOWN : task;
}

static void print_report(struct findings *findings)
{
    printf("xylem %s on %s\n", xylem_version(), host_name().text);
    read_settings(findings);
    examine_host(findings);
    examine_adapters(findings);
    examine_transports(findings);
    print_algorithms(findings);
    list_providers();
    examine_limits(findings);
    print_given_settings(findings);
    print_problems();
    route_release(&findings->network);
}

int main(int argc, char **argv)
{
    adopt_log();
    static struct findings findings;
    /* If a driver hangs, the last line shows where. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    switch (read_task(argc, argv)) {
    case TASK_REPORT:
        print_report(&findings);
        break;
    case TASK_SETTINGS:
        read_settings(&findings);
        print_all_settings(&findings);
        if (problem_count() > 0)
            print_problems();
        break;
    case TASK_MARKDOWN:
        print_settings_markdown();
        break;
    case TASK_HELP:
        fputs(usage, stdout);
        break;
    case TASK_VERSION:
        printf("xylem-info %s\n", xylem_version());
    }
    if (fflush(stdout) == 0 && !ferror(stdout))
        return problem_count() > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    perror("xylem-info: cannot write the output");
    return EXIT_FAILURE;
}
