/* What an engine knows of things going wrong: the fate of ranks, who holds it up, and the verdict on a
 * failure. All of it is under the engine's lock. */
#ifndef XYLEM_TROUBLE_H
#define XYLEM_TROUBLE_H

#include "control/group.h"
#include "engine/request.h"

struct engine;

/* A rank's fate only ever rises. */
enum fate {
    FATE_PRESENT,
    FATE_LOST, /* it cannot be reached, and may still be running */
    FATE_LEFT, /* it destroyed the communicator */
    FATE_DEAD  /* somebody saw its link close with no goodbye */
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
    SUBJECT_MESSAGE,    /* the one that has stood still longest */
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

enum {
    REMEMBERED_CALLS = 256
};

struct trouble {
    struct rank_news *ranks;
    struct verdict verdict;
    struct inquiry inquiries[SUBJECT_COUNT];
    uint64_t sequence_seen; /* at the last look at the deadlines... */
    bool message_ended;     /* ...and since then */
    struct claim ahead;     /* about a call that this rank has yet to make */
    struct signature history[REMEMBERED_CALLS];
};

/* failure.c. The cause is the thread's last error. Requests end once no peer can touch their buffers. */
void engine_fail(struct engine *engine, xylem_status status); /* every rank fails with this text */
void engine_fail_here(struct engine *engine,
                      xylem_status status); /* the same, naming this rank as the cause */
void engine_end_all(struct engine *engine, xylem_status status, const char *text); /* tells nobody */
void failure_from_channel(struct engine *engine);
void failure_check_verdict(struct engine *engine, double now);
void failure_tell(struct engine *engine, int rank);
void failure_take_news(struct engine *engine, const struct mail *mail);
void failure_take_fate(struct engine *engine, int rank, enum fate fate);

/* mismatch.c. Each fails the engine if it finds one. */
void mismatch_fail(struct engine *engine, uint64_t tag, int rank, struct signature theirs,
                   struct signature ours);
void mismatch_check_claim(struct engine *engine, struct claim claim);
void mismatch_check_unmatched(struct engine *engine);

/* inquiry.c */
double inquiry_check_deadlines(struct engine *engine, double now); /* returns when to look again */
void inquiry_knock(struct engine *engine, int rank);               /* draws out a failure or a parting */
void inquiry_take_question(struct engine *engine, const struct mail *mail);
void inquiry_take_answer(struct engine *engine, const struct mail *mail);

/* mail.c */
void engine_read_mail(struct engine *engine);
void engine_announce_leaving(struct engine *engine);

#endif
