/* What the fault tests assert of a job. */
#include "expect.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct job *start(struct plan plan)
{
    struct job *job = job_fork(plan);
    cr_assert(job_start(job), "%s", job->trouble);
    return job;
}

void await_stage(struct job *job, int stage)
{
    for (int rank = 0; rank < job->plan.ranks; rank++)
        cr_assert(job_await_stage(job, rank, stage), "%s", job->trouble);
}

void await_ends(struct job *job, int left_out)
{
    for (int rank = 0; rank < job->plan.ranks; rank++)
        cr_assert(rank == left_out || job_await_end(job, rank), "%s", job->trouble);
}

void stop(struct job *job, int rank)
{
    cr_assert(job_stop(job, rank), "%s", job->trouble);
}

struct job *run(struct plan plan)
{
    struct job *job = start(plan);
    await_ends(job, NOBODY);
    return job;
}

void expect_status(const struct rank *rank, const struct outcome *outcome, xylem_status status)
{
    cr_assert(outcome->ended > 0, "rank %d never made the call", rank->id);
    cr_assert(outcome->status == status, "rank %d got %s, not %s: %s", rank->id,
              xylem_status_name(outcome->status), xylem_status_name(status), outcome->text);
}

void expect_within(const struct rank *rank, const struct outcome *outcome, double since, double seconds)
{
    cr_assert(outcome->ended > 0, "rank %d never made the call", rank->id);
    cr_expect(outcome->ended - since < seconds, "rank %d took %.2f s, and the limit is %.2f s: %s", rank->id,
              outcome->ended - since, seconds, outcome->text);
}

void expect_words(const char *text, const char *words)
{
    cr_expect(strstr(text, words), "\"%s\" is missing from: %s", words, text);
}

void expect_blame(const char *text, const struct rank *culprit)
{
    char host[HOST_NAME_MAX + 1] = "", name[2 * sizeof host];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "rank %d (%s, pid %d)", culprit->id, host, (int)culprit->pid);
    expect_words(text, name);
}

void expect_bounded_destroy(const struct rank *rank)
{
    expect_within(rank, &rank->destroy, rank->destroy.started, destroy_seconds + slack_seconds);
}
