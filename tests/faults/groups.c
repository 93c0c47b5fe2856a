/* Jobs of several groups: subgroups, and children that some rank cannot build. */
#include "groups.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The ranks of the job that the communicator must have, in their order. */
static void check_members(const struct rank *self, xylem_comm *comm, int count, const int *ids)
{
    int32_t own = self->id, all[MOST_RANKS];
    must(xylem_allgather(comm, &own, all, 1, XYLEM_INT32, NULL));
    if (xylem_comm_size(comm) != count || memcmp(all, ids, (size_t)count * sizeof *all) != 0)
        give_up("the group has other ranks, or another order");
}

static void make_subgroups_without_rank_2(struct rank *self)
{
    static const int list[] = {3, 0, 1};
    if (self->id == 2) {
        await_count(&self->job->ranks[0].stage, 2);
        return;
    }
    /* Names tell subgroups apart, whatever their order, and the order tells apart those of one name. */
    xylem_comm *other = self->id == 0 ? subgroup(self->comm, "other", 3, list) : NULL;
    xylem_comm *first = subgroup(self->comm, "row", 3, list), *second = subgroup(self->comm, "row", 3, list);
    other = other ? other : subgroup(self->comm, "other", 3, list);
    xylem_comm *groups[] = {first, second, other};
    xylem_request *requests[3];
    int32_t sums[3];
    for (int turn = 0; turn < 3; turn++) {
        int i = (turn + self->id) % 3;
        sums[i] = (i + 1) * (self->id + 1);
        must(xylem_allreduce(groups[i], &sums[i], &sums[i], 1, XYLEM_INT32, XYLEM_SUM, &requests[i]));
    }
    for (int i = 0; i < 3; i++) {
        must(xylem_wait(requests[i]));
        if (sums[i] != (i + 1) * 7)
            give_up("subgroup %d has met another", i);
        check_members(self, groups[i], 3, list);
    }
    if (self->id != 0) {
        xylem_comm *inner = subgroup(first, NULL, 2, (int[]){2, 0});
        check_members(self, inner, 2, (int[]){1, 3});
        must(xylem_comm_destroy(inner));
    }
    for (int i = 0; i < 3; i++)
        must(xylem_comm_destroy(groups[i]));
    self->stage = 2;
}

Test(subgroup, needs_only_its_own_ranks_and_matches_by_list_name_and_order)
{
    run((struct plan){4, .act = make_subgroups_without_rank_2});
}

static void refuse(struct rank *self, int count, const int *ranks, const char *words)
{
    xylem_comm *child = self->comm;
    if (xylem_comm_subgroup(self->comm, ranks, count, "bad", &child) != XYLEM_ERR_ARGUMENT || child ||
        !strstr(xylem_last_error(), words))
        give_up("\"%s\" is missing from: %s", words, xylem_last_error());
}

static void pass_bad_lists(struct rank *self)
{
    refuse(self, 0, (int[]){0}, "count is 0");
    refuse(self, 3, (int[]){0, 1, 0}, "count is 3");
    refuse(self, 2, (int[]){self->id, 2}, "ranks[1] is 2");
    refuse(self, 2, (int[]){self->id, self->id}, "twice");
    refuse(self, 1, (int[]){1 - self->id}, "only the listed ranks");
    refuse(self, 1, NULL, "ranks is null");
    xylem_comm *alone = subgroup(self->comm, "alone", 1, &self->id);
    check_members(self, alone, 1, &self->id);
    must(xylem_comm_destroy(alone));
    must(xylem_barrier(self->comm, NULL));
}

Test(subgroup, a_bad_list_is_refused_and_harms_nothing)
{
    run((struct plan){2, .act = pass_bad_lists});
}

static xylem_status await_failure(xylem_comm *comm)
{
    for (double deadline = seconds_now() + hang_seconds; seconds_now() < deadline; sleep_for(0.005))
        if (xylem_comm_status(comm) != XYLEM_OK)
            break;
    return xylem_comm_status(comm);
}

static void go_on_in_a_subgroup(struct rank *self)
{
    must(xylem_comm_status(self->comm));
    self->stage = 2;
    RECORD(&self->call, await_failure(self->comm));
    xylem_comm *rest = subgroup(self->comm, "rest", 2, (int[]){2, 1});
    check_members(self, rest, 2, (int[]){2, 1});
    RECORD(&self->next_call, xylem_comm_status(rest));
    must(xylem_comm_destroy(rest));
}

