/* Follows chains of waits through all of a job's groups, to the rank at the far end or round a circle.
 *
 * A call that stands still is a wait, and asks the member that it waits for. That member's control thread
 * answers for the whole process: it says how it stands to the call, and passes on the blame of the wait that
 * holds it up in turn. An answer that changes is sent again at once, so news crosses a long chain at the
 * network's speed. A wait can explain the askers of its own queue, which is one subject in one group. Only
 * the process's holder, the first blocked wait or else the first polled one, can explain any others. So news
 * of any other wait costs the same however many there are.
 *
 * A chain with no known end carries the lowest id of its waits. A wait that gets its own id back is on a
 * circle, as in Chang and Roberts' election. A healthy job sends none of this. */
#ifndef XYLEM_BLAME_H
#define XYLEM_BLAME_H

#include "control/group.h"

enum subject {
    SUBJECT_COLLECTIVE, /* a group's earliest unfinished one */
    SUBJECT_P2P,        /* the send or receive that has stood still longest */
    SUBJECT_SHRINK,
    SUBJECT_COUNT
};

enum blame_kind {
    BLAME_UNKNOWN,
    BLAME_SILENT,    /* the rank does not answer */
    BLAME_UNBUILT,   /* it has not created the communicator */
    BLAME_LATE,      /* it has not made the call */
    BLAME_UNMATCHED, /* it has not made the send or receive */
    BLAME_BLOCKED,   /* it has made the call, and nothing gets through */
    BLAME_OPEN,      /* the chain has no known end yet */
    BLAME_DEADLOCK,  /* a circle, in which some rank has not made the call that another waits for */
    BLAME_STUCK      /* a circle of ranks that have all made one call */
};

enum {
    CALL_NAME_BYTES = 32,
    NAMED_EDGES = 4,
    NAMED_MEMBERS = 32
};

/* One member's wait for another. */
struct edge {
    uint32_t kind; /* up to BLAME_BLOCKED */
    uint32_t subject, route;
    int32_t waiter, waiters_rank; /* in the job and in the group */
    int32_t member, rank;         /* likewise, or -1 for any rank */
    uint32_t link_is_suspect; /* the call is matched or the link is down, so the fault lies between the two */
    uint64_t sequence, latest; /* the call that is waited for, and the last that the member made */
    char group[GROUP_NAME_BYTES], call[CALL_NAME_BYTES];
};

struct blame {
    uint32_t kind, hops;
    struct edge edge;                 /* the last of a chain; in a circle, the likeliest to be a bad link */
    char cause[ERROR_TEXT_BYTES / 2]; /* the first failure of the member at the far end */

    /* A circle, or the part of one that follows its leader. Each list goes against the direction of waiting.
     */
    uint64_t leader;
    uint32_t length, late_count;
    int32_t members[NAMED_MEMBERS];
    struct edge late[NAMED_EDGES]; /* those whose member has not made the call */
};

/* How far a wait holds its process up. */
enum hold {
    HOLD_POSTED,
    HOLD_WATCHED,
    HOLD_POLLED, /* the caller tests a collective, and probably does nothing else */
    HOLD_BLOCKED
};

/* A member that a wait has blamed, and for how long. */
struct blamed {
    int32_t member;
    bool was_silent;
    double seconds;
};

/* A place among the waits, or the askers, of one queue. */
struct queued {
    struct keyed entry;
    struct list ring; /* of them all, oldest first */
};

/* Its engine owns it, and the job's lock guards it. It starts zeroed. */
struct wait {
    struct list node;
    struct list by_hold; /* among the blocked or the polled waits, or else alone */
    struct keyed by_id;
    struct queued queued;
    struct group *group; /* null unless it is open; only the engine changes this */
    uint64_t id;
    double since, asked_at, unanswered_since;
    enum hold hold;
    bool peer_is_busy; /* with large receives, behind which a send waits its turn */
    struct edge edge;
    struct blame blame;
    double blamed_since;   /* when the blame last moved to another member */
    struct blamed earlier; /* the longest blamed before that */
};

/* The member that the blame is on, or -1 if it is on a link, a circle or nobody. */
static inline int32_t blame_culprit(const struct blame *blame)
{
    return blame->kind >= BLAME_SILENT && blame->kind < BLAME_BLOCKED ? blame->edge.member : -1;
}

/* What an engine sees of a call that stands still. */
struct stall {
    enum subject subject;
    uint64_t sequence;
    const char *call;
    int rank; /* that it waits for, or -1 for any */
    uint32_t route;
    bool link_is_suspect;
    enum hold hold;
    double since, timeout;
};

struct wait_news {
    bool is_new; /* it is about another stall than before */
    bool asked;  /* it has just sent a question */
    bool peer_is_busy;
    bool peer_is_absent; /* it has never been heard from, and refuses connections */
    double look_again;
};

/* Opens the wait or brings it up to date, and asks or gives up on an answer if that is due. */
struct wait_news wait_review(struct wait *wait, struct group *group, const struct stall *stall, double now);
void wait_close(struct wait *wait);

/* Whether the wait blames its own link. */
bool wait_blames_own_link(const struct wait *wait);

/* Whether some thread of the process is blocked in a call of another group, or polls one. */
bool group_is_held_up_elsewhere(struct group *group);

/* A member that has asked about a wait of its own lately. The job's lock guards it. */
struct asker {
    struct keyed entry; /* in the order of their latest questions */
    struct queued queued;
    int member;
    uint64_t group, wait, sequence;
    enum subject subject;
    double asked_at;
    uint64_t digest; /* of the latest answer */
};

void blame_init(struct job *job);
void blame_clear(struct job *job);

/* These need the job's lock. The question's sender is a member. */
void blame_take_question(struct job *job, const struct mail *mail);
void blame_take_answer(struct job *job, int member, struct frame frame, const uint8_t *body);

#endif
