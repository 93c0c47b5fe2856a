/* Runs the real agreement among as many ranks as a large job has, and counts what it costs each of them. */
#ifndef CROWD_H
#define CROWD_H

#include "control/agreement.h"

static const double crowd_silence = 3, crowd_patience = 6;

enum lot {
    LOT_SOUND,
    LOT_DEAD,    /* before the others join; all have the proof */
    LOT_STOPPED, /* the same, with no proof */
    LOT_LEFT,    /* it has destroyed the communicator, and says so to whoever writes to it */
    LOT_LATE,    /* it answers, but never joins */
    LOT_BEYOND,  /* it is on the other side of a partition */
    LOT_DOOMED   /* it dies, with proof, when it first sends an accepted value */
};

struct scene {
    const char *name;
    int size;
    enum lot (*lot_of)(int rank, int size);
    struct cut cut; /* none if its ranks are the same */
};

/* The figures of cost are the most for any one rank. */
struct bill {
    int outcomes[AGREEMENT_STARVED + 1]; /* of the ranks that joined and lived */
    int survivors;
    double decided_at; /* when the last rank survived or was deserted */
    size_t bytes_sent, longest_message;
    size_t longest_idle_message; /* just before patience ends, when those that still wait have no news */
    int further_contacts;        /* that are not neighbours */
    int connections;             /* one for each way that is used, and two for each neighbour */
    long messages;               /* of all ranks */
};

/* Fails the test if decisions differ, or one holds a rank that is not sound. */
struct bill crowd_run(struct scene wanted);

#endif
