/* Aborting, and whose a buffer is once its call has failed. */
#include "expect.h"

#include <pthread.h>
#include <string.h>

enum {
    ABORTER = 0,
    SHARE = 1 << 18, /* words; enough for writes to be in flight at most moments */
    TAKEN_BACK = 0x5a
};

static void *abort_at_cue_2(void *context)
{
    struct rank *self = context;
    await_count(&self->job->cue, 2);
    self->job->fault_time = seconds_now();
    xylem_comm_abort(self->comm);
    return NULL;
}

static void gather_until_failure(struct rank *self, uint32_t *words)
{
    for (int call = 0; self->call.status == XYLEM_OK; call++) {
        RECORD(&self->call,
               xylem_allgather(self->comm, words + self->id * SHARE, words, SHARE, XYLEM_UINT32, NULL));
        if (call == 0)
            self->stage = 2;
    }
}

/* Each rank takes its buffer back at the failure, and keeps the communicator while the others run on. */
static void gather_until_aborted(struct rank *self)
{
    struct job *job = self->job;
    size_t count = (size_t)job->plan.ranks * SHARE, bytes = count * sizeof(uint32_t);
    void *memory;
    must(xylem_mem_alloc(bytes, &memory));
    work_fill(memory, count, 0, self->id);
    pthread_t thread;
    bool aborts = self->id == ABORTER;
    if (aborts && pthread_create(&thread, NULL, abort_at_cue_2, self) != 0)
        give_up("cannot start a thread");

    gather_until_failure(self, memory);
    memset(memory, TAKEN_BACK, bytes);
    RECORD(&self->next_call, xylem_barrier(self->comm, NULL));
    if (aborts)
        pthread_join(thread, NULL);
    self->stage = 3;
    await_count(&job->cue, 3);
    rank_destroy(self);
    for (size_t i = 0; i < bytes; i++)
        if (((const uint8_t *)memory)[i] != TAKEN_BACK)
            give_up("byte %zu was written after its call had failed", i);
    must(xylem_mem_free(memory));
}

static void expect_aborted(struct job *job, int left_out)
{
    for_ranks_but(rank, job, left_out)
    {
        cr_assert(job_await_stage(job, rank->id, 3), "%s", job->trouble);
        expect_status(rank, &rank->call, XYLEM_ERR_ABORTED);
        expect_within(rank, &rank->call, job->fault_time, slack_seconds);
        expect_blame(rank->call.text, &job->ranks[ABORTER]);
        expect_status(rank, &rank->next_call, XYLEM_ERR_ABORTED);
        expect_within(rank, &rank->next_call, rank->next_call.started, slack_seconds);
    }
}

static struct job *start_gathering(void)
{
    struct job *job = start((struct plan){3, gather_until_aborted, .timeout = "0", .algorithm = "ring"});
    await_stage(job, 2);
    return job;
}

Test(abort, from_a_second_thread_ends_the_call_on_every_rank_and_no_write_follows)
{
    struct job *job = start_gathering();
    job->cue = 2;
    expect_aborted(job, NOBODY);
    job->cue = 3;
    await_ends(job, NOBODY);
}

Test(abort, and_destroy_are_bounded_while_a_rank_is_stopped)
{
    struct job *job = start_gathering();
    stop(job, 2);
    job->cue = 2;
    expect_aborted(job, 2);
    job->cue = 3;
    await_ends(job, 2);
    for_ranks_but(rank, job, 2) expect_bounded_destroy(rank);
}

/* The pause lets the aborter offer the stopped rank, which is next before it in the ring, all that it can. */
Test(abort, a_stopped_rank_that_wakes_cannot_write_to_a_buffer_that_was_handed_back)
{
    struct job *job = start_gathering();
    stop(job, 2);
    sleep_for(0.2);
    job->cue = 2;
    expect_aborted(job, 2);
    job_resume(job, 2);
    await_stage(job, 3);
    job->cue = 3;
    await_ends(job, NOBODY);
}

static void abort_with_requests_pending(struct rank *self)
{
    if (self->id != ABORTER) {
        await_count(&self->job->ranks[ABORTER].stage, 2);
        RECORD(&self->call, work_run(self, (struct work){ALLREDUCE, .count = LARGE}));
        RECORD(&self->next_call, xylem_barrier(self->comm, NULL));
        return;
    }
    struct work work = {ALLREDUCE, .count = LARGE};
    xylem_request *receive;
    uint32_t word;
    must(work_start(self, &work));
    must(xylem_recv(self->comm, &word, 1, XYLEM_UINT32, 1, 0, &receive));
    xylem_comm_abort(self->comm);
    xylem_comm_abort(self->comm);
    rank_destroy(self);
    RECORD(&self->call, work_wait(self, &work));
    RECORD(&self->next_call, xylem_wait(receive));
    self->stage = 2;
}

Test(abort, pending_requests_stay_waitable_and_ranks_that_call_later_learn_the_cause)
{
    struct job *job = run((struct plan){4, abort_with_requests_pending, .timeout = "0"});
    for_ranks_but(rank, job, NOBODY)
    {
        expect_status(rank, &rank->call, XYLEM_ERR_ABORTED);
        expect_status(rank, &rank->next_call, XYLEM_ERR_ABORTED);
        expect_blame(rank->call.text, &job->ranks[ABORTER]);
    }
}

static void shrink_until_aborted(struct rank *self)
{
    pthread_t thread;
    xylem_comm *survivors;
    if (self->id != ABORTER) {
        self->stage = 2;
        await_count(&self->job->cue, 3);
        return;
    }
    if (pthread_create(&thread, NULL, abort_at_cue_2, self) != 0)
        give_up("cannot start a thread");
    self->stage = 2;
    RECORD(&self->call, xylem_comm_shrink(self->comm, &survivors));
    pthread_join(thread, NULL);
    self->job->cue = 3;
}

Test(abort, ends_a_shrink_that_would_wait_for_ever)
{
    struct job *job = start((struct plan){2, shrink_until_aborted, .timeout = "0"});
    await_stage(job, 2);
    sleep_for(slack_seconds);
    job->cue = 2;
    await_ends(job, NOBODY);
    expect_status(&job->ranks[ABORTER], &job->ranks[ABORTER].call, XYLEM_ERR_ABORTED);
    job_free(job);
}
