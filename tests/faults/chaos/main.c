/* The chaos run: shares seeded rounds among directors that work side by side, and reports in TAP. */
#include "chaos.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    MOST_JOBS = 64,
    MOST_TIMEOUT_SECONDS = 15, /* so that a round ends well before it counts as a hang */
    /* A machine that starves a rank for the whole timeout gets it dropped, rightly. That must stay rare. */
    ROUNDS_FOR_A_BYSTANDER = 50
};

static const char usage[] =
    "usage: chaos-run [--rounds N] [--seed S] [--jobs J] [--timeout SECONDS]\n"
    "Kills, stops and delays the ranks of J jobs at a time (default 6), N times in all\n"
    "(default 100). The transport comes from XYLEM_TRANSPORT.\n";

struct options {
    int rounds, jobs, timeout_seconds;
    uint64_t seed;
};

static uint64_t read_number(const char *name, uint64_t least, uint64_t most)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(optarg, &end, 10);
    if (errno || end == optarg || *end || *optarg == '-' || number < least || number > most)
        errx(EXIT_USAGE, "--%s is \"%s\"; it must be a number from %" PRIu64 " to %" PRIu64, name, optarg,
             least, most);
    return number;
}

static struct options read_options(int argc, char **argv)
{
    static const struct option known[] = {{"rounds", required_argument, NULL, 'r'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"jobs", required_argument, NULL, 'j'},
                                          {"timeout", required_argument, NULL, 't'},
                                          {0}};
    struct options options = {.rounds = 100, .jobs = 6, .timeout_seconds = 1, .seed = 1};
    int option;
    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1 && option != '?') {
        if (option == 'r')
            options.rounds = (int)read_number("rounds", 1, INT32_MAX / 2);
        else if (option == 'j')
            options.jobs = (int)read_number("jobs", 1, MOST_JOBS);
        else if (option == 't')
            options.timeout_seconds = (int)read_number("timeout", 1, MOST_TIMEOUT_SECONDS);
        else
            options.seed = read_number("seed", 0, UINT64_MAX);
    }
    if (option == '?' || optind < argc) {
        fputs(usage, stderr);
        exit(EXIT_USAGE);
    }
    return options;
}

/* Batch B of seed S is batch 0 of seed S + B, so one that fails can be run alone. */
static _Noreturn void direct_batches(struct options options, struct tally *tally, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    for (;;) {
        int batch = tally->batches_begun++, left = options.rounds - batch * ROUNDS_IN_A_JOB;
        if (left <= 0)
            _exit(EXIT_SUCCESS);
        uint64_t seed = options.seed + (uint64_t)batch;
        if (direct_rounds(seed, left < ROUNDS_IN_A_JOB ? left : ROUNDS_IN_A_JOB, options.timeout_seconds,
                          tally))
            continue;
        tally->failed_batches++;
        printf("# to repeat that job: --seed %" PRIu64 " --rounds %d\n", seed, ROUNDS_IN_A_JOB);
    }
}

static bool report(struct options options, const struct tally *tally, double seconds)
{
    printf(
        "# %d kills, %d double kills, %d stops, %d pauses and %d delays in %.0f s: %d shrinks, %ld checked "
        "calls, %d unharmed ranks dropped, %d jobs failed\n",
        tally->harms[HARM_KILL], tally->harms[HARM_KILL_TWO], tally->harms[HARM_STOP],
        tally->harms[HARM_PAUSE], tally->harms[HARM_DELAY], seconds, tally->shrinks, tally->calls,
        tally->bystanders_dropped, tally->failed_batches);
    bool passed =
        !tally->failed_batches && tally->bystanders_dropped <= options.rounds / ROUNDS_FOR_A_BYSTANDER;
    printf("%s 1 - %d rounds of chaos from seed %" PRIu64 "\n1..1\n", passed ? "ok" : "not ok",
           options.rounds, options.seed);
    return passed;
}

int main(int argc, char **argv)
{
    struct options options = read_options(argc, argv);
    struct tally *tally = shared_zeros(sizeof *tally);
    setvbuf(stdout, NULL, _IOLBF, 0);
    double start = seconds_now();
    pid_t self = getpid();
    for (int job = 0; job < options.jobs; job++) {
        pid_t director = fork();
        if (director < 0)
            err(EXIT_FAILURE, "fork");
        if (director == 0)
            direct_batches(options, tally, self);
    }
    for (int status; wait(&status) > 0;)
        tally->failed_batches += status != 0;
    return report(options, tally, seconds_now() - start) ? EXIT_SUCCESS : EXIT_FAILURE;
}
