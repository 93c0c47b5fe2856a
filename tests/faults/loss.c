/* Ranks that die, and ranks that leave. */
#include "expect.h"

#include <unistd.h>

static void expect_loss(struct job *job)
{
    const struct rank *victim = &job->ranks[job->plan.victim];
    await_ends(job, NOBODY);
    for_ranks_but(rank, job, victim->id)
    {
        expect_status(rank, &rank->call, XYLEM_ERR_PEER_LOST);
        expect_within(rank, &rank->call, job->fault_time, loss_seconds);
        expect_blame(rank->call.text, victim);
        if (rank->destroy.started > 0)
            expect_bounded_destroy(rank);
    }
}

static struct job *kill_at_stage_2(struct plan plan)
{
    struct job *job = start(plan);
    await_stage(job, 2);
    job_kill(job, plan.victim);
    expect_loss(job);
    return job;
}

Test(loss, every_survivor_names_a_killed_rank_0)
{
    kill_at_stage_2((struct plan){4, work_until_failure, .victim = 0, .algorithm = "ring"});
}

Test(loss, every_survivor_names_each_other_killed_rank)
{
    static const char *const algorithms[] = {"ring", "tree", "auto"};
    for (int victim = 1; victim < 4; victim++)
        job_free(kill_at_stage_2(
            (struct plan){4, work_until_failure, .victim = victim, .algorithm = algorithms[victim - 1]}));
}

static void exit_without_destroy(struct rank *self)
{
    work_until_failure(self);
    _exit(0);
}

Test(loss, every_rank_reports_the_first_cause_and_not_the_exits_that_followed)
{
    kill_at_stage_2((struct plan){8, exit_without_destroy, .victim = 5, .timeout = "0", .algorithm = "ring"});
}

static void call_without_the_victim(struct rank *self)
{
    self->stage = 2;
    if (self->id == self->job->plan.victim)
        await_count(&self->job->cue, 2);
    RECORD(&self->call, work_run(self, (struct work){ALLREDUCE, .count = LARGE}));
    RECORD(&self->next_call, xylem_barrier(self->comm, NULL));
}

Test(loss, a_rank_killed_before_any_link_to_it_opened_is_named_and_later_calls_fail_fast)
{
    struct job *job = kill_at_stage_2((struct plan){4, call_without_the_victim, .victim = 2});
    for_ranks_but(rank, job, 2)
    {
        expect_status(rank, &rank->next_call, XYLEM_ERR_PEER_LOST);
        expect_within(rank, &rank->next_call, rank->next_call.started, slack_seconds);
        expect_blame(rank->next_call.text, &job->ranks[2]);
    }
}

static void victim_exits(struct rank *self)
{
    must(xylem_barrier(self->comm, NULL));
    self->stage = 2;
    if (self->id == self->job->plan.victim) {
        await_count(&self->job->cue, 2);
        self->job->fault_time = seconds_now();
        _exit(0);
    }
    RECORD(&self->call, xylem_barrier(self->comm, NULL));
}

Test(loss, an_exit_without_destroy_is_a_loss)
{
    struct job *job = start((struct plan){3, victim_exits, .victim = 1});
    await_stage(job, 2);
    job->cue = 2;
    expect_loss(job);
    expect_words(job->ranks[0].call.text, "without destroying");
}

/* The child reports through the stage of the rank that it was forked from. */
static void victim_has_a_child(struct rank *self)
{
    must(work_run(self, (struct work){ALLTOALL, .count = LARGE}));
    if (self->id == self->job->plan.victim && fork() == 0) {
        await_count(&self->job->cue, 2);
        self->stage = 3;
        _exit(0);
    }
    work_until_failure(self);
}

Test(loss, a_living_child_does_not_hide_its_parents_death)
{
    struct job *job = kill_at_stage_2((struct plan){3, victim_has_a_child, .victim = 1});
    job->cue = 2;
    for (double deadline = seconds_now() + hang_seconds; job->ranks[1].stage < 3; sleep_for(0.01))
        cr_assert(seconds_now() < deadline, "the child did not outlive its parent");
}

enum {
    LEAVER = 1,
    FEW_MESSAGES = 4,
    MANY_MESSAGES = 200 /* more than a link has slots */
};

static void send_and_leave(struct rank *self, int messages)
{
    uint32_t words[SMALL];
    for (int message = 0; message < messages; message++) {
        work_fill(words, SMALL, message, self->id);
        must(xylem_send(self->comm, words, SMALL, XYLEM_UINT32, 0, message % 3, NULL));
    }
    rank_destroy(self);
}

static xylem_status receive_all(struct rank *self, int messages)
{
    uint32_t words[SMALL];
    for (int message = 0; message < messages; message++) {
        xylem_status status = xylem_recv(self->comm, words, SMALL, XYLEM_UINT32, LEAVER, message % 3, NULL);
        if (status != XYLEM_OK)
            return status;
        for (size_t i = 0; i < SMALL; i++)
            if (words[i] != work_word(message, LEAVER, i))
                give_up("message %d is wrong at index %zu", message, i);
    }
    return XYLEM_OK;
}

/* The leaver sends at cue 2, and rank 0 receives at cue 3. Then ranks 0 and 2 talk on without it. */
static void one_leaves(struct rank *self)
{
    int messages = *(const int *)self->job->plan.detail;
    must(work_run(self, (struct work){ALLTOALL, .count = SMALL}));
    self->stage = 2;
    await_count(&self->job->cue, self->id == LEAVER ? 2 : 3);
    uint32_t word = 0;
    if (self->id == LEAVER) {
        send_and_leave(self, messages);
    } else if (self->id == 0) {
        RECORD(&self->call, receive_all(self, messages));
        RECORD(&self->next_call, xylem_send(self->comm, &word, 1, XYLEM_UINT32, 2, 0, NULL));
    } else {
        RECORD(&self->next_call, xylem_recv(self->comm, &word, 1, XYLEM_UINT32, 0, 0, NULL));
    }
}

