/* Runs a chaos job from start to finish: each round does one harm, and checks what came of it. */
#include "director.h"

#include "reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    FEWEST_RANKS = ROUNDS_IN_A_JOB + 2, /* so that even the last round leaves a majority */
    MOST_STEPS_BEFORE_HARM = 12,
    ODDS_OF_TWO_CABLES = 4,
    TIMEOUTS_FOR_TWO_CABLES = 3 /* since finding a dead cable takes most of one */
};

static const char *const algorithms[] = {
    "auto",  "auto", "naive", "ring", "tree", "double-tree", "recursive-doubling", "halving-doubling",
    "direct"};

static bool run_round(struct director *director)
{
    /* Some harm comes at once, while the ranks are still connecting. */
    bool at_once = draw(director, 4) == 0;
    if (!settle(director, at_once ? 0 : (int)draw(director, MOST_STEPS_BEFORE_HARM)))
        return false;
    if (!check_failures(director))
        return false;
    begin_round(director);
    return do_harm(director);
}

/* A closing device would take leaked queue pairs with it, so they are counted while it is still open. */
static bool finish(struct director *director)
{
    struct job *job = director->job;
    const char *transport = getenv("XYLEM_TRANSPORT");
    bool has_queue_pairs =
        transport && strcmp(transport, "verbs") == 0 && __builtin_popcount(present(director)) > 1;
    if (has_queue_pairs && leaks_count_queue_pairs(job) <= 0)
        return job_fail(job, "`rdma resource show qp` does not list the queue pairs of ranks at work");
    job->cue = CUE_ABORT;
    for (int id = 0; id < job->plan.ranks; id++)
        if (!job_await_stage(job, id, STAGE_ABORTED))
            return false;
    int left = has_queue_pairs ? leaks_count_queue_pairs(job) : 0;
    if (left != 0)
        return job_fail(job, "LEAK: %d queue pairs outlast their failed communicators", left);
    job->cue = CUE_DESTROY;
    for (int id = 0; id < job->plan.ranks; id++)
        if (!job_await_end(job, id))
            return false;
    return check_agreement(director);
}

/* Start-up has the same short timeout, which a busy machine can use up before any harm is done. */
static bool start(struct director *director, struct plan plan)
{
    for (double deadline = seconds_now() + hang_seconds;; job_free(director->job)) {
        director->job = job_fork(plan);
        if (job_start(director->job))
            return true;
        if (!strstr(director->job->trouble, "XYLEM_ERR_TIMEOUT") || seconds_now() > deadline)
            return false;
        printf("# starting a job again: %s\n", director->job->trouble);
    }
}

static bool run_rounds(struct director *director, int *rounds)
{
    int left = *rounds;
    for (; left > 0 && __builtin_popcount(present(director)) > 1; left--)
        if (!run_round(director))
            return false;
    *rounds = left;
    return settle(director, 1) && check_failures(director) && finish(director);
}

static void prepare_rank(struct rank *self)
{
    struct script *script = self->job->plan.detail;
    if (script->network.hosts)
        network_enter(&script->network, self->id);
    leaks_take_stock(self);
}

/* Each host gets one or two ranks, which need not be neighbours. */
static void build_hosts(struct director *director, int ranks)
{
    struct network *network = &director->script->network;
    unsigned homeless = (1U << ranks) - 1;
    while (homeless) {
        unsigned *residents = &network->ranks_of_host[network->hosts];
        *residents = homeless & -homeless;
        if (homeless != *residents && draw(director, 2))
            *residents |= 1U << draw_rank(director, homeless & ~*residents);
        homeless &= ~*residents;
        remember(director, " %#x", *residents);
        network->hosts++;
    }
    network->cables = draw(director, ODDS_OF_TWO_CABLES) ? 1 : 2;
    if (network->cables > 1)
        director->setting.timeout_seconds *= TIMEOUTS_FOR_TWO_CABLES;
    network_build(network);
}

static void count_work(const struct director *director, int ranks)
{
    int shrinks = 0;
    for (int id = 0; id < ranks; id++) {
        const struct player *player = &director->script->players[id];
        shrinks = player->shrinks > shrinks ? player->shrinks : shrinks;
        director->tally->calls += player->calls;
        director->tally->groups += player->groups;
    }
    director->tally->shrinks += shrinks;
}

static bool direct_job(uint64_t seed, int *rounds, struct setting setting, struct tally *tally)
{
    char timeout[16];
    struct director director = {
        .setting = setting, .tally = tally, .script = shared_zeros(sizeof *director.script)};
    director.script->seed = seed;
    struct plan plan = {FEWEST_RANKS,
                        play,
                        director.script,
                        .timeout = timeout,
                        .before_create = prepare_rank,
                        .after_destroy = leaks_check};
    plan.ranks += (int)draw(&director, MOST_RANKS - FEWEST_RANKS + 1);
    plan.algorithm = algorithms[draw(&director, sizeof algorithms / sizeof *algorithms)];
    remember(&director, "%d ranks, %s", plan.ranks, plan.algorithm);
    if (setting.has_hosts) {
        remember(&director, ", hosts");
        build_hosts(&director, plan.ranks);
        plan.root = network_root;
    }
    snprintf(timeout, sizeof timeout, "%ds", director.setting.timeout_seconds);
    bool passed = start(&director, plan) && run_rounds(&director, rounds);
    if (!passed)
        printf("# %s: %s\n", director.history, director.job->trouble);
    count_work(&director, director.job->plan.ranks);
    job_free(director.job);
    network_free(&director.script->network);
    munmap(director.script, sizeof *director.script);
    return passed;
}

/* Should a job run out of ranks, another takes over the rounds that are left. */
bool direct_rounds(uint64_t seed, int rounds, struct setting setting, struct tally *tally)
{
    for (size_t job = 0; rounds > 0; job++)
        if (!direct_job(reference_random(seed, 0, job), &rounds, setting, tally))
            return false;
    return true;
}
