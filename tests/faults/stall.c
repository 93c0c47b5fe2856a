/* Ranks that are stopped or late: the warning, the deadline, and what the wait costs. */
#include "expect.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#define TIMEOUT "3s"
static const double timeout_seconds = 3;

static void expect_timeout(struct job *job, const char *account)
{
    const struct rank *victim = &job->ranks[job->plan.victim];
    await_ends(job, victim->id);
    for_ranks_but(rank, job, victim->id)
    {
        expect_status(rank, &rank->call, XYLEM_ERR_TIMEOUT);
        expect_within(rank, &rank->call, job->fault_time, timeout_seconds + slack_seconds);
        cr_expect(rank->call.ended - job->fault_time > timeout_seconds - slack_seconds,
                  "rank %d failed early", rank->id);
        expect_blame(rank->call.text, victim);
        expect_words(rank->call.text, account);
        expect_bounded_destroy(rank);
    }
}

static void victim_is_late_for_call_100(struct rank *self)
{
    for (uint64_t call = 1; call < 100; call++)
        must(work_run(self, (struct work){ALLREDUCE, SMALL, .seed = call}));
    if (self->id == self->job->plan.victim) {
        self->job->fault_time = seconds_now();
        await_count(&self->job->cue, 2);
    }
    RECORD(&self->call, work_run(self, (struct work){ALLREDUCE, SMALL, .seed = 100}));
}

Test(stall, all_name_the_late_rank_and_not_their_neighbour)
{
    struct job *job = start(
        (struct plan){8, victim_is_late_for_call_100, .victim = 5, .timeout = TIMEOUT, .algorithm = "ring"});
    expect_timeout(job, "is alive but has not made call #100");
    expect_words(job->ranks[0].call.text, "its last was #99");
    job->cue = 2;
    await_ends(job, NOBODY);
    expect_status(&job->ranks[5], &job->ranks[5].call, XYLEM_ERR_TIMEOUT);
}

/* An emulated guest can take longer than the short timeout to open its links. */
static void open_links_and_work(struct rank *self)
{
    must(work_run(self, (struct work){ALLREDUCE, SMALL, .seed = 0}));
    must(work_run(self, (struct work){ALLREDUCE, LARGE, .seed = 1}));
    must(xylem_comm_set_timeout(self->comm, timeout_seconds));
    work_until_failure(self);
}

Test(stall, all_name_the_stopped_rank_and_it_fails_when_it_wakes)
{
    struct job *job = start((struct plan){4, open_links_and_work, .victim = 2, .algorithm = "ring"});
    await_stage(job, 2);
    stop(job, 2);
    expect_timeout(job, "is not answering");
    job_resume(job, 2);
    await_ends(job, NOBODY);
    cr_expect(job->ranks[2].call.status != XYLEM_OK);
}

Test(stall, all_name_a_stopped_rank_0)
{
    struct job *job = start((struct plan){5, open_links_and_work, .victim = 0});
    await_stage(job, 2);
    stop(job, 0);
    expect_timeout(job, "is not answering");
}

static void victim_never_sends(struct rank *self)
{
    uint32_t word;
    self->job->fault_time = seconds_now();
    if (self->id == self->job->plan.victim)
        await_count(&self->job->cue, 2);
    else
        RECORD(&self->call, xylem_recv(self->comm, &word, 1, XYLEM_UINT32, self->id + 1, 7, NULL));
}

Test(stall, a_chain_of_receives_names_the_rank_that_never_sent)
{
    expect_timeout(start((struct plan){3, victim_never_sends, .victim = 2, .timeout = TIMEOUT}),
                   "is alive but has not made the send or receive");
}

static void call_once_all_are_cued(struct rank *self)
{
    must(work_run(self, (struct work){ALLREDUCE, .count = SMALL}));
    self->stage = 2;
    await_count(&self->job->cue, self->id == self->job->plan.victim ? 3 : 2);
    RECORD(&self->call, work_run(self, (struct work){ALLREDUCE, SMALL, .seed = 1}));
}