static void expect_clean_leave(struct job *job)
{
    job->cue = 3;
    await_ends(job, NOBODY);
    expect_status(&job->ranks[0], &job->ranks[0].call, XYLEM_OK);
    expect_status(&job->ranks[LEAVER], &job->ranks[LEAVER].destroy, XYLEM_OK);
    expect_bounded_destroy(&job->ranks[LEAVER]);
    for_ranks_but(rank, job, LEAVER) expect_status(rank, &rank->next_call, XYLEM_OK);
}

Test(leave, is_no_failure_and_what_was_sent_arrives)
{
    struct job *job = start((struct plan){3, one_leaves, .detail = &(int){FEW_MESSAGES}});
    job->cue = 2;
    cr_assert(job_await_end(job, LEAVER), "%s", job->trouble);
    sleep_for(loss_seconds);
    expect_clean_leave(job);
}

static void leave_while_the_receiver_is_stopped(int messages)
{
    struct job *job = start((struct plan){3, one_leaves, .detail = &messages});
    await_stage(job, 2);
    stop(job, 0);
    job->cue = 2;
    sleep_for(3);
    job_resume(job, 0);
    expect_clean_leave(job);
}

Test(leave, what_was_sent_reaches_a_receiver_that_was_stopped_meanwhile)
{
    leave_while_the_receiver_is_stopped(FEW_MESSAGES);
}

Test(leave, more_messages_than_slots_reach_a_receiver_that_was_stopped_meanwhile)
{
    leave_while_the_receiver_is_stopped(MANY_MESSAGES);
}

static void leaves_with_a_receive_unanswered(struct rank *self)
{
    uint32_t words[2] = {0};
    xylem_request *answered, *unanswered;
    must(xylem_barrier(self->comm, NULL));
    if (self->id == LEAVER) {
        meet_at_stage(self, 2);
        await_count(&self->job->cue, 2);
        must(xylem_send(self->comm, words, 1, XYLEM_UINT32, 0, 0, NULL));
        return;
    }
    must(xylem_recv(self->comm, &words[0], 1, XYLEM_UINT32, LEAVER, 0, &answered));
    must(xylem_recv(self->comm, &words[1], 1, XYLEM_UINT32, LEAVER, 1, &unanswered));
    meet_at_stage(self, 2);
    RECORD(&self->call, xylem_wait(answered));
    RECORD(&self->next_call, xylem_wait(unanswered));
}

/* The receiver is stopped, so that it finds the message and the goodbye together. */
Test(leave, fails_a_receive_that_was_left_posted_but_not_one_that_was_answered)
{
    struct job *job = start((struct plan){2, leaves_with_a_receive_unanswered, .victim = LEAVER});
    await_stage(job, 2);
    stop(job, 0);
    job->cue = 2;
    sleep_for(0.3);
    job_resume(job, 0);
    await_ends(job, NOBODY);
    expect_status(&job->ranks[0], &job->ranks[0].call, XYLEM_OK);
    expect_status(&job->ranks[0], &job->ranks[0].next_call, XYLEM_ERR_PEER_LOST);
}

static void victim_leaves_early(struct rank *self)
{
    must(xylem_barrier(self->comm, NULL));
    meet_at_stage(self, 2);
    if (self->id == self->job->plan.victim)
        self->job->fault_time = seconds_now();
    else
        RECORD(&self->call, work_run(self, (struct work){ALLREDUCE, .count = SMALL}));
}

Test(leave, a_call_that_needs_the_rank_that_left_names_it)
{
    struct job *job = start((struct plan){4, victim_leaves_early, .victim = 3, .timeout = "0"});
    expect_loss(job);
    expect_words(job->ranks[0].call.text, "has left");
}

/* Its request never ended well, so the buffer is the leaver's again as soon as destroy returns. */
static void leave_with_a_request_pending(struct rank *self)
{
    struct work work = {ALLREDUCE, LARGE, .seed = 1, .allocated = true};
    must(work_run(self, (struct work){ALLREDUCE, LARGE, .allocated = true}));
    if (self->id != LEAVER) {
        await_count(&self->job->ranks[LEAVER].stage, 2);
        RECORD(&self->call, work_run(self, work));
        return;
    }
    must(work_start(self, &work));
    sleep_for(0.1);
    rank_destroy(self);
    RECORD(&self->call, xylem_wait(work.request));
    work_fill(work.in, LARGE, 2, self->id);
    self->stage = 2;
    await_count(&self->job->cue, 2);
}

Test(leave, nobody_sums_a_buffer_that_was_overwritten_after_destroy)
{
    struct job *job = start((struct plan){3, leave_with_a_request_pending, .algorithm = "tree"});
    await_ends(job, LEAVER);
    job->cue = 2;
    await_ends(job, NOBODY);
    expect_status(&job->ranks[LEAVER], &job->ranks[LEAVER].call, XYLEM_ERR_ABORTED);
    /* A rank that succeeded has checked its sum. */
    for_ranks_but(rank, job, LEAVER) if (rank->call.status != XYLEM_OK)
        expect_blame(rank->call.text, &job->ranks[LEAVER]);
}
