/* What an engine knows of things going wrong: the fate of ranks, who holds it up, and the verdict on a
 * failure. All of it is under the engine's lock. */
#ifndef XYLEM_TROUBLE_H
#define XYLEM_TROUBLE_H

#include "control/agreement.h"
#include "control/blame.h"
#include "engine/request.h"

enum fate {
    FATE_PRESENT,
    FATE_LEFT,      /* it destroyed the communicator */
    FATE_SAID_DEAD, /* by another member; its own word that it had left may still come */
    FATE_DEAD
};

struct rank_news {
    uint8_t fate;
    bool told;       /* of the failure */
    bool is_mourned; /* its death is a failure of this communicator */
};

/* A failure that takes effect at a set time, unless its real cause arrives first. */
struct verdict {
    xylem_status status; /* OK while there is none */
    double due;
    bool is_death; /* the text is then written only when it is due */
    int rank;      /* that has died, or to which a link has failed; otherwise -1 */
    char text[ERROR_TEXT_BYTES];
};

/* A rank's word on what one of its collectives was. */
struct claim {
    uint64_t sequence; /* 0 for none */
    uint64_t count;
    uint32_t shape;
    int32_t rank;
};

/* The body of MAIL_CLAIM. */
struct stalled_call {
    struct claim claim;
    uint64_t sends, expects; /* in a pairwise call, the counts between the two ranks */
};

struct inquiry {
    const struct xylem_request *request; /* that it is about, or null */
    struct wait wait;
    bool warned;
    bool is_owed_messages; /* its peer has sent more than `taken` */
    uint32_t taken;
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
    uint64_t sequence_seen;     /* at the last look at the deadlines... */
    bool p2p_ended;             /* ...and since then */
    double went_on_at;          /* the latest look that found that a call had started or ended */
    struct list timed, watched; /* sends and receives that have a deadline; see timing.c */
    struct claim ahead;         /* about a call that this rank has yet to make */
    struct signature history[REMEMBERED_CALLS];
};

#endif
