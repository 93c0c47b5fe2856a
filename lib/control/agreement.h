/* Agreement on who survives: single-decree Paxos as a state machine, with no I/O and no clock of its own.
 *
 * Ranks that are alive together never hold different decisions, whatever is delayed or wrongly suspected.
 * docs/shrink.md gives the argument and the words, and tests/unit/agreement/agreement.pml is the model. */
#ifndef XYLEM_AGREEMENT_H
#define XYLEM_AGREEMENT_H

#include "control/cuts.h"

enum {
    AGREEMENT_FAN_OUT = 16,
    AGREEMENT_MOST_BYTES = 511 << 10 /* in a message */
};

enum agreement_request {
    AGREEMENT_REPORT, /* wants no answer */
    AGREEMENT_ASK,
    AGREEMENT_PREPARE,
    AGREEMENT_ACCEPT
};

enum agreement_stage {
    STAGE_OUTSIDE, /* it answers, but has not called shrink, and so has no vote */
    STAGE_JOINED,
    STAGE_DONE
};

enum agreement_flag {
    FLAG_CHECKING = 1, /* the sender is still finding out whom it cannot reach */
    FLAG_HELD_UP = 2,  /* it has not called shrink, but waits in another call, which has a deadline too */
    FLAG_EXTENDED = 4, /* some rank was held up, so the agreement may take twice as long */
    FLAG_QUORATE = 8,  /* some leader has had a quorum, so it gets a silence more to wait out an outage */
    FLAG_VALUE_IN_RUNS = 16,
    FLAG_DEAD_IN_RUNS = 32,

    /* These are only for a group with relays. */
    FLAG_CALL = 64,        /* asks for the receiver's roll */
    FLAG_BULLETIN = 128,   /* that call has the root's bulletin */
    FLAG_ROLL = 256,       /* has the sender's roll, and then the cuts of the ranks on it */
    FLAG_SETTLED = 512,    /* that roll waits for no answer that is likely to come soon */
    FLAG_UNCHANGED = 1024, /* it is left out, since the receiver has it */
    FLAG_DESERTED = 2048   /* some rank knows of so many that have left that there can be no quorum */
};

/* Every message is its sender's whole state, less what the receiver has shown that it knows. A ballot of 0 is
 * none. */
struct agreement_message {
    uint32_t request, stage;
    uint64_t promised, accepted, decided;
    double waited; /* since the first rank joined, as far as the sender knows */
    uint32_t flags;
    struct cuts cuts;
    uint8_t sets[]; /* the survivors that it has accepted, and then the ranks that are proved dead */
};

/* In a group with relays this follows the sets, unaligned, and is followed by what the flags announce. */
struct agreement_postscript {
    /* Digests, so that nothing long is sent twice. */
    uint64_t bulletin; /* the one that the sender has */
    uint64_t roll;     /* the sender's; in a call, the last that it got from the receiver */
    int64_t deaths;    /* the number of the dead, whose set is left empty if the receiver has it */
    int32_t root;      /* on whose behalf the sender asks, or -1 */
    float mending;     /* how much longer a silence on its roll may be old news */
};

struct agreement_setup {
    int rank, size;
    double silence;  /* how long a rank may leave a question unanswered */
    double patience; /* how long a rank that answers may take to join; may be INFINITY */
    /* Messages to one rank arrive in order, or stop arriving. This must not call back into the agreement. */
    void (*send)(void *context, int rank, const void *message, size_t bytes);
    void *context;
    int fan_out; /* at least 2, and the same on all ranks; 0 stands for AGREEMENT_FAN_OUT */
};

enum agreement_outcome {
    AGREEMENT_OPEN,
    AGREEMENT_SURVIVED,
    AGREEMENT_DROPPED,
    AGREEMENT_DESERTED, /* so many have left that there can be no quorum */
    AGREEMENT_EXPIRED,
    AGREEMENT_STARVED /* memory ran out, and this rank is silent until it joins again */
};

enum standing {
    STANDING_UNKNOWN, /* only in a group with relays */
    STANDING_JOINED,
    STANDING_LATE,
    STANDING_SILENT,
    STANDING_LEFT,
    STANDING_DEAD
};

struct agreement;

/* Null if memory runs out. It answers others from now on. */
struct agreement *agreement_create(struct agreement_setup setup);
void agreement_destroy(struct agreement *agreement);

/* Again after an outcome of EXPIRED or STARVED, if the caller likes. */
void agreement_join(struct agreement *agreement, double now);
void agreement_withdraw(struct agreement *agreement); /* while the outcome is open */

/* False, with nothing changed, for a malformed message. `message` is aligned as the structure is. */
bool agreement_receive(struct agreement *agreement, int from, const void *message, size_t bytes, double now);

void agreement_note_death(struct agreement *agreement, int rank); /* only with proof */
void agreement_note_leaving(struct agreement *agreement, int rank);

/* The rank is alive, although its agreement has not answered. */
void agreement_note_answer(struct agreement *agreement, int rank, double now);

/* A rank that is held up in another call is waited for twice as long. */
void agreement_set_held_up(struct agreement *agreement, bool is_held_up);

/* No survivors are proposed while a voter is checking. Of each pair with a cut, one rank is left out. */
void agreement_set_cuts(struct agreement *agreement, bool is_checking, struct cuts cuts, double now);

/* After joining, call this whenever there is news and when `*due` comes, for as long as it says OPEN. */
enum agreement_outcome agreement_advance(struct agreement *agreement, double now, double *due);

/* Null until this rank has decided. */
const struct roll *agreement_survivors(const struct agreement *agreement);

/* The rank that this one waits for, or -1. */
int agreement_awaited(const struct agreement *agreement);

enum standing agreement_standing(const struct agreement *agreement, int rank, double now);

#endif
