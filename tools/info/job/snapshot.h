/* What the ranks of one job say of themselves when they are asked. All ranks here are the job's. */
#ifndef INFO_SNAPSHOT_H
#define INFO_SNAPSHOT_H

#include "util/text.h"

enum {
    NO_RANK = -1,
    SNAPSHOT_LINE_BYTES = 1 << 14 /* a longer line is cut, which costs only the end of its last field */
};

enum need {
    NEED_POSTED,
    NEED_WATCHING,
    NEED_WAITING,
    NEED_COUNT
};

enum cause {
    CAUSE_UNKNOWN,
    CAUSE_SILENT,
    CAUSE_LATE,
    CAUSE_UNMATCHED,
    CAUSE_BLOCKED,
    CAUSE_DEADLOCK,
    CAUSE_COUNT
};

enum presence {
    PRESENCE_SILENT,
    PRESENCE_ANSWERED,
    PRESENCE_LEFT,
    PRESENCE_DEAD,
    PRESENCE_COUNT
};

extern const char *const need_names[NEED_COUNT];
extern const char *const cause_names[CAUSE_COUNT];
extern const char *const presence_names[PRESENCE_COUNT];

/* A call that stands still, or a communicator that has failed. */
struct stall {
    int rank;
    char *group_id, *group_name;
    char *what;    /* the call, or the failure's status */
    char *account; /* the library's sentence on it */

    bool is_failure; /* if so, the rest is unused */
    int rank_in_group;
    double seconds;
    int awaited, blamed; /* or NO_RANK */
    enum need need;
    enum cause cause;
};

/* A link that has failed at some time, as one of its ends tells it. */
struct link_state {
    int rank, peer;
    char *device, *peer_device, *cause;
    bool is_down;
    double seconds; /* for which it has been down, or up again */
    int failures;
};

struct rank_state {
    char *host; /* or null */
    int pid;
    enum presence presence;
    struct stall *stalls;
    size_t stall_count;
    int lines_due; /* of an answer that has begun */
};

struct snapshot {
    int version; /* 0 until the first line has come */
    int size, asked_rank;
    struct rank_state *ranks; /* null until the first line of a known version has come */
    int silent_count;
    struct link_state *links; /* once finished, those that are down come first */
    size_t link_count;
    bool cut_short; /* the process hung up, so a silent rank may only have lacked the time */

    char line[SNAPSHOT_LINE_BYTES];
    size_t line_bytes;
};

#define each_stall(item, state)                                                                              \
    for (const struct stall *(item) = (state)->stalls;                                                       \
         (item) != NULL && (item) < (state)->stalls + (state)->stall_count; (item)++)

/* Takes the next bytes of the stream, which may end within a line. */
void snapshot_take(struct snapshot *snapshot, const char *bytes, size_t count);

bool snapshot_is_whole(const struct snapshot *snapshot);

/* Drops the answers that did not come in full, and keeps one end's account of each link. */
void snapshot_finish(struct snapshot *snapshot);

void snapshot_destroy(struct snapshot *snapshot);

/* A send or a receive may be posted long before its match, in a job that is well. */
static inline bool stall_is_harmless(const struct stall *stall)
{
    return !stall->is_failure && stall->need == NEED_POSTED &&
           (stall->cause == CAUSE_UNKNOWN || stall->cause == CAUSE_UNMATCHED);
}

/* Every rank answers or is gone, no communicator has failed, and no call is held up. */
bool snapshot_is_well(const struct snapshot *snapshot);

#endif
