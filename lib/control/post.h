/* Sorts a job's mail to its groups, and answers for those that have failed, have closed or are not built yet.
 */
#ifndef XYLEM_POST_H
#define XYLEM_POST_H

#include "control/group.h"

/* From now on the group gets its mail. */
void post_open(struct group *group, void (*alert)(void *context), void *context);
void post_close(struct group *group);

/* The group has failed. The text lasts as long as the group. */
void post_mark_failed(struct group *group, xylem_status status, const char *text);

/* This member could not build the group and never will, for the reason in the thread's last error. */
void post_abandon(struct job *job, uint64_t id, xylem_status status);

/* The first two enclose a split or a subgroup. A shrink's failure is in the thread's last error. */
void post_begin_child(struct group *parent);
void post_end_child(struct group *parent);
void post_begin_shrink(struct group *parent);
void post_end_shrink(struct group *parent, xylem_status status);

/* Gives mail that concerns the member to every group that has not failed. It is from rank -1 in those that
 * lack the member. The job's lock must be held. */
void post_to_own_groups(struct job *job, int member, enum mail_kind kind, const void *body, size_t bytes);

/* The mesh's calls. The context is the job. */
void post_receive(void *context, int member, struct frame frame, const uint8_t *body);
void post_parted(void *context, int member, enum parting parting);

/* Frees what the job holds for its mail. */
void post_clear(struct job *job);

#endif
