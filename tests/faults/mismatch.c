/* Ranks that disagree on a call. None of these jobs has a timeout to fall back on. */
#include "expect.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    RANKS = 4,
    ODD = 2, /* the rank that differs */
    EVERY_RANK = (1 << RANKS) - 1,
    HUGE = 1 << 20 /* words; these are cut into slices, by another algorithm than small calls use */
};

struct call {
    xylem_status (*make)(struct rank *self, const struct call *call, void *in, void *out);
    size_t count;
    const char *shown; /* in the message */
    bool floats, maximum;
    int root;
    const size_t *counts;
};

struct dispute {
    struct call usual, odd;
    unsigned misled; /* the ranks whose call cannot succeed; the others may learn at their next */
    const char *algorithm;
    double odd_delay;
    int calls_before;
};

static xylem_type type_of(const struct call *call)
{
    return call->floats ? XYLEM_FLOAT32 : XYLEM_INT32;
}

static xylem_status allreduce(struct rank *self, const struct call *call, void *in, void *out)
{
    return xylem_allreduce(self->comm, in, out, call->count, type_of(call),
                           call->maximum ? XYLEM_MAX : XYLEM_SUM, NULL);
}

static xylem_status reduce(struct rank *self, const struct call *call, void *in, void *out)
{
    return xylem_reduce(self->comm, in, out, call->count, type_of(call), XYLEM_SUM, call->root, NULL);
}

static xylem_status broadcast(struct rank *self, const struct call *call, void *in, void *out)
{
    return xylem_broadcast(self->comm, self->id == call->root ? in : out, call->count, type_of(call),
                           call->root, NULL);
}

static xylem_status allgather(struct rank *self, const struct call *call, void *in, void *out)
{
    return xylem_allgather(self->comm, in, out, call->count, type_of(call), NULL);
}

static xylem_status allgatherv(struct rank *self, const struct call *call, void *in, void *out)
{
    return xylem_allgatherv(self->comm, in, out, call->counts, NULL, type_of(call), NULL);
}

static xylem_status gatherv(struct rank *self, const struct call *call, void *in, void *out)
{
    return xylem_gatherv(self->comm, in, call->count, out, call->counts, NULL, type_of(call), 0, NULL);
}

/* Sends `count` to each rank, and expects `counts`. */
static xylem_status alltoallv(struct rank *self, const struct call *call, void *in, void *out)
{
    const size_t sent[RANKS] = {call->count, call->count, call->count, call->count};
    return xylem_alltoallv(self->comm, in, sent, NULL, out, call->counts ? call->counts : sent, NULL,
                           type_of(call), NULL);
}

static xylem_status send_to_odd(struct rank *self, const struct call *call, void *in, void *out)
{
    (void)out;
    return self->id ? XYLEM_OK : xylem_send(self->comm, in, call->count, type_of(call), ODD, 5, NULL);
}

static xylem_status receive(struct rank *self, const struct call *call, void *in, void *out)
{
    (void)in;
    return xylem_recv(self->comm, out, call->count, type_of(call), 0, 5, NULL);
}

static void make_disputed_call(struct rank *self)
{
    const struct dispute *dispute = self->job->plan.detail;
    const struct call *call = self->id == ODD ? &dispute->odd : &dispute->usual;
    size_t words = RANKS * (call->count + SMALL);
    uint32_t *in = calloc(2 * words, sizeof *in);
    if (!in)
        give_up("out of memory");
    work_fill(in, call->count, 0, self->id);
    for (int i = 0; i < dispute->calls_before; i++)
        must(work_run(self, (struct work){ALLREDUCE, SMALL, .seed = i}));
    /* News of the dispute would end an earlier call that a slow rank is still in. */
    if (dispute->calls_before)
        meet_at_stage(self, 2);
    sleep_for(self->id == ODD ? dispute->odd_delay : 0);
    RECORD(&self->call, call->make(self, call, in, in + words));
    free(in);
}

static void make_it_and_another(struct rank *self)
{
    make_disputed_call(self);
    RECORD(&self->next_call, xylem_barrier(self->comm, NULL));
}

static void expect_both_calls(const struct dispute *dispute, const char *text)
{
    expect_words(text, dispute->usual.shown);
    expect_words(text, dispute->odd.shown);
    expect_words(text, "rank 2");
}

