/* Directs one chaos job: in each round it harms a rank, and waits until the rest are at work again. */
#include "chaos.h"

#include "reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    FEWEST_RANKS = ROUNDS_IN_A_JOB + 2, /* so that even the last round leaves a majority */
    FEWEST_FOR_TWO_KILLS = 4,
    MOST_CALLS_BEFORE_HARM = 12
};

static const double glance_seconds = 0.002;
/* Survivors start to agree at once if a link broke, and otherwise a fifth of a second after a death. */
static const double most_seconds_between_kills = 0.25;

static const char *const harm_names[] = {"a kill", "two kills", "a stop", "a pause", "a delay"};
static const char *const algorithms[] = {
    "auto",  "auto", "naive", "ring", "tree", "double-tree", "recursive-doubling", "halving-doubling",
    "direct"};

struct director {
    struct job *job;
    struct script *script;
    size_t draws;
    int timeout_seconds;
    unsigned gone;    /* the ranks that the others must go on without */
    unsigned excused; /* those that this round's harm may cost their place */
    int bystanders_dropped;
    char history[256];
};

static unsigned draw(struct director *director, size_t limit)
{
    return (unsigned)(reference_random(director->script->seed, NOBODY, director->draws++) % limit);
}

/* Short times are the likelier, since most of what can go wrong does so early. */
static double draw_seconds(struct director *director, double most)
{
    double share = draw(director, 1000) / 1000.0;
    return most * share * share;
}

static unsigned present(const struct director *director)
{
    return ((1U << director->job->plan.ranks) - 1) & ~director->gone;
}

static int draw_victim(struct director *director)
{
    unsigned ranks = present(director);
    for (unsigned skipped = draw(director, __builtin_popcount(ranks)); skipped > 0; skipped--)
        ranks &= ranks - 1;
    return __builtin_ctz(ranks);
}

static void note_drops(struct director *director)
{
    for (int id = 0; id < director->job->plan.ranks; id++) {
        if (!(present(director) >> id & 1) || !director->script->players[id].dropped)
            continue;
        director->gone |= 1U << id;
        if (director->excused >> id & 1)
            continue;
        director->bystanders_dropped++;
        printf("# after%s, rank %d was dropped unharmed: %s\n", director->history, id,
               director->job->ranks[id].next_call.text);
    }
}

/* True once the survivors have one communicator, of just themselves, and have made that many calls on it. */
static bool is_settled(const struct director *director, const int *least_calls)
{
    unsigned ranks = present(director);
    for (int id = 0; id < director->job->plan.ranks; id++) {
        const struct player *player = &director->script->players[id];
        if (ranks >> id & 1 && (player->members[player->shrinks] != ranks || player->nap_milliseconds ||
                                player->shrinks != director->script->players[__builtin_ctz(ranks)].shrinks ||
                                player->calls < least_calls[id]))
            return false;
    }
    return true;
}

/* A rank that died may have decided what the others never heard of. */
static bool check_agreement(const struct director *director)
{
    struct job *job = director->job;
    for (int shrinks = 1; shrinks < MOST_SHRINKS; shrinks++) {
        unsigned agreed = 0;
        for (int id = 0; id < job->plan.ranks; id++) {
            unsigned members = job->ranks[id].killed ? 0 : director->script->players[id].members[shrinks];
            if (members && agreed && members != agreed)
                return job_fail(job, "the survivors of shrink %d disagree: %#x and %#x", shrinks, agreed,
                                members);
            agreed |= members;
        }
    }
    return true;
}

static bool fail_for_hang(const struct director *director)
{
    struct job *job = director->job;
    for (int id = 0; id < job->plan.ranks; id++) {
        const struct player *player = &director->script->players[id];
        if (present(director) >> id & 1)
            printf("# rank %d has made %d calls with ranks %#x after %d shrinks; its last failure: %s\n", id,
                   player->calls, player->members[player->shrinks], player->shrinks,
                   job->ranks[id].call.text);
    }
    return job_fail(job, "HANG: ranks %#x are not at work together after %.0f s", present(director),
                    hang_seconds);
}

/* Every rank must also complete that many calls that it began after this wait did. */
static bool settle(struct director *director, int calls)
{
    const struct player *players = director->script->players;
    int least_calls[MOST_RANKS], shrinks[MOST_RANKS];
    for (int id = 0; id < MOST_RANKS; id++) {
        shrinks[id] = players[id].shrinks;
        least_calls[id] = calls ? players[id].calls + 1 + calls : 0;
    }
    for (double deadline = seconds_now() + hang_seconds;; sleep_for(glance_seconds)) {
        if (!job_reap(director->job) || !check_agreement(director))
            return false;
        note_drops(director);
        for (int id = 0; id < MOST_RANKS; id++)
            if (players[id].shrinks != shrinks[id])
                least_calls[id] = calls;
        if (is_settled(director, least_calls))
            return true;
        if (seconds_now() > deadline)
            return fail_for_hang(director);
    }
}

