/* Runs the real agreement among simulated ranks, through a seeded series of misfortunes. */
#ifndef SIMULATOR_H
#define SIMULATOR_H

#include "control/agreement.h"

enum {
    MOST_RANKS = 9
};

/* With the first of these, no simulated group has relays. */
#define for_each_fan_out()                                                                                   \
    for (int fan_out = AGREEMENT_FAN_OUT; fan_out >= 2; fan_out = fan_out > 3 ? 3 : fan_out - 1)

/* Runs with relays cost more, and a group with none is the same under any fan-out. */
static inline unsigned seeds_for(int size, int fan_out, unsigned seeds)
{
    return fan_out == AGREEMENT_FAN_OUT ? seeds : size > fan_out + 1 ? seeds / 4 : 0;
}

enum misfortune {
    CRASHES = 1,      /* at any moment, with some of the last messages lost */
    LOST_PROOFS = 2,  /* a rank may never hear of a death, except from another's message */
    LATE_JOINERS = 4, /* within the others' patience */
    STALLS = 8,       /* a rank is stopped, or one link is held up, for longer than a silence */
    PARTITION = 16,   /* for good */
    DEPARTURES = 32,  /* a rank destroys the communicator once it has an outcome */
    CUT_PAIRS = 64,   /* from the start; with nothing else amiss, no rank is in two */
    HELD_UP = 128, /* a rank waits in another call for more than the others' patience, but not twice that */
    MIXES_OF_MISFORTUNES = 256
};

/* Sets have a bit for each rank. */
struct ending {
    unsigned crashed, cut_off;        /* the second is one side of the partition */
    unsigned unreachable[MOST_RANKS]; /* the other ends of each rank's cuts */
    enum agreement_outcome outcomes[MOST_RANKS];
    unsigned decisions[MOST_RANKS];
};

/* Fails the test if live ranks ever differ, a decision changes, holds a cut pair or is no quorum of ranks
 * that joined, or a live rank gets no outcome. */
struct ending simulate(int size, int fan_out, unsigned misfortunes, uint64_t seed);

bool is_quorum(unsigned ranks, unsigned dead, int size);

/* A bit for each survivor, or 0 if the rank has not decided. */
unsigned decision_of(const struct agreement *agreement);

#endif
