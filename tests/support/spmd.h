/* Criterion tests that every rank of a job runs at once. spmd.c holds main: start it under a launcher.
 *
 * A test begins with `join` and ends with `leave`. Rank 0 prints TAP. A rank whose test fails says why on
 * standard error and exits, which fails the job. */
#ifndef XYLEM_TESTS_SPMD_H
#define XYLEM_TESTS_SPMD_H

#include <criterion/criterion.h>
#include <xylem.h>

#define assert_ok(call) assert_status(call, XYLEM_OK)
#define assert_status(call, wanted) spmd_assert_status(call, wanted, #call, __FILE__, __LINE__)

/* A communicator of all ranks, from the environment. A null algorithm leaves that setting alone. */
xylem_comm *join(const char *algorithm);
xylem_comm *join_with(const char *algorithm, const char *setting, const char *value);

/* Meets the other ranks first, so a test passes on rank 0 only if all of them came this far. */
void leave(xylem_comm *comm);

/* The same ranks in the same order. It is far cheaper than another `join`. */
xylem_comm *twin_of(xylem_comm *comm);

/* Returns once all ranks have called it, without relying on xylem_barrier. */
void meet(xylem_comm *comm);

xylem_stats stats_of(xylem_comm *comm);

/* The size at which sweeps stop: SPMD_LARGEST_BYTES, which slow set-ups lower, or 4 MiB. */
size_t largest_bytes(void);
size_t number_from(const char *variable, size_t otherwise);

/* How many TAP lines the program's tests print for themselves: none, unless it links cases.c. */
int spmd_inner_tests(void);

void spmd_assert_status(xylem_status status, xylem_status wanted, const char *call, const char *file,
                        int line);

#endif