static struct job *expect_mismatch(struct dispute dispute)
{
    struct job *job = run(
        (struct plan){RANKS, make_it_and_another, &dispute, .timeout = "0", .algorithm = dispute.algorithm});
    double latest = 0;
    for_ranks_but(rank, job, NOBODY) latest = rank->call.started > latest ? rank->call.started : latest;
    for_ranks_but(rank, job, NOBODY)
    {
        if (dispute.misled >> rank->id & 1 || rank->call.status != XYLEM_OK)
            expect_status(rank, &rank->call, XYLEM_ERR_MISMATCH);
        expect_status(rank, &rank->next_call, XYLEM_ERR_MISMATCH);
        expect_within(rank, &rank->next_call, latest, mismatch_seconds);
        expect_both_calls(&dispute, rank->call.status == XYLEM_OK ? rank->next_call.text : rank->call.text);
    }
    return job;
}

static void expect_counts_to_differ(size_t usual, size_t odd, const char *algorithm)
{
    char usual_text[64], odd_text[64];
    snprintf(usual_text, sizeof usual_text, "allreduce of %zu x int32 sum", usual);
    snprintf(odd_text, sizeof odd_text, "allreduce of %zu x int32 sum", odd);
    unsigned misled = odd ? EVERY_RANK : EVERY_RANK & ~(1U << ODD);
    job_free(expect_mismatch((struct dispute){{allreduce, usual, .shown = usual_text},
                                              {allreduce, odd, .shown = odd_text},
                                              misled,
                                              .algorithm = algorithm}));
}

Test(mismatch, count_off_by_one)
{
    expect_counts_to_differ(SMALL, SMALL + 1, NULL);
    expect_counts_to_differ(LARGE, LARGE - 1, "ring");
}

Test(mismatch, count_doubled)
{
    expect_counts_to_differ(LARGE, 2 * LARGE, "tree");
}

Test(mismatch, count_zero)
{
    expect_counts_to_differ(SMALL, 0, NULL);
}

Test(mismatch, counts_either_side_of_the_eager_limit)
{
    expect_counts_to_differ(SMALL, LARGE, "recursive-doubling");
    expect_counts_to_differ(LARGE, SMALL, "recursive-doubling");
}

Test(mismatch, counts_that_choose_different_algorithms)
{
    expect_counts_to_differ(1, HUGE, NULL);
    expect_counts_to_differ(HUGE, 1, NULL);
}

Test(mismatch, type_of_the_same_size)
{
    expect_mismatch((struct dispute){{allreduce, LARGE, .shown = "x int32"},
                                     {allreduce, LARGE, "x float32", .floats = true},
                                     .misled = EVERY_RANK});
}

Test(mismatch, op)
{
    expect_mismatch((struct dispute){{allreduce, SMALL, .shown = "int32 sum"},
                                     {allreduce, SMALL, "int32 max", .maximum = true},
                                     .misled = EVERY_RANK});
}

Test(mismatch, root_of_a_broadcast)
{
    expect_mismatch((struct dispute){{broadcast, SMALL, "with root 0", .root = 0},
                                     {broadcast, SMALL, "with root 1", .root = 1},
                                     .misled = 1 << ODD});
}

Test(mismatch, two_roots_that_both_only_send)
{
    expect_mismatch((struct dispute){{broadcast, SMALL, "with root 0", .root = 0},
                                     {broadcast, SMALL, "with root 2", .root = ODD},
                                     .misled = 0});
}

Test(mismatch, two_roots_that_both_only_wait)
{
    expect_mismatch((struct dispute){{reduce, LARGE, "with root 0", .root = 0},
                                     {reduce, LARGE, "with root 2", .root = ODD},
                                     .misled = 1 | 1 << ODD});
}

Test(mismatch, collective)
{
    expect_mismatch((struct dispute){{allreduce, SMALL, .shown = "allreduce of 16"},
                                     {allgather, SMALL, .shown = "allgather of 16"},
                                     .misled = EVERY_RANK});
}

Test(mismatch, is_found_soon_after_a_call_that_comes_late)
{
    expect_mismatch((struct dispute){{allreduce, HUGE, .shown = "allreduce of"},
                                     {reduce, SMALL, "made reduce of 16", .root = ODD},
                                     EVERY_RANK,
                                     .odd_delay = 1.5});
}

Test(mismatch, is_shown_with_its_number_where_call_numbers_wrap)
{
    struct job *job = expect_mismatch((struct dispute){{allreduce, SMALL, .shown = "of 16 x"},
                                                       {allreduce, LARGE, .shown = "of 32768 x"},
                                                       EVERY_RANK,
                                                       .calls_before = 63});
    expect_words(job->ranks[0].call.text, "as call #64");
}

Test(mismatch, uneven_counts_with_the_same_total)
{
    expect_mismatch(
        (struct dispute){{allgatherv, SMALL, "allgatherv of 10", .counts = (size_t[]){1, 2, 3, 4}},
                         {allgatherv, SMALL, "digest", .counts = (size_t[]){2, 1, 3, 4}},
                         .misled = EVERY_RANK});
}