Test(subgroup, works_on_a_parent_whose_status_names_a_killed_rank)
{
    struct job *job = start((struct plan){3, .act = go_on_in_a_subgroup});
    await_stage(job, 2);
    job_kill(job, 0);
    await_ends(job, NOBODY);
    for_ranks_but(rank, job, 0)
    {
        expect_status(rank, &rank->call, XYLEM_ERR_PEER_LOST);
        expect_within(rank, &rank->call, job->fault_time, loss_seconds);
        expect_blame(rank->call.text, &job->ranks[0]);
        expect_status(rank, &rank->next_call, XYLEM_OK);
    }
}

enum birth {
    BY_SPLIT,
    BY_SUBGROUP,
    BY_SHRINK
};

/* The victim has no descriptor to spare during the call. */
static xylem_status make_child(struct rank *self, enum birth birth, xylem_comm **child)
{
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    if (self->id == self->job->plan.victim) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max});
        self->job->fault_time = seconds_now();
    }
    xylem_status status = birth == BY_SPLIT ? xylem_comm_split(self->comm, 0, 0, child)
                          : birth == BY_SUBGROUP
                              ? xylem_comm_subgroup(self->comm, (int[]){0, 1, 2}, 3, "row", child)
                              : xylem_comm_shrink(self->comm, child);
    setrlimit(RLIMIT_NOFILE, &usual);
    return status;
}

static void shrink_to_everybody(struct rank *self, xylem_comm *broken)
{
    xylem_comm *survivors;
    must(xylem_comm_shrink(broken, &survivors));
    check_members(self, survivors, 3, (int[]){0, 1, 2});
    must(xylem_comm_destroy(survivors));
}

static void fail_to_build_a_child(struct rank *self)
{
    enum birth birth = *(const enum birth *)self->job->plan.detail;
    xylem_comm *child;
    /* Opens the links that the split needs. */
    must(xylem_comm_destroy(split(self->comm, 0)));
    must(xylem_barrier(self->comm, NULL));
    meet_at_stage(self, 2);
    RECORD(&self->call, make_child(self, birth, &child));
    if (self->call.status == XYLEM_OK)
        RECORD(&self->call, await_failure(child));
    meet_at_stage(self, 3);
    if (birth == BY_SHRINK && !child) {
        sleep_for(3.5); /* longer than a silent rank is waited for */
        must(xylem_comm_shrink(self->comm, &child));
    }
    shrink_to_everybody(self, birth == BY_SHRINK ? child : self->comm);
    xylem_comm_destroy(child);
}

static void expect_news_of_the_victim(enum birth birth)
{
    struct job *job = run((struct plan){3, fail_to_build_a_child, &birth, .victim = 1, .timeout = "5s"});
    for_ranks_but(rank, job, NOBODY)
    {
        expect_status(rank, &rank->call, XYLEM_ERR_RESOURCE);
        expect_within(rank, &rank->call, job->fault_time, news_seconds);
        expect_words(rank->call.text, "ulimit -n");
        if (rank->id != 1)
            expect_blame(rank->call.text, &job->ranks[1]);
    }
}

Test(child, a_split_that_fails_on_one_rank_reaches_the_others_and_costs_nobody_a_place)
{
    expect_news_of_the_victim(BY_SPLIT);
}

Test(child, a_subgroup_that_fails_on_one_rank_reaches_the_others_and_costs_nobody_a_place)
{
    expect_news_of_the_victim(BY_SUBGROUP);
}

Test(child, a_shrink_that_fails_on_one_rank_reaches_the_others_and_may_be_called_again)
{
    expect_news_of_the_victim(BY_SHRINK);
}

static void shrink_instead_of_making_a_subgroup(struct rank *self)
{
    if (self->id != 1) {
        xylem_comm *row = subgroup(self->comm, "row", 3, (int[]){0, 1, 2});
        RECORD(&self->call, xylem_barrier(row, NULL));
        xylem_comm_destroy(row);
    }
    shrink_to_everybody(self, self->comm);
}

