/* Forks a job's ranks on this machine, so that a test can kill, stop and watch them.
 *
 * The transport comes from XYLEM_TRANSPORT. The ranks meet on loopback, or at this machine's IPv4 address in
 * FAULTS_ADDRESS, which verbs needs. */
#ifndef XYLEM_TESTS_JOB_H
#define XYLEM_TESTS_JOB_H

#include <xylem.h>

#include <stdatomic.h>
#include <sys/types.h>

enum {
    MOST_RANKS = 8,
    TEXT_BYTES = 2048,
    NOBODY = -1
};

/* Whatever takes this long has hung. */
static const double hang_seconds = 60;

struct outcome {
    xylem_status status;
    double started, ended;
    char text[TEXT_BYTES];
};

/* Written by the rank itself, but for the last group, which is the test's. */
struct rank {
    struct job *job;
    int id;
    xylem_comm *comm;
    unsigned members; /* a bit for the id of each rank of `comm` */
    struct outcome call, next_call, destroy;
    double cpu_seconds;
    atomic_int stage; /* 1 once it has a communicator; after that, what the test makes it mean */

    pid_t pid;
    bool is_newcomer;
    int log; /* its standard error */
    bool ended, killed;
};

struct plan {
    int ranks;
    void (*act)(struct rank *self); /* between create and destroy */
    void *detail;                   /* for `act`; each rank has a copy, unless it is shared memory */
    int victim;
    const char *timeout, *algorithm; /* null for 30 s and auto; the timeout is in seconds */
    const char *root;                /* null for a free port of this machine */
    void (*before_create)(struct rank *self), (*after_destroy)(struct rank *self);
};

/* In memory that the test and all ranks share. */
struct job {
    struct plan plan;
    struct rank ranks[MOST_RANKS];
    atomic_int cue; /* 1 once all ranks may act; after that, what the test makes it mean */
    _Atomic double fault_time;
    int port_holder;
    char root[64];
    char trouble[2 * TEXT_BYTES]; /* why one of the calls below returned false */
};

double seconds_now(void);
void sleep_for(double seconds);
void *shared_zeros(size_t bytes);

/* The test's side. Waits fail on a hang, and on a rank that crashed or gave up. */
struct job *job_fork(struct plan plan);
int job_add_newcomer(struct job *job); /* which takes the next id, and joins in place of creating */
bool job_start(struct job *job);
bool job_await_stage(struct job *job, int rank, int stage);
bool job_await_end(struct job *job, int rank);
bool job_reap(struct job *job); /* never waits */
void job_kill(struct job *job, int rank);
bool job_stop(struct job *job, int rank);
void job_resume(struct job *job, int rank);
bool job_stop_all(struct job *job);
const char *job_log(const struct job *job, int rank); /* lasts until the next call */
__attribute__((format(printf, 2, 3))) bool job_fail(struct job *job, const char *format, ...);
void job_free(struct job *job); /* kills the ranks that are left */

/* A rank's side. */
__attribute__((format(printf, 1, 2))) _Noreturn void give_up(const char *format, ...);
void must(xylem_status status);
void await_count(const atomic_int *counter, int least);
void meet_at_stage(struct rank *self, int stage); /* returns once every rank has reached it */
void outcome_end(struct outcome *outcome, xylem_status status);
void rank_destroy(struct rank *self); /* for one that cannot wait until its `act` returns */

#define RECORD(outcome, call) ((outcome)->started = seconds_now(), outcome_end(outcome, call))

#endif