Test(mismatch, a_share_that_is_not_what_the_root_expects)
{
    expect_mismatch((struct dispute){{gatherv, 3, "gatherv of 3 x", .counts = (size_t[]){3, 3, 3, 3}},
                                     {gatherv, 5, .shown = "gatherv of 5 x"},
                                     .misled = 1});
}

Test(mismatch, one_pair_of_an_alltoallv)
{
    expect_mismatch((struct dispute){{alltoallv, 3, .shown = "alltoallv of 3 x"},
                                     {alltoallv, 3, "alltoallv of 4 x", .counts = (size_t[]){3, 4, 3, 3}},
                                     .misled = 1 << ODD});
}

Test(mismatch, a_pair_in_which_one_side_expects_nothing)
{
    expect_mismatch((struct dispute){{alltoallv, 3, .shown = "alltoallv of 3 x"},
                                     {alltoallv, 3, "alltoallv of 0 x", .counts = (size_t[]){3, 0, 3, 3}},
                                     .misled = 0});
}

Test(mismatch, a_pair_in_which_one_side_sends_nothing)
{
    expect_mismatch((struct dispute){{alltoallv, 0, .shown = "alltoallv of 0 x"},
                                     {alltoallv, 0, "alltoallv of 4 x", .counts = (size_t[]){0, 4, 0, 0}},
                                     .misled = 1 << ODD});
}

Test(mismatch, a_receive_longer_than_its_send)
{
    expect_mismatch((struct dispute){{send_to_odd, SMALL, .shown = "sent 16 x int32"},
                                     {receive, LARGE, .shown = "expected 32768 x int32"},
                                     .misled = 1 << ODD});
}

Test(mismatch, a_receive_shorter_than_its_send)
{
    expect_mismatch((struct dispute){{send_to_odd, LARGE, .shown = "sent 32768 x int32"},
                                     {receive, SMALL, .shown = "expected 16 x int32"},
                                     .misled = 1 << ODD});
}

Test(mismatch, a_receive_of_another_type)
{
    expect_mismatch((struct dispute){{send_to_odd, SMALL, .shown = "sent 16 x int32"},
                                     {receive, SMALL, "expected 16 x float32", .floats = true},
                                     .misled = 1 << ODD});
}

static void make_it_and_linger(struct rank *self)
{
    if (self->id != 0)
        await_count(&self->job->ranks[0].stage, 2);
    make_disputed_call(self);
    meet_at_stage(self, 2);
    sleep_for(mismatch_seconds);
}

Test(mismatch, a_rank_that_only_sent_learns_of_it_at_destroy)
{
    struct dispute dispute = {.usual = {broadcast, SMALL, .shown = "broadcast of 16 x"},
                              .odd = {broadcast, SMALL + 1, .shown = "broadcast of 17 x"}};
    struct job *job = run((struct plan){RANKS, make_it_and_linger, &dispute, .timeout = "0"});
    expect_status(&job->ranks[0], &job->ranks[0].call, XYLEM_OK);
    expect_status(&job->ranks[ODD], &job->ranks[ODD].call, XYLEM_ERR_MISMATCH);
    for_ranks_but(rank, job, NOBODY)
    {
        bool told = rank->call.status != XYLEM_OK;
        expect_status(rank, &rank->destroy, told ? XYLEM_OK : XYLEM_ERR_MISMATCH);
        expect_both_calls(&dispute, told ? rank->call.text : rank->destroy.text);
    }
}

static void be_the_root_twice(struct rank *self)
{
    int data = self->id;
    must(xylem_barrier(self->comm, NULL));
    must(xylem_barrier(self->comm, NULL));
    self->stage = 2;
    await_count(&self->job->cue, 2);
    RECORD(&self->call, xylem_broadcast(self->comm, &data, 1, XYLEM_INT32, self->id, NULL));
    self->stage = 3;
    await_count(&self->job->cue, 3);
    RECORD(&self->next_call, xylem_broadcast(self->comm, &data, 1, XYLEM_INT32, self->id, NULL));
}

Test(mismatch, ranks_that_go_on_only_sending_learn_of_it_at_their_next_call)
{
    struct job *job = start((struct plan){2, be_the_root_twice, .timeout = "0"});
    for (int stage = 2; stage <= 3; stage++) {
        await_stage(job, stage);
        sleep_for(0.2); /* for what was sent to land */
        job->cue = stage;
    }
    await_ends(job, NOBODY);
    for_ranks_but(rank, job, NOBODY) expect_status(rank, &rank->next_call, XYLEM_ERR_MISMATCH);
    job_free(job);
}
