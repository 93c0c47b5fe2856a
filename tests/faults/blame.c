/* Blame that passes from group to group. */
#include "groups.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Rank r shares a group only with ranks r - 1 and r + 1, and waits for the second of them. */
static void wait_along_a_chain(struct rank *self)
{
    int id = self->id, size = self->job->plan.ranks;
    bool is_circle = self->job->plan.victim == NOBODY;
    xylem_comm *behind =
        id > 0 || is_circle ? subgroup(self->comm, "link", 2, (int[]){(id + size - 1) % size, id}) : NULL;
    xylem_comm *ahead =
        id + 1 < size || is_circle ? subgroup(self->comm, "link", 2, (int[]){id, (id + 1) % size}) : NULL;
    self->stage = 2;
    await_count(&self->job->cue, ahead ? 2 : 3);
    uint32_t word;
    if (ahead)
        RECORD(&self->call,
               id % 2 ? xylem_barrier(ahead, NULL) : xylem_recv(ahead, &word, 1, XYLEM_UINT32, 1, 0, NULL));
    self->stage = 3;
    await_count(&self->job->cue, 3);
    xylem_comm_destroy(behind);
    xylem_comm_destroy(ahead);
}

static struct job *stall_a_chain(int ranks, int victim, bool stopped)
{
    struct job *job = start((struct plan){ranks, wait_along_a_chain, .victim = victim, .timeout = TIMEOUT});
    await_stage(job, 2);
    if (stopped)
        stop(job, victim);
    job->cue = 2;
    for_ranks_but(rank, job, victim)
    {
        cr_assert(job_await_stage(job, rank->id, 3), "%s", job->trouble);
        expect_status(rank, &rank->call, XYLEM_ERR_TIMEOUT);
    }
    return job;
}

static void expect_far_end(struct job *job, const char *account)
{
    for_ranks_but(rank, job, job->plan.victim)
    {
        expect_blame(rank->call.text, &job->ranks[job->plan.victim]);
        expect_words(rank->call.text, account);
    }
    job_free(job);
}

Test(blame, every_rank_names_a_stopped_rank_at_the_end_of_a_chain_of_groups)
{
    expect_far_end(stall_a_chain(6, 5, true), ") [rank 1 of link] is not answering");
}

Test(blame, every_rank_names_a_late_rank_at_the_end_of_a_chain_of_groups)
{
    expect_far_end(stall_a_chain(5, 4, false), ") [rank 1 of link] is alive but has not made call #1");
}

/* Rank 0 waits for rank 1, which has just given up taking its leave of the stopped rank 2. */
static void be_late_after_leaving_a_stopped_rank(struct rank *self)
{
    xylem_comm *pair = self->id > 0 ? subgroup(self->comm, "pair", 2, (int[]){1, 2}) : NULL;
    if (pair)
        must(xylem_barrier(pair, NULL));
    self->stage = 2;
    await_count(&self->job->cue, 2);
    uint32_t word = 0;
    if (self->id == 0) {
        sleep_for(0.5);
        RECORD(&self->call, xylem_recv(self->comm, &word, 1, XYLEM_UINT32, 1, 0, NULL));
    } else {
        must(xylem_send(pair, &word, 1, XYLEM_UINT32, 1, 0, NULL));
        xylem_comm_destroy(pair);
    }
    self->stage = 3;
    await_count(&self->job->cue, 3);
}

Test(blame, a_rank_that_lost_time_in_leaving_a_stopped_rank_passes_the_blame_on)
{
    const char *transport = getenv("XYLEM_TRANSPORT");
    if (!transport || strcmp(transport, "shm") == 0)
        cr_skip_test("over shared memory, leaving waits for nobody");
    struct job *job =
        start((struct plan){3, be_late_after_leaving_a_stopped_rank, .victim = 2, .timeout = TIMEOUT});
    await_stage(job, 2);
    stop(job, 2);
    job->cue = 2;
    cr_assert(job_await_stage(job, 0, 3), "%s", job->trouble);
    expect_blame(job->ranks[0].call.text, &job->ranks[2]);
    job_free(job);
}

