/* A communicator's place in the control layer: which members its ranks are, and the mail between them. */
#ifndef XYLEM_GROUP_H
#define XYLEM_GROUP_H

#include "control/job.h"

#include <stdatomic.h>

enum mail_kind {
    /* For a group. The frame's subject is its id, and its origin comes before the body. */
    MAIL_LINK_NOTE = MESH_FIRST_KIND,
    MAIL_PARTED,   /* the sender's group has closed; from the job itself, the body is an enum parting */
    MAIL_GREETING, /* draws out the news, if the group has failed or closed at its receiver */
    MAIL_LEAVING,
    MAIL_FAILURE,
    MAIL_CLAIM,
    MAIL_TAKEN,       /* how many messages the sender has taken from the receiver's channel */
    MAIL_UNDELIVERED, /* answers that, with the same number, if more were sent */
    MAIL_AGREEMENT,
    MAIL_OUTSIDE, /* answers AGREEMENT: the sender is alive, but no thread of its is agreeing */
    MAIL_QUESTION,

    /* For the process. */
    MAIL_ANSWER,
    MAIL_PING,  /* asks for nothing but the mesh's acknowledgement */
    MAIL_DEATH, /* the subject is a member whose death is proved */
    MAIL_CAUSE, /* the text of the sender's first failure; the subject is for how many milliseconds it holds
                 */
    MAIL_CENSUS,
    MAIL_CENSUS_REPORT,
    MAIL_KINDS_END,

    MAIL_LINK_DOWN /* from this process to its own groups; the body is a struct device_pair */
};

enum {
    GROUP_WHOLE_JOB,
    GROUP_MEASURING,
    GROUP_PROVING /* and one more for each further transport */
};

enum {
    GROUP_NAME_BYTES = 64
};

enum birth {
    BIRTH_START_UP,
    BIRTH_SPLIT,
    BIRTH_SHRINK,
    BIRTH_SUBGROUP,
    BIRTH_LATE_SUBGROUP /* by a rank that had already called shrink on the parent */
};

/* How a group came to be. From it, a member that lacks the group can tell whether it ever will have it. */
struct origin {
    uint64_t parent, birth;
    uint64_t occasion, which; /* a split's call and color, or a subgroup's number and series */
};

/* What all ranks of a new group work out alike. */
struct charter {
    uint64_t id;
    struct origin origin;
    char name[GROUP_NAME_BYTES]; /* empty for the whole job */
    const int *members;          /* null for the whole job */
    int size;
};

/* The body of MAIL_FAILURE. */
struct failure {
    uint32_t status;
    char text[ERROR_TEXT_BYTES];
    int32_t witness, other_end; /* two different ranks, if the first saw their link fail */
};

struct mail {
    struct list node;   /* in a mailbox */
    struct keyed early; /* or else in the job's early mail */
    uint64_t group;
    struct origin origin;
    int from; /* a rank; while the mail is early, a member */
    uint32_t kind, bytes;
    _Alignas(uint64_t) uint8_t body[];
};

struct group {
    struct list node;
    struct keyed by_id;
    struct job *job;
    uint64_t id;
    struct origin origin;
    char name[GROUP_NAME_BYTES];
    int rank, size;
    int *member_of_rank;
    int *ranks_by_member; /* its ranks, in the order of their members */

    /* The job's lock guards the mailbox. `alert` is called under it, and must not block. */
    struct list mailbox;
    _Atomic bool has_mail, lost_mail;
    void (*alert)(void *context);
    void *context;

    /* What the control thread needs to answer for the engine, which may be busy. */
    _Atomic uint64_t latest_call;
    _Atomic unsigned bodies; /* large receives that are running */
    _Atomic bool agreeing;
    _Atomic xylem_status failure; /* set once, after its text */
    const char *failure_text;

    /* What decides whether a child can still be built. The job's lock guards it. */
    unsigned building; /* splits and subgroups that are under way */
    void *series;      /* see series.h */
    uint64_t unrecorded_series;
    bool shrinking, has_called_shrink;
    struct failure shrink_failure; /* of the latest shrink; its status is OK if there was none */
};

/* The group holds on to the job. */
xylem_status group_open(struct group *group, struct job *job, const struct charter *charter);

/* Lets go of the job. The group can still number its ranks until it is freed. */
void group_close(struct group *group);
void group_free(struct group *group);

/* -1 for a member outside the group. */
int group_rank_of(const struct group *group, int member);

/* The id that all of a child's ranks work out alike. */
uint64_t origin_id(struct origin origin);

/* If memory runs out, this returns false and sets `lost_mail`. */
bool group_send(struct group *group, int rank, enum mail_kind kind, const void *body, size_t bytes);

/* Ranks 1, 2, 4, 16, 64 and so on apart stay in contact, so that news gets round any few that fail. */
bool are_neighbours(int rank, int other, int size);

static inline bool group_is_neighbour(const struct group *group, int rank)
{
    return are_neighbours(group->rank, rank, group->size);
}

/* A neighbour, or another rank whose process is a contact of this one. */
bool group_is_in_touch(const struct group *group, int rank);

/* Null if this member has no such group now. The job's lock must be held. */
struct group *group_find(struct job *job, uint64_t id);

/* False, with nothing copied, unless the body has exactly this length. */
bool mail_read(const struct mail *mail, void *body, size_t bytes);

/* The caller frees it. Null if there is none. */
struct mail *group_take_mail(struct group *group);

/* Messages name a rank by its number in the job. In any other group, its number there follows. */
struct rank_name {
    char text[sizeof(struct phrase) + GROUP_NAME_BYTES];
};

/* "rank 5 (node07, pid 3141) [rank 1 of row]" */
struct rank_name member_name(const struct job *job, int member, const char *group_name, int rank);
struct rank_name group_name_rank(const struct group *group, int rank);

/* "rank 5 [rank 1 of row]" */
struct phrase member_number(int member, const char *group_name, int rank);
struct phrase group_number_rank(const struct group *group, int rank);

#endif
