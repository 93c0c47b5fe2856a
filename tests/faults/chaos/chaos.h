/* A chaos job: ranks that work and shrink for as long as they can, and a director that harms them. */
#ifndef XYLEM_TESTS_CHAOS_H
#define XYLEM_TESTS_CHAOS_H

#include "../work.h"

#include <stddef.h>

enum {
    ROUNDS_IN_A_JOB = 4,
    MOST_SHRINKS = 64
};

/* The director's cues, and the stages with which ranks answer them. */
enum {
    CUE_ABORT = 2,
    CUE_DESTROY,
    STAGE_ABORTED = 2
};

struct player {
    atomic_int shrinks;                /* that have given it a communicator */
    atomic_uint members[MOST_SHRINKS]; /* after each number of shrinks */
    atomic_int calls;                  /* that have succeeded since the latest */
    atomic_long all_calls;
    atomic_int nap_milliseconds; /* the director asks, and the rank zeroes it afterwards */
    atomic_bool dropped;         /* its shrink failed, as `next_call` tells */
};

/* Shared memory, and the `detail` of the job's plan. */
struct script {
    uint64_t seed;
    struct player players[MOST_RANKS];
};

enum harm {
    HARM_KILL,
    HARM_KILL_TWO, /* the second dies about when the survivors are agreeing */
    HARM_STOP,     /* until the others have gone on without it */
    HARM_PAUSE,    /* a stop that ends before or about the deadline */
    HARM_DELAY,    /* likewise, but its library keeps answering */
    HARMS
};

/* Shared by all directors. */
struct tally {
    atomic_int batches_begun, failed_batches, harms[HARMS], shrinks, bystanders_dropped;
    atomic_long calls;
};

/* rank.c */
void play(struct rank *self);

/* rounds.c. Prints why, if it returns false. */
bool direct_rounds(uint64_t seed, int rounds, int timeout_seconds, struct tally *tally);

/* leaks.c */
void leaks_take_stock(struct rank *self);
void leaks_check(struct rank *self);
int leaks_count_queue_pairs(const struct job *job); /* of its living ranks; -1 if that cannot be done */

#endif