/* Rank 0 waits for rank 1, which gets rank 2's word only shortly before rank 0's deadline. */
static void pass_a_word_on_too_late(struct rank *self)
{
    uint32_t word = 0;
    xylem_comm *pair = self->id > 0 ? subgroup(self->comm, "pair", 2, (int[]){1, 2}) : NULL;
    must(xylem_barrier(self->comm, NULL));
    if (self->id == 0) {
        must(xylem_comm_set_timeout(self->comm, 3));
        RECORD(&self->call, xylem_recv(self->comm, &word, 1, XYLEM_UINT32, 1, 0, NULL));
    } else if (self->id == 1) {
        must(xylem_comm_set_timeout(pair, 10));
        must(xylem_recv(pair, &word, 1, XYLEM_UINT32, 1, 0, NULL));
    } else {
        sleep_for(2.5);
        must(xylem_send(pair, &word, 1, XYLEM_UINT32, 0, 0, NULL));
    }
    self->stage = 2;
    await_count(&self->job->cue, 2);
}

Test(blame, a_chain_that_moves_just_before_the_deadline_still_names_who_held_it_up)
{
    struct job *job = start((struct plan){3, pass_a_word_on_too_late, .timeout = TIMEOUT});
    await_stage(job, 2);
    expect_blame(job->ranks[0].call.text, &job->ranks[2]);
    job_free(job);
}

Test(blame, a_circle_of_waits_is_a_deadlock_with_all_its_members)
{
    struct job *job = stall_a_chain(6, NOBODY, false);
    for_ranks_but(rank, job, NOBODY)
    {
        const char *list = strstr(rank->call.text, "deadlock after 2 s: ranks");
        int ids[6];
        /* NOLINTNEXTLINE(cert-err34-c): the numbers are checked below */
        cr_assert(list && sscanf(strchr(list, ':'), ": ranks %d, %d, %d, %d, %d, %d wait", &ids[0], &ids[1],
                                 &ids[2], &ids[3], &ids[4], &ids[5]) == 6,
                  "%s", rank->call.text);
        for (int i = 1; i < 6; i++)
            cr_expect(ids[i] == (ids[0] + i) % 6, "%s", rank->call.text);
    }
    job_free(job);
}

static void exit_after_a_failure_in_another_group(struct rank *self)
{
    xylem_comm *row = split(self->comm, self->id / 2), *column = split(self->comm, self->id % 2);
    must(xylem_comm_destroy(self->comm));
    self->comm = NULL;
    self->stage = 2;
    xylem_status status = XYLEM_OK;
    while (status == XYLEM_OK && (status = xylem_barrier(row, NULL)) == XYLEM_OK)
        status = xylem_barrier(column, NULL);
    outcome_end(&self->call, status);
}

Test(blame, a_rank_that_shares_no_group_with_a_killed_one_still_hears_of_it)
{
    struct job *job = start((struct plan){4, .act = exit_after_a_failure_in_another_group});
    await_stage(job, 2);
    job_kill(job, 3);
    await_ends(job, NOBODY);
    for_ranks_but(rank, job, 3) expect_blame(rank->call.text, &job->ranks[3]);
}

static void go_on_after_a_failure(struct rank *self)
{
    xylem_comm *copy = split(self->comm, 0);
    xylem_comm_abort(copy);
    xylem_comm_destroy(copy);
    self->stage = 2;
    if (self->id == self->job->plan.victim)
        await_count(&self->job->cue, 2);
    RECORD(&self->call, xylem_barrier(self->comm, NULL));
}

Test(blame, a_failure_that_a_rank_has_got_over_is_not_given_as_the_cause)
{
    struct job *job = start((struct plan){2, go_on_after_a_failure, .victim = 1});
    await_stage(job, 2);
    sleep_for(news_seconds);
    job_kill(job, 1);
    await_ends(job, NOBODY);
    expect_blame(job->ranks[0].call.text, &job->ranks[1]);
    cr_expect(!strstr(job->ranks[0].call.text, "failed before"), "%s", job->ranks[0].call.text);
}

static void use_names_that_differ(struct rank *self)
{
    xylem_comm *pair = subgroup(self->comm, self->id ? "pair" : "couple", 2, (int[]){0, 1});
    RECORD(&self->call, xylem_barrier(pair, NULL));
    meet_at_stage(self, 2);
    xylem_comm_destroy(pair);
}

Test(blame, subgroups_whose_names_differ_say_so)
{
    struct job *job = run((struct plan){2, use_names_that_differ, .timeout = TIMEOUT});
    for_ranks_but(rank, job, NOBODY) expect_words(rank->call.text, "no communicator with that list and name");
}