static void kill_rank(struct director *director, int victim)
{
    job_kill(director->job, victim);
    director->gone |= 1U << victim;
}

static bool stop_until_dropped(struct director *director, int victim)
{
    struct job *job = director->job;
    director->gone |= 1U << victim;
    if (!job_stop(job, victim) || !settle(director, 0))
        return false;
    job_resume(job, victim);
    /* It ends only if its shrink fails. */
    return job_await_end(job, victim);
}

static bool do_harm(struct director *director, enum harm harm, int victim)
{
    double seconds = draw_seconds(director, 2.2 * director->timeout_seconds);
    bool outlasts_patience =
        (harm == HARM_PAUSE || harm == HARM_DELAY) && seconds > director->timeout_seconds / 2.0;
    director->excused = (unsigned)outlasts_patience << victim;
    if (harm == HARM_STOP)
        return stop_until_dropped(director, victim);
    if (harm == HARM_DELAY) {
        director->script->players[victim].nap_milliseconds = 1 + (int)(seconds * 1e3);
    } else if (harm == HARM_PAUSE) {
        if (!job_stop(director->job, victim))
            return false;
        sleep_for(seconds);
        job_resume(director->job, victim);
    } else {
        kill_rank(director, victim);
    }
    if (harm == HARM_KILL_TWO) {
        sleep_for(draw_seconds(director, most_seconds_between_kills));
        kill_rank(director, draw_victim(director));
    }
    return true;
}

static enum harm draw_harm(struct director *director)
{
    static const enum harm urn[] = {HARM_KILL, HARM_KILL,  HARM_KILL, HARM_KILL_TWO,
                                    HARM_STOP, HARM_PAUSE, HARM_DELAY};
    enum harm harm = urn[draw(director, sizeof urn / sizeof *urn)];
    int ranks = __builtin_popcount(present(director));
    /* Of two ranks, one goes on alone only with proof of the other's death. */
    return ranks <= 2 || (harm == HARM_KILL_TWO && ranks < FEWEST_FOR_TWO_KILLS) ? HARM_KILL : harm;
}

static bool run_round(struct director *director, struct tally *tally)
{
    /* Some harm comes at once, while the ranks are still connecting. */
    bool at_once = draw(director, 4) == 0;
    if (!settle(director, at_once ? 0 : (int)draw(director, MOST_CALLS_BEFORE_HARM)))
        return false;
    if (__builtin_popcount(present(director)) < 2)
        return job_fail(director->job, "its ranks were dropped unharmed");
    enum harm harm = draw_harm(director);
    int victim = draw_victim(director);
    size_t length = strlen(director->history);
    snprintf(director->history + length, sizeof director->history - length, "%s %s of rank %d",
             length ? "," : "", harm_names[harm], victim);
    tally->harms[harm]++;
    return do_harm(director, harm, victim) && settle(director, harm >= HARM_STOP);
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

static bool run_rounds(struct director *director, int *rounds, struct tally *tally)
{
    for (int round = 0; round<ROUNDS_IN_A_JOB && * rounds> 0 && __builtin_popcount(present(director)) > 1;
         round++) {
        --*rounds;
        if (!run_round(director, tally))
            return false;
    }
    return settle(director, 1) && finish(director);
}

static bool direct_job(uint64_t seed, int *rounds, int timeout_seconds, struct tally *tally)
{
    char timeout[16];
    snprintf(timeout, sizeof timeout, "%ds", timeout_seconds);
    struct director director = {.timeout_seconds = timeout_seconds,
                                .script = shared_zeros(sizeof *director.script)};
    director.script->seed = seed;
    struct plan plan = {FEWEST_RANKS,
                        play,
                        director.script,
                        .timeout = timeout,
                        .before_create = leaks_take_stock,
                        .after_destroy = leaks_check};
    plan.ranks += (int)draw(&director, MOST_RANKS - FEWEST_RANKS + 1);
    plan.algorithm = algorithms[draw(&director, sizeof algorithms / sizeof *algorithms)];
    bool passed = start(&director, plan) && run_rounds(&director, rounds, tally);
    if (!passed)
        printf("# %d ranks, %s, after%s: %s\n", plan.ranks, plan.algorithm,
               *director.history ? director.history : " no harm", director.job->trouble);
    int shrinks = 0;
    for (int id = 0; id < plan.ranks; id++) {
        const struct player *player = &director.script->players[id];
        shrinks = player->shrinks > shrinks ? player->shrinks : shrinks;
        tally->calls += player->all_calls;
    }
    tally->shrinks += shrinks;
    tally->bystanders_dropped += director.bystanders_dropped;
    job_free(director.job);
    munmap(director.script, sizeof *director.script);
    return passed;
}

/* Should a job run out of ranks, another takes over the rounds that are left. */
bool direct_rounds(uint64_t seed, int rounds, int timeout_seconds, struct tally *tally)
{
    for (size_t job = 0; rounds > 0; job++)
        if (!direct_job(reference_random(seed, 0, job), &rounds, timeout_seconds, tally))
            return false;
    return true;
}
