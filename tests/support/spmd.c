/* Runs Criterion tests on every rank of a job, and reports them as TAP from rank 0. */
#include "spmd.h"

#include <criterion/options.h>
#include <criterion/stats.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_LARGEST_BYTES = 4 << 20
};

/* These belong to the runner; each test has a process of its own. */
static long runner_rank;
static int tests_reported, tests_failed;

void spmd_assert_status(xylem_status status, xylem_status wanted, const char *call, const char *file,
                        int line)
{
    cr_assert_eq(status, wanted, "%s:%d: %s gave %s, not %s; last error: %s", file, line, call,
                 xylem_status_name(status), xylem_status_name(wanted), xylem_last_error());
}

xylem_comm *join_with(const char *algorithm, const char *setting, const char *value)
{
    xylem_config *config = NULL;
    if (algorithm || setting)
        assert_ok(xylem_config_create(&config));
    if (algorithm)
        assert_ok(xylem_config_set(config, "algorithm", algorithm));
    if (setting)
        assert_ok(xylem_config_set(config, setting, value));
    xylem_comm *comm = NULL;
    assert_ok(xylem_comm_create(config, &comm));
    if (config)
        xylem_config_destroy(config);
    return comm;
}

xylem_comm *join(const char *algorithm)
{
    return join_with(algorithm, NULL, NULL);
}

xylem_comm *twin_of(xylem_comm *comm)
{
    xylem_comm *twin = NULL;
    assert_ok(xylem_comm_split(comm, 0, 0, &twin));
    return twin;
}

void meet(xylem_comm *comm)
{
    int32_t present = 1;
    assert_ok(xylem_allreduce(comm, &present, &present, 1, XYLEM_INT32, XYLEM_SUM, NULL));
    cr_assert_eq(present, xylem_comm_size(comm), "%d of %d ranks met", present, xylem_comm_size(comm));
}

void leave(xylem_comm *comm)
{
    meet(comm);
    assert_ok(xylem_comm_destroy(comm));
}

xylem_stats stats_of(xylem_comm *comm)
{
    xylem_stats stats = {.size = sizeof stats};
    assert_ok(xylem_comm_stats(comm, &stats));
    return stats;
}

size_t number_from(const char *variable, size_t otherwise)
{
    const char *text = getenv(variable);
    size_t number = text ? strtoull(text, NULL, 10) : otherwise;
    cr_assert_gt(number, 0, "%s is not a positive number", variable);
    return number;
}

size_t largest_bytes(void)
{
    return number_from("SPMD_LARGEST_BYTES", DEFAULT_LARGEST_BYTES);
}

__attribute__((weak)) int spmd_inner_tests(void)
{
    return 0;
}

static void explain_failure(const struct criterion_test_stats *stats)
{
    fprintf(stderr, "rank %ld failed %s/%s", runner_rank, stats->test->category, stats->test->name);
    if (stats->signal)
        fprintf(stderr, " with signal %d", stats->signal);
    fputc('\n', stderr);
    for (const struct criterion_assert_stats *check = stats->asserts; check; check = check->next)
        if (!check->passed)
            fprintf(stderr, "rank %ld: %s:%u: %s\n", runner_rank, check->file, check->line, check->message);
}

/* Criterion's own TAP comes only at the end, which a job that the launcher stops never reaches. */
static void report(const struct criterion_test_stats *stats, bool failed)
{
    if (failed)
        explain_failure(stats);
    tests_failed += failed;
    tests_reported++;
    if (runner_rank != 0)
        return;
    printf("%s %d - %s/%s", failed ? "not ok" : "ok", tests_reported, stats->test->category,
           stats->test->name);
    if (!failed && stats->test_status == CR_STATUS_SKIPPED)
        printf(" # SKIP %s", stats->message ? stats->message : "");
    putchar('\n');
    fflush(stdout);
}

static void report_end(struct criterion_test_stats *stats)
{
    report(stats, stats->test_status == CR_STATUS_FAILED);
}

static void report_death(struct criterion_test_stats *stats)
{
    report(stats, true);
}

static struct criterion_logger tap_logger = {
    .log_post_test = report_end,
    .log_test_crash = report_death,
    .log_test_timeout = report_death,
    .log_abnormal_exit = report_death,
    .log_other_crash = report_death,
};

/* TAP is always on, so Criterion must not add its own. */
static int without_tap_option(int argc, char **argv)
{
    int kept = 0;
    for (int i = 0; i < argc; i++)
        if (strcmp(argv[i], "--tap") != 0)
            argv[kept++] = argv[i];
    argv[kept] = NULL;
    return kept;
}

int main(int argc, char **argv)
{
    const char *rank = getenv("XYLEM_RANK");
    if (!rank) {
        fprintf(stderr, "this suite needs a launcher: xylem-run -n 3 -- %s\n", argv[0]);
        return EXIT_FAILURE;
    }
    runner_rank = strtol(rank, NULL, 10);

    struct criterion_test_set *tests = criterion_initialize();
    bool passed = true;
    if (criterion_handle_args(without_tap_option(argc, argv), argv, true)) {
        /* Ranks stay in step only if they run one test at a time and none goes on after a failure. */
        criterion_options.jobs = 1;
        criterion_options.fail_fast = true;
        criterion_options.logger = &tap_logger;
        int inner = tests_reported = spmd_inner_tests();
        passed = criterion_run_all_tests(tests) && tests_reported > inner && tests_failed == 0;
        if (runner_rank == 0)
            printf("1..%d\n", tests_reported);
    }
    criterion_finalize(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
