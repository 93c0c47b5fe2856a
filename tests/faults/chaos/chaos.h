/* A chaos job: ranks that train, shrink and grow for as long as they can, and a director that harms them. */
#ifndef XYLEM_TESTS_CHAOS_H
#define XYLEM_TESTS_CHAOS_H

#include "../work.h"
#include "network.h"

#include <stddef.h>

enum {
    ROUNDS_IN_A_JOB = 4,
    MOST_SHRINKS = 64,
    GROUPS = 3,            /* that a rank may be in at once, beside the whole job's */
    STEPS_FOR_A_GROUP = 5, /* between the making of one and of the next */
    STEPS_IN_A_LAP = GROUPS * STEPS_FOR_A_GROUP
};

/* The director's cues, and the stages with which ranks answer them. */
enum {
    CUE_ABORT = 2,
    CUE_DESTROY,
    STAGE_ABORTED = 2
};

struct player {
    atomic_int shrinks;                /* that have given it a communicator; a growth counts as one */
    atomic_uint members[MOST_SHRINKS]; /* after each number of shrinks */
    atomic_uint job_members; /* who have been numbered together, at the start or the latest growth */
    atomic_int steps;        /* that have succeeded since the latest */
    atomic_long calls, groups;
    atomic_int nap_milliseconds; /* the director asks, and the rank zeroes it afterwards */
    atomic_bool dropped;         /* its shrink failed, as `next_call` tells */
    atomic_bool has_failed;      /* in this round; the director clears it */
    struct outcome first_failure;
};

/* Shared memory, and the `detail` of the job's plan. */
struct script {
    uint64_t seed;
    struct network network; /* which has no hosts if the ranks share this machine's */
    atomic_int newcomer;    /* the id of one that the ranks are to take in, or 0 */
    atomic_uint members_before_newcomer;
    atomic_int shrinks_before_newcomer;
    atomic_bool links_may_break;
    atomic_bool is_resting; /* ranks then sleep between steps, and leave the processors to other jobs */
    struct player players[MOST_RANKS];
};

enum harm {
    HARM_KILL,
    HARM_KILL_TWO, /* the second dies about when the survivors are agreeing */
    HARM_STOP,     /* until the others have gone on without it */
    HARM_PAUSE,    /* a stop that ends before or about the deadline */
    HARM_DELAY,    /* likewise, but its library keeps answering */
    HARM_SUSPEND,  /* every rank stops, for longer than the timeout */
    HARM_NEWCOMER,
    HARM_DYING_NEWCOMER, /* killed at about the time when it joins */
    HARM_RESET_CONTROL,
    HARM_RESET_ALL,
    HARM_ONE_WAY,
    HARM_CUT_PAIR,
    HARM_PARTITION,
    HARM_RESETTING_PARTITION,
    HARM_DEAD_CABLE, /* one of a host's two */
    HARMS,
    FIRST_NETWORK_HARM = HARM_RESET_CONTROL
};

/* The same for every job of a run. */
struct setting {
    int timeout_seconds;
    bool has_hosts;
};

/* Shared by all directors. */
struct tally {
    atomic_int batches_begun, failed_batches, harms[HARMS], shrinks, culprits_named;
    atomic_int cuts_healed_early, cuts_healed_late, lasting_cuts, connections_reset, cables_in_use;
    atomic_long calls, groups;
};

static inline struct player *player_of(const struct rank *self)
{
    return &((struct script *)self->job->plan.detail)->players[self->id];
}

/* rank.c */
void play(struct rank *self);

/* rounds.c. Prints why, if it returns false. */
bool direct_rounds(uint64_t seed, int rounds, struct setting setting, struct tally *tally);

/* harms.c */
const char *harm_name(enum harm harm);

/* leaks.c */
void leaks_take_stock(struct rank *self);
void leaks_check(struct rank *self);
int leaks_count_queue_pairs(const struct job *job); /* of its living ranks; -1 if that cannot be done */

#endif
