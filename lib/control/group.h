/* A communicator's place in the control layer: which members its ranks are, and the mail between them. */
#ifndef XYLEM_GROUP_H
#define XYLEM_GROUP_H

#include "control/job.h"

#include <stdatomic.h>

enum mail_kind {
    MAIL_LINK_NOTE = MESH_FIRST_KIND,
    MAIL_PARTED,   /* the sender's group has closed; from the mesh itself, the body is an enum parting */
    MAIL_GREETING, /* only opens the connection to a neighbour */
    MAIL_LEAVING,
    MAIL_FATE,
    MAIL_FAILURE,
    MAIL_QUESTION,
    MAIL_ANSWER,
    MAIL_AGREEMENT
};

enum {
    GROUP_WHOLE_JOB,
    GROUP_MEASURING
};

struct mail {
    struct list node;
    uint64_t group;
    int from; /* a rank; while the mail is early, a member */
    uint32_t kind, bytes;
    _Alignas(uint64_t) uint8_t body[];
};

struct group {
    struct list node;
    struct job *job;
    uint64_t id;
    int rank, size;
    int *member_of_rank;
    int *rank_of_member; /* -1 for those outside */

    /* The job's lock guards the mailbox. `alert` is called under it, and must not block. */
    struct list mailbox;
    _Atomic bool has_mail, lost_mail;
    void (*alert)(void *context);
    void *context;
};

/* `members` is null for the whole job. The group holds on to the job. */
xylem_status group_open(struct group *group, struct job *job, uint64_t id, const int *members, int size);
void group_close(struct group *group);

/* An id that the child's ranks work out alike, from what sets it apart from the parent's other children. */
uint64_t group_child_id(const struct group *parent, uint64_t occasion, uint64_t which);

/* From now on, mail is delivered. */
void group_listen(struct group *group, void (*alert)(void *context), void *context);

void group_stop_listening(struct group *group);

void group_send(const struct group *group, int rank, enum mail_kind kind, const void *body, size_t bytes);

/* Ranks a power of two apart keep a connection, so each death is seen, and news gets round any few that fail.
 */
bool group_is_neighbour(const struct group *group, int rank);

/* A neighbour, or another rank whose process has a connection to this one. */
bool group_is_in_touch(const struct group *group, int rank);

/* False, with nothing copied, unless the body has exactly this length. */
bool mail_read(const struct mail *mail, void *body, size_t bytes);

/* The caller frees it. Null if there is none. */
struct mail *group_take_mail(struct group *group);

/* "rank 5 (node07, pid 3141)" */
struct phrase group_name_rank(const struct group *group, int rank);

/* For job.c. The context is the job. */
void groups_receive(void *context, int member, struct frame frame, const uint8_t *body);
void groups_parted(void *context, int member, enum parting parting);
void mail_free_all(struct list *mailbox);

#endif
