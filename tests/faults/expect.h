/* What the fault tests assert of a job. */
#ifndef XYLEM_TESTS_EXPECT_H
#define XYLEM_TESTS_EXPECT_H

#include "work.h"

#include <criterion/criterion.h>

/* The limits that docs/failures.md promises. */
static const double loss_seconds = 1, mismatch_seconds = 2, destroy_seconds = 3;
/* For what the manual calls "at once" and "at the deadline", on a busy machine. */
static const double slack_seconds = 1;

#define for_ranks_but(rank, job, left_out)                                                                   \
    for (struct rank * (rank) = (job)->ranks; (rank) < (job)->ranks + (job)->plan.ranks; (rank)++)           \
        if ((rank)->id != (left_out))

struct job *start(struct plan plan);
void await_stage(struct job *job, int stage); /* of every rank */
void await_ends(struct job *job, int left_out);
void stop(struct job *job, int rank);
struct job *run(struct plan plan); /* from start to end */

void expect_status(const struct rank *rank, const struct outcome *outcome, xylem_status status);
void expect_within(const struct rank *rank, const struct outcome *outcome, double since, double seconds);
void expect_words(const char *text, const char *words);
void expect_blame(const char *text, const struct rank *culprit); /* by rank, host and pid */
void expect_bounded_destroy(const struct rank *rank);

#endif
