/* Chooses a round's harm, and does those that strike processes. */
#include "director.h"

enum {
    FEWEST_FOR_TWO_KILLS = 4
};

/* Survivors start to agree at once if a link broke, and otherwise a fifth of a second after a death. */
static const double most_seconds_between_kills = 0.25;

static const double most_seconds_of_a_newcomer = 0.3;

static const struct {
    const char *name;
    unsigned weight;
} harms[HARMS] = {
    [HARM_KILL] = {"a kill", 3},
    [HARM_KILL_TWO] = {"two kills", 1},
    [HARM_STOP] = {"a stop", 1},
    [HARM_PAUSE] = {"a pause", 1},
    [HARM_DELAY] = {"a delay", 1},
    [HARM_SUSPEND] = {"a suspension of the job", 1},
    [HARM_NEWCOMER] = {"a newcomer", 3},
    [HARM_DYING_NEWCOMER] = {"a newcomer that dies", 2},
    [HARM_RESET_CONTROL] = {"a reset of control connections", 2},
    [HARM_RESET_ALL] = {"a reset of all connections", 2},
    [HARM_ONE_WAY] = {"one-way loss", 2},
    [HARM_CUT_PAIR] = {"a pair of hosts cut off", 2},
    [HARM_PARTITION] = {"a partition that drops", 2},
    [HARM_RESETTING_PARTITION] = {"a partition that resets", 2},
    [HARM_DEAD_CABLE] = {"a dead cable", 12},
};

const char *harm_name(enum harm harm)
{
    return harms[harm].name;
}

static int draw_victim(struct director *director)
{
    int victim = draw_rank(director, present(director));
    remember(director, " [rank %d]", victim);
    director->allowed.may_fail = true;
    director->allowed.culprits |= 1U << victim;
    return victim;
}

static void kill_one(struct director *director)
{
    int victim = draw_victim(director);
    job_kill(director->job, victim);
    director->gone |= 1U << victim;
}

static bool stop_until_dropped(struct director *director)
{
    int victim = draw_victim(director);
    director->gone |= 1U << victim;
    if (!job_stop(director->job, victim) || !settle(director, 0))
        return false;
    job_resume(director->job, victim);
    return await_dropped(director, 1U << victim);
}

static bool hold_up(struct director *director, enum harm harm)
{
    int victim = draw_victim(director), timeout = director->setting.timeout_seconds;
    double seconds = draw_seconds(director, 2.2 * timeout);
    remember(director, " for %.2f s", seconds);
    director->allowed.excused = (unsigned)(seconds > timeout / 2.0) << victim;
    director->allowed.guilty_until = seconds_now() + seconds;
    if (harm == HARM_DELAY) {
        director->script->players[victim].nap_milliseconds = 1 + (int)(seconds * 1e3);
        /* Steps show that the harm is over only if they come after the nap. */
        return settle(director, 0);
    }
    if (!job_stop(director->job, victim))
        return false;
    sleep_for(seconds);
    job_resume(director->job, victim);
    return true;
}

/* One rank is a little late and resumes last, so that the others have a deadline running throughout. */
static bool suspend(struct director *director)
{
    int timeout = director->setting.timeout_seconds, late = draw_rank(director, present(director));
    double seconds = 1.1 * timeout + draw_seconds(director, timeout), lateness = timeout / 8.0;
    remember(director, " for %.2f s, while rank %d is late", seconds, late);
    director->script->players[late].nap_milliseconds = (int)(2 * lateness * 1e3);
    sleep_for(lateness);
    if (!job_stop_all(director->job))
        return false;
    sleep_for(seconds);
    int ranks = director->job->plan.ranks;
    for (int i = 1; i < ranks; i++)
        job_resume(director->job, (late + i) % ranks);
    sleep_for(lateness);
    job_resume(director->job, late);
    return true;
}

static bool add_newcomer(struct director *director, bool dies)
{
    struct script *script = director->script;
    if (script->network.hosts)
        script->network.ranks_of_host[draw(director, script->network.hosts)] |= 1U
                                                                                << director->job->plan.ranks;
    int id = job_add_newcomer(director->job);
    script->newcomer = id;
    if (dies) {
        director->allowed.may_fail = true; /* if it had got in */
        sleep_for(draw_seconds(director, most_seconds_of_a_newcomer));
        job_kill(director->job, id);
        director->gone |= 1U << id;
    } else if (!settle(director, 0)) {
        return false;
    }
    script->newcomer = 0;
    return settle(director, STEPS_IN_A_LAP);
}

static bool suits(const struct director *director, enum harm harm)
{
    int ranks = __builtin_popcount(present(director));
    /* The others would take too long under such a job's timeout. */
    if (director->script->network.cables > 1 && harm != HARM_DEAD_CABLE && harm != HARM_KILL &&
        harm != HARM_RESET_ALL)
        return false;
    if (harm >= FIRST_NETWORK_HARM)
        return suits_network(director, harm);
    /* The root's address is that of host 0. */
    const struct network *network = &director->script->network;
    if (harm == HARM_NEWCOMER || harm == HARM_DYING_NEWCOMER)
        return director->job->plan.ranks < MOST_RANKS &&
               (!network->hosts || network->ranks_of_host[0] & present(director));
    if (harm == HARM_KILL_TWO)
        return ranks >= FEWEST_FOR_TWO_KILLS;
    /* Of two ranks, one goes on alone only with proof of the other's death. */
    return ranks > 2 || harm == HARM_KILL || harm == HARM_SUSPEND;
}

static enum harm draw_harm(struct director *director)
{
    enum harm chosen = HARM_KILL;
    unsigned total = 0;
    for (enum harm harm = 0; harm < HARMS; harm++) {
        if (!suits(director, harm))
            continue;
        total += harms[harm].weight;
        if (draw(director, total) < harms[harm].weight)
            chosen = harm;
    }
    return chosen;
}

bool do_harm(struct director *director)
{
    enum harm harm = draw_harm(director);
    remember(director, "; %s", harm_name(harm));
    director->tally->harms[harm]++;
    switch (harm) {
    case HARM_KILL:
        kill_one(director);
        return settle(director, 0);
    case HARM_KILL_TWO:
        kill_one(director);
        sleep_for(draw_seconds(director, most_seconds_between_kills));
        kill_one(director);
        return settle(director, 0);
    case HARM_STOP:
        return stop_until_dropped(director) && settle(director, 1);
    case HARM_PAUSE:
    case HARM_DELAY:
        return hold_up(director, harm) && settle(director, 1);
    case HARM_SUSPEND:
        return suspend(director) && settle(director, 1);
    case HARM_NEWCOMER:
    case HARM_DYING_NEWCOMER:
        return add_newcomer(director, harm == HARM_DYING_NEWCOMER);
    default:
        return harm_network(director, harm);
    }
}
