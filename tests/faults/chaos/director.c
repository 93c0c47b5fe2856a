/* The director of one chaos job: what it knows, and how it waits for the ranks and judges them. */
#include "director.h"

#include "reference.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const double glance_seconds = 0.004;

unsigned draw(struct director *director, size_t limit)
{
    return (unsigned)(reference_random(director->script->seed, NOBODY, director->draws++) % limit);
}

/* Short times are the likelier, since most of what can go wrong does so early. */
double draw_seconds(struct director *director, double most)
{
    double share = draw(director, 1000) / 1000.0;
    return most * share * share;
}

int draw_rank(struct director *director, unsigned ranks)
{
    for (unsigned skipped = draw(director, __builtin_popcount(ranks)); skipped > 0; skipped--)
        ranks &= ranks - 1;
    return __builtin_ctz(ranks);
}

unsigned present(const struct director *director)
{
    return ((1U << director->job->plan.ranks) - 1) & ~director->gone;
}

void remember(struct director *director, const char *format, ...)
{
    size_t length = strlen(director->history);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(director->history + length, sizeof director->history - length, format, arguments);
    va_end(arguments);
}

void begin_round(struct director *director)
{
    director->allowed = (struct allowance){.guilty_until = INFINITY};
    director->script->links_may_break = false;
    for (int id = 0; id < MOST_RANKS; id++)
        director->script->players[id].has_failed = false;
}

static bool take_drops(struct director *director)
{
    for (int id = 0; id < director->job->plan.ranks; id++) {
        const struct rank *rank = &director->job->ranks[id];
        if (!(present(director) >> id & 1) || !director->script->players[id].dropped)
            continue;
        if (!(director->allowed.excused >> id & 1))
            return job_fail(director->job, "HEALTHY RANK DROPPED: rank %d got \"%s\" after \"%s\"", id,
                            rank->next_call.text, rank->call.text);
        director->gone |= 1U << id;
    }
    return present(director) || job_fail(director->job, "NO SURVIVOR: every rank was dropped");
}

static bool is_settled(const struct director *director, const int *least_steps)
{
    unsigned ranks = present(director);
    for (int id = 0; id < director->job->plan.ranks; id++) {
        const struct player *player = &director->script->players[id];
        if (ranks >> id & 1 && (player->members[player->shrinks] != ranks || player->nap_milliseconds ||
                                player->shrinks != director->script->players[__builtin_ctz(ranks)].shrinks ||
                                player->steps < least_steps[id]))
            return false;
    }
    return true;
}

/* A rank that died may have decided what the others never heard of. */
bool check_agreement(const struct director *director)
{
    struct job *job = director->job;
    for (int shrinks = 1; shrinks < MOST_SHRINKS; shrinks++) {
        unsigned agreed = 0;
        for (int id = 0; id < job->plan.ranks; id++) {
            unsigned members = job->ranks[id].killed ? 0 : director->script->players[id].members[shrinks];
            if (members && agreed && members != agreed)
                return job_fail(job, "%s: shrink %d gave both ranks %#x and ranks %#x",
                                members & agreed ? "SURVIVORS DISAGREE" : "BOTH SIDES WENT ON", shrinks,
                                agreed, members);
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
            printf("# rank %d has taken %d steps with ranks %#x after %d shrinks; its last failure: %s\n", id,
                   player->steps, player->members[player->shrinks], player->shrinks,
                   job->ranks[id].call.text);
    }
    return job_fail(job, "HANG: ranks %#x are not at work together after %.0f s", present(director),
                    hang_seconds);
}

bool settle(struct director *director, int steps)
{
    const struct player *players = director->script->players;
    int least_steps[MOST_RANKS], shrinks[MOST_RANKS];
    for (int id = 0; id < MOST_RANKS; id++) {
        shrinks[id] = players[id].shrinks;
        least_steps[id] = steps ? players[id].steps + 1 + steps : 0;
    }
    for (double deadline = seconds_now() + hang_seconds;; sleep_for(glance_seconds)) {
        if (!job_reap(director->job) || !check_agreement(director) || !take_drops(director))
            return false;
        for (int id = 0; id < MOST_RANKS; id++)
            if (players[id].shrinks != shrinks[id])
                least_steps[id] = steps;
        if (is_settled(director, least_steps))
            return true;
        if (seconds_now() > deadline)
            return fail_for_hang(director);
    }
}

/* Such a rank ends only if its shrink fails. */
bool await_dropped(struct director *director, unsigned ranks)
{
    bool has_ended = true;
    director->script->is_resting = true;
    for (int id = 0; id < MOST_RANKS && has_ended; id++)
        has_ended = !(ranks >> id & 1) || job_await_end(director->job, id);
    director->script->is_resting = false;
    return check_agreement(director) && has_ended;
}

void rest(struct director *director, double seconds)
{
    director->script->is_resting = true;
    sleep_for(seconds);
    director->script->is_resting = false;
}

static bool names_rank(const struct director *director, const char *text, int id)
{
    char host[HOST_NAME_MAX + 1] = "", name[2 * sizeof host];
    if (director->setting.has_hosts)
        network_name_host(&director->script->network, id, host, sizeof host);
    else
        gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "rank %d (%s, pid %d)",
             __builtin_popcount(director->script->players[id].job_members & ((1U << id) - 1)), host,
             (int)director->job->ranks[id].pid);
    return strstr(text, name);
}

static bool names_a_culprit(const struct director *director, const char *text)
{
    for (int id = 0; id < MOST_RANKS; id++)
        if (director->allowed.culprits >> id & 1 && names_rank(director, text, id))
            return true;
    return false;
}

/* Their warnings tell whom each rank was waiting for. */
static void print_logs(const struct job *job)
{
    for (int id = 0; id < job->plan.ranks; id++)
        fprintf(stderr, "the log of rank %d:\n%s\n", id, job_log(job, id));
}

bool check_failures(struct director *director)
{
    struct allowance allowed = director->allowed;
    for (int id = 0; id < director->job->plan.ranks; id++) {
        const struct player *player = &director->script->players[id];
        const struct outcome *failure = &player->first_failure;
        if (!player->has_failed)
            continue;
        if (!allowed.may_fail)
            return job_fail(director->job, "NEEDLESS FAILURE: rank %d got %s: %s", id,
                            xylem_status_name(failure->status), failure->text);
        if (!allowed.culprits || allowed.culprits >> id & 1 || failure->ended > allowed.guilty_until)
            continue;
        if (!names_a_culprit(director, failure->text)) {
            print_logs(director->job);
            return job_fail(director->job, "WRONG BLAME: rank %d named none of ranks %#x: %s", id,
                            allowed.culprits, failure->text);
        }
        director->tally->culprits_named++;
    }
    return true;
}