/* The victim goes on only after every warning, so a success shows that they came before the deadline. */
static void expect_warnings(bool stopped, const char *account)
{
    struct job *job =
        start((struct plan){4, call_once_all_are_cued, .victim = 1, .timeout = "5s", .algorithm = "ring"});
    await_stage(job, 2);
    if (stopped)
        stop(job, 1);
    job->cue = 2;
    for_ranks_but(rank, job, 1)
    {
        while (!strstr(job_log(job, rank->id), "allreduce #2") && job_reap(job) && !rank->ended)
            sleep_for(0.02);
        expect_words(job_log(job, rank->id), "warning");
        expect_words(job_log(job, rank->id), account);
        expect_blame(job_log(job, rank->id), &job->ranks[1]);
    }
    job_resume(job, 1);
    job->cue = 3;
    await_ends(job, NOBODY);
    for_ranks_but(rank, job, NOBODY) expect_status(rank, &rank->call, XYLEM_OK);
}

Test(stall, a_warning_names_the_late_rank_in_time_for_the_call_to_succeed)
{
    expect_warnings(false, "is alive but has not made call #2");
}

Test(stall, a_warning_names_the_stopped_rank_in_time_for_the_call_to_succeed)
{
    expect_warnings(true, "is not answering");
}

static double cpu_seconds_used(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static const double lateness_seconds = 5;

/* Rank 0 blocks, and rank 1 leaves its request to the progress thread. */
static void wait_for_rank_2(struct rank *self)
{
    struct work work = {ALLREDUCE, .count = LARGE};
    must(work_run(self, work));
    double before = cpu_seconds_used();
    if (self->id == 2)
        sleep_for(lateness_seconds);
    must(work_start(self, &work));
    if (self->id == 1)
        sleep_for(lateness_seconds);
    must(work_wait(self, &work));
    self->cpu_seconds = cpu_seconds_used() - before;
}

Test(stall, waiters_use_under_a_twentieth_of_a_core)
{
    struct job *job = run((struct plan){3, wait_for_rank_2, .timeout = "0"});
    for_ranks_but(rank, job, NOBODY) cr_expect(rank->cpu_seconds < lateness_seconds / 20,
                                               "rank %d used %.3f s", rank->id, rank->cpu_seconds);
}

enum {
    CROWDED_CALLS = 100
};

static void make_many_small_calls(struct rank *self)
{
    must(work_run(self, (struct work){ALLREDUCE, .count = SMALL}));
    double before = cpu_seconds_used();
    for (uint64_t call = 0; call < CROWDED_CALLS; call++)
        must(work_run(self, (struct work){ALLREDUCE, SMALL, .seed = call}));
    self->cpu_seconds = cpu_seconds_used() - before;
}

/* A rank that spun until the kernel took the core away would use several milliseconds in each call. */
Test(stall, ranks_that_share_a_core_do_not_spin_their_time_slices_away)
{
    const double slice_seconds = 1e-3;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert(sched_setaffinity(0, sizeof one, &one) == 0);
    struct job *job = run((struct plan){8, .act = make_many_small_calls});
    for_ranks_but(rank, job, NOBODY) cr_expect(rank->cpu_seconds < CROWDED_CALLS * slice_seconds,
                                               "rank %d used %.3f s", rank->id, rank->cpu_seconds);
}

/* Rank 0 waits for rank 1, which leaves a group that it shares with rank 2, and then waits for that rank. */
static void wait_behind_a_destroy(struct rank *self)
{
    static const int pair[] = {1, 2};
    xylem_comm *group = NULL;
    if (self->id > 0) {
        must(xylem_comm_subgroup(self->comm, pair, 2, "pair", &group));
        must(xylem_barrier(group, NULL));
    }
    self->stage = 2;
    await_count(&self->job->cue, self->id == 2 ? 3 : 2);
    if (group)
        must(xylem_comm_destroy(group));
    uint32_t word;
    if (self->id < 2)
        RECORD(&self->call, xylem_recv(self->comm, &word, 1, XYLEM_UINT32, self->id + 1, 0, NULL));
}

Test(stall, a_rank_whose_destroy_waits_for_a_stopped_one_is_not_blamed)
{
    struct job *job = start((struct plan){3, wait_behind_a_destroy, .timeout = "1.5s"});
    await_stage(job, 2);
    stop(job, 2);
    job->cue = 2;
    await_ends(job, 2);
    expect_blame(job->ranks[0].call.text, &job->ranks[2]);
    job_free(job);
}
