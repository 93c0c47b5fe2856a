/* Jobs of several groups: subgroups, children that some rank cannot build, and blame from group to group. */
#include "expect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define TIMEOUT "2s"

/* The limit that docs/failures.md promises for a child that fails on some ranks. */
static const double news_seconds = 2;

static xylem_comm *subgroup(xylem_comm *parent, const char *name, int count, const int *ranks)
{
    xylem_comm *child;
    must(xylem_comm_subgroup(parent, ranks, count, name, &child));
    return child;
}

static xylem_comm *split(xylem_comm *parent, int color)
{
    xylem_comm *child;
    must(xylem_comm_split(parent, color, 0, &child));
    return child;
}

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
