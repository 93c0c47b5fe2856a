/* The command line of xylem-run. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "../common/abbreviation.h"
#include "run.h"

enum {
    MAX_RANKS = 4096
};

static const char help[] =
    "Usage: xylem-run -n N [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "Runs N ranks of COMMAND on this machine, each with XYLEM_RANK, XYLEM_SIZE, XYLEM_ROOT\n"
    "and XYLEM_TOKEN set. Rank 0 reads standard input. No process outlives the job.\n"
    "\n"
    "  -n, -np, --ranks N  the number of ranks\n"
    "      --no-bind       do not give each rank cores of its own\n"
    "      --keep-going    when a rank fails, let the others run to their end\n"
    "  -h, --help; -V, --version\n"
    "\n"
    "Examples:\n"
    "  xylem-run -n 4 -- xylem-perf allreduce -b 8 -e 128M -f 2\n"
    "  XYLEM_TRANSPORT=libfabric xylem-run -n 2 -- ./train\n"
    "  taskset -c 0-7 xylem-run -n 8 --keep-going -- ./elastic-train\n"
    "\n"
    "Exit status: that of the first rank to fail (128 + the signal that killed it),\n"
    "2 for bad usage, 125 if the launcher failed.\n";

static _Noreturn void answer(const char *text)
{
    if (fputs(text, stdout) == EOF || fflush(stdout) != 0)
        err(EXIT_FAILURE, "cannot write the output");
    exit(EXIT_SUCCESS);
}

static int parse_ranks(const char *text)
{
    char *end = NULL;
    long ranks = strtol(text, &end, 10);
    if (*end != '\0' || ranks < 1 || ranks > MAX_RANKS)
        errx(EXIT_USAGE, "-n takes a whole number from 1 to %d, not '%s'", MAX_RANKS, text);
    return (int)ranks;
}

struct options options_parse(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"n", required_argument, NULL, 'n'},     {"np", required_argument, NULL, 'n'},
        {"ranks", required_argument, NULL, 'n'}, {"no-bind", no_argument, NULL, 'b'},
        {"keep-going", no_argument, NULL, 'k'},  {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},     {0},
    };
    struct options options = {.bind = true};
    /* One dash will do for a long option, because mpirun's users type -np. */
    for (int option, word = optind, found = -1;
         (option = getopt_long_only(argc, argv, "+:n:hV", long_options, &found)) != -1;
         word = optind, found = -1) {
        if (abbreviation(argv, long_options, found))
            errx(EXIT_USAGE, ABBREVIATION_REFUSAL, argv[word], long_options[found].name);
        switch (option) {
        case 'n':
            options.ranks = parse_ranks(optarg);
            break;
        case 'b':
            options.bind = false;
            break;
        case 'k':
            options.keep_going = true;
            break;
        case 'h':
            answer(help);
        case 'V':
            answer("xylem-run " XYLEM_VERSION "\n");
        case ':':
            errx(EXIT_USAGE, "%s needs a value; see --help", argv[word]);
        default:
            errx(EXIT_USAGE, "unknown option '%s'; see --help", argv[word]);
        }
    }
    if (optind == argc)
        errx(EXIT_USAGE, "no command given; try `xylem-run -n 2 -- xylem-perf allreduce`");
    if (options.ranks == 0)
        errx(EXIT_USAGE, "say how many ranks to start: `xylem-run -n 2 -- %s`", argv[optind]);
    options.command = argv + optind;
    return options;
}
