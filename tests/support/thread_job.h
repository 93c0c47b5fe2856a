/* Runs a job whose ranks are threads of this process, on loopback. */
#ifndef XYLEM_TESTS_THREAD_JOB_H
#define XYLEM_TESTS_THREAD_JOB_H

#include <xylem.h>

/* Criterion's assertions work only on a test's own thread. */
#define require(condition) require_at(condition, #condition, __FILE__, __LINE__)
#define require_ok(call) require_at((call) == XYLEM_OK, #call, __FILE__, __LINE__)

_Noreturn void fail_at(const char *text, const char *file, int line);

static inline void require_at(bool holds, const char *text, const char *file, int line)
{
    if (!holds)
        fail_at(text, file, line);
}

struct rank {
    int number;
    xylem_comm *comm;
};

/* `configure` adds to each rank's settings. */
void run_thread_job(int ranks, void (*configure)(xylem_config *config, int rank),
                    void (*body)(const struct rank *rank));

/* A barrier that makes no call of xylem's. */
void meet_all_ranks(void);

#endif
