/* The chaos run: shares seeded rounds among directors that work side by side, and reports in TAP. */
#include "chaos.h"
#include "network.h"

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
    JOBS = 6,
    TIMEOUT_SECONDS = 1,
    /* TCP and the redialling of control take seconds to get over a cut, so such jobs mostly sleep. */
    JOBS_ON_HOSTS = 24,
    TIMEOUT_SECONDS_ON_HOSTS = 3
};

static const char usage[] =
    "usage: chaos-run [--rounds N] [--seed S] [--jobs J] [--timeout SECONDS] [--hosts]\n"
    "Kills, stops and delays the ranks of J jobs at a time (default 6), N times in all\n"
    "(default 100). The transport comes from XYLEM_TRANSPORT. With --hosts, the ranks\n"
    "are spread over network namespaces, and their network is harmed too.\n";

struct options {
    int rounds, jobs;
    uint64_t seed;
    struct setting setting;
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
    static const struct option known[] = {
        {"rounds", required_argument, NULL, 'r'}, {"seed", required_argument, NULL, 's'},
        {"jobs", required_argument, NULL, 'j'},   {"timeout", required_argument, NULL, 't'},
        {"hosts", no_argument, NULL, 'h'},        {0}};
    struct options options = {.rounds = 100, .seed = 1};
    int option;
    while ((option = getopt_long(argc, argv, "", known, NULL)) != -1 && option != '?') {
        if (option == 'r')
            options.rounds = (int)read_number("rounds", 1, INT32_MAX / 2);
        else if (option == 'j')
            options.jobs = (int)read_number("jobs", 1, MOST_JOBS);
        else if (option == 't')
            options.setting.timeout_seconds = (int)read_number("timeout", 1, MOST_TIMEOUT_SECONDS);
        else if (option == 'h')
            options.setting.has_hosts = true;
        else
            options.seed = read_number("seed", 0, UINT64_MAX);
    }
    if (option == '?' || optind < argc) {
        fputs(usage, stderr);
        exit(EXIT_USAGE);
    }
    bool has_hosts = options.setting.has_hosts;
    if (!options.jobs)
        options.jobs = has_hosts ? JOBS_ON_HOSTS : JOBS;
    if (!options.setting.timeout_seconds)
        options.setting.timeout_seconds = has_hosts ? TIMEOUT_SECONDS_ON_HOSTS : TIMEOUT_SECONDS;
    if (has_hosts && options.setting.timeout_seconds < TIMEOUT_SECONDS_ON_HOSTS)
        errx(EXIT_USAGE, "--hosts needs a --timeout of %d or more, to outlast a redial",
             TIMEOUT_SECONDS_ON_HOSTS);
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
        if (direct_rounds(seed, left < ROUNDS_IN_A_JOB ? left : ROUNDS_IN_A_JOB, options.setting, tally))
            continue;
        tally->failed_batches++;
        printf("# to repeat that job: --seed %" PRIu64 " --rounds %d%s\n", seed, ROUNDS_IN_A_JOB,
               options.setting.has_hosts ? " --hosts" : "");
    }
}

static bool report(struct options options, const struct tally *tally, double seconds)
{
    for (enum harm harm = 0; harm < (options.setting.has_hosts ? HARMS : FIRST_NETWORK_HARM); harm++)
        printf("# %5d x %s\n", tally->harms[harm], harm_name(harm));
    if (options.setting.has_hosts)
        printf(
            "# of the cuts, %d healed within the timeout, %d after it, and %d only once ranks were left out; "
            "the resets hit %d connections, and %d dead cables dropped packets\n",
            tally->cuts_healed_early, tally->cuts_healed_late, tally->lasting_cuts, tally->connections_reset,
            tally->cables_in_use);
    printf("# in %.0f s: %d shrinks and growths, %ld groups joined, %ld checked calls, %d errors that named "
           "the culprit, "
           "%d jobs failed\n",
           seconds, tally->shrinks, tally->groups, tally->calls, tally->culprits_named,
           tally->failed_batches);
    bool passed = !tally->failed_batches;
    printf("%s 1 - %d rounds of chaos from seed %" PRIu64 "\n1..1\n", passed ? "ok" : "not ok",
           options.rounds, options.seed);
    return passed;
}

static int skip(const char *reason)
{
    const char *ci = getenv("CI");
    if (ci && *ci)
        errx(EXIT_FAILURE, "CI needs hosts in network namespaces, but %s", reason);
    printf("1..0 # SKIP there can be no hosts here: %s\n", reason);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct options options = read_options(argc, argv);
    const char *obstacle = options.setting.has_hosts ? network_prepare() : NULL;
    if (obstacle)
        return skip(obstacle);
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