Test(child, ranks_do_not_wait_in_a_subgroup_for_one_that_is_shrinking_the_parent)
{
    struct job *job = run((struct plan){3, .act = shrink_instead_of_making_a_subgroup});
    for_ranks_but(rank, job, 1)
    {
        expect_status(rank, &rank->call, XYLEM_ERR_ABORTED);
        expect_within(rank, &rank->call, rank->call.started, news_seconds);
        expect_blame(rank->call.text, &job->ranks[1]);
    }
}

/* Rank 2's call ends later than the shrink would wait for a rank that is merely late. */
static void wait_in_another_group_during_a_shrink(struct rank *self)
{
    xylem_comm *pair = self->id ? subgroup(self->comm, "pair", 2, (int[]){1, 2}) : NULL;
    if (self->id == 2) {
        sleep_for(0.5);
        RECORD(&self->call, xylem_barrier(pair, NULL));
    }
    shrink_to_everybody(self, self->comm);
    xylem_comm_destroy(pair);
}

Test(child, a_shrink_keeps_a_rank_that_is_held_up_in_another_group)
{
    struct job *job = run((struct plan){3, wait_in_another_group_during_a_shrink, .timeout = TIMEOUT});
    expect_status(&job->ranks[2], &job->ranks[2].call, XYLEM_ERR_TIMEOUT);
    expect_words(job->ranks[2].call.text, "deadlock");
}

static void split_until_failure(struct rank *self)
{
    xylem_status status = XYLEM_OK;
    for (xylem_comm *child; status == XYLEM_OK; xylem_comm_destroy(child)) {
        status = xylem_comm_split(self->comm, self->id == self->job->plan.victim ? -1 : 0, 0, &child);
        if (status == XYLEM_OK && child)
            status = xylem_barrier(child, NULL);
        outcome_end(&self->call, status);
        self->stage = 2;
    }
    xylem_comm *survivors;
    must(xylem_comm_shrink(self->comm, &survivors));
    check_members(self, survivors, 5, (int[]){0, 1, 2, 3, 4});
    must(xylem_comm_destroy(survivors));
}

Test(child, a_rank_killed_in_a_loop_of_splits_is_named_and_the_rest_go_on)
{
    for (int round = 0; round < 4; round++) {
        struct job *job = start((struct plan){6, split_until_failure, .victim = 5});
        await_stage(job, 2);
        sleep_for(0.003 * round);
        job_kill(job, 5);
        await_ends(job, NOBODY);
        for_ranks_but(rank, job, 5)
        {
            expect_within(rank, &rank->call, job->fault_time, news_seconds);
            expect_blame(rank->call.text, &job->ranks[5]);
        }
        job_free(job);
    }
}

static void work_with_rank_1_slower(struct rank *self)
{
    for (uint64_t call = 0;; call++) {
        sleep_for(self->id == 1 ? 0.3 : 0);
        must(work_run(self, (struct work){ALLREDUCE, SMALL, .seed = call}));
        self->stage = 2;
        int32_t done = self->job->cue >= 2 && call >= 2;
        must(xylem_allreduce(self->comm, &done, &done, 1, XYLEM_INT32, XYLEM_MAX, NULL));
        if (done)
            return;
    }
}

Test(suspension, of_the_whole_job_for_longer_than_the_timeout_is_no_failure)
{
    struct job *job = start((struct plan){4, work_with_rank_1_slower, .timeout = TIMEOUT});
    await_stage(job, 2);
    sleep_for(0.1);
    for_ranks_but(rank, job, NOBODY) stop(job, rank->id);
    sleep_for(3);
    for (int rank = 3; rank >= 0; rank--)
        job_resume(job, rank);
    job->cue = 2;
    await_ends(job, NOBODY);
}

static void leave_many_groups_behind(struct rank *self)
{
    enum {
        GROUPS = 1100 /* more than a process remembers */
    };
    for (int i = 0; i < GROUPS; i++)
        must(xylem_comm_destroy(subgroup(self->comm, "step", 2, (int[]){0, 1})));
    xylem_comm *last = subgroup(self->comm, "step", 2, (int[]){0, 1});
    check_members(self, last, 2, (int[]){0, 1});
    must(xylem_comm_destroy(last));
}

Test(subgroup, one_rank_may_run_far_ahead_in_making_and_destroying_them)
{
    run((struct plan){2, .act = leave_many_groups_behind});
}
