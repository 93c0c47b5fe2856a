/* What an engine knows of things going wrong: the fate of ranks, who holds it up, and the verdict on a
 * failure. All of it is under the engine's lock. */
#ifndef XYLEM_TROUBLE_H
#define XYLEM_TROUBLE_H

#include "control/agreement.h"
#include "control/group.h"
#include "engine/request.h"

/* A rank's fate only ever rises. */
enum fate {
    FATE_PRESENT,
    FATE_LOST, /* it cannot be reached, and may still be running */
    FATE_LEFT, /* it destroyed the communicator */
    FATE_DEAD  /* somebody saw its control connection close with no goodbye */
};

/* The body of MAIL_FATE. */
struct fate_news {
    int32_t rank;
    uint32_t fate;
};

struct rank_news {
    uint8_t fate;
    uint8_t asked; /* a bit for each subject on which it waits for a better answer */
    bool told;     /* of the failure */
};

/* A failure that takes effect at a set time, unless its real cause arrives first. */
struct verdict {
    xylem_status status; /* OK while there is none */
    double due;
    bool is_death;
    char text[ERROR_TEXT_BYTES];
};

/* A rank's word on what one of its collectives was. */
struct claim {
    uint64_t sequence; /* 0 for none */
    uint64_t count;
    uint32_t shape;
    int32_t rank;
};

enum subject {
    SUBJECT_COLLECTIVE, /* the earliest unfinished one */
    SUBJECT_P2P,        /* the one that has stood still longest */
    SUBJECT_COUNT
};

enum blame_kind {
    BLAME_UNKNOWN,
    BLAME_SILENT,    /* it does not answer */
    BLAME_LATE,      /* it has not made the call */
    BLAME_UNMATCHED, /* it has not made the send or receive */
    BLAME_BLOCKED    /* it has made the call, and nothing gets through */
};

/* The far end of a chain of ranks that wait for each other. */
struct blame {
    uint32_t kind, hops;
    int32_t rank, waiter;
    uint64_t route;            /* between those two */
    uint64_t sequence, latest; /* the call that is waited for, and the last that the rank made */
};

struct inquiry {
    double since; /* the stall that it is about; 0 for none */
    int peer;
    uint64_t sequence;
    double asked_at, unanswered_since;
    bool warned;
    struct blame blame;
};

/* The body of MAIL_QUESTION. */
struct question {
    struct claim claim;
    uint64_t sends, expects; /* in a pairwise call, the counts between the two */
    uint64_t subject;
};

enum {
    REMEMBERED_CALLS = 256
};

struct shrinking {
    struct agreement *agreement; /* null until this rank or another shrinks */
    bool has_news;
    bool interrupted; /* by an abort */
    bool claimed;     /* a call is agreeing, or has agreed */
};

struct trouble {
    struct rank_news *ranks;
    struct verdict verdict;
    struct inquiry inquiries[SUBJECT_COUNT];
    uint64_t sequence_seen; /* at the last look at the deadlines... */
    bool p2p_ended;         /* ...and since then */
    struct claim ahead;     /* about a call that this rank has yet to make */
    struct signature history[REMEMBERED_CALLS];
};

#endif
