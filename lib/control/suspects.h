/* Remembers members to which this one's data link keeps failing, although their control connection works.
 *
 * Such a rank answers every shrink, so without this a job would shrink for ever and lose nobody. */
#ifndef XYLEM_SUSPECTS_H
#define XYLEM_SUSPECTS_H

#include "control/job.h"

/* The link has broken a communicator during this call. One that had carried nothing is likelier to be at
 * fault. */
void suspects_add(struct job *job, int member, uint64_t call, bool link_had_worked);

/* Whether the link has failed in the same way in so many communicators that one end has to go. */
bool suspects_is_cut_off(struct job *job, int member);

/* This member has survived a shrink. */
void suspects_count_shrink(struct job *job);

void suspects_clear(struct job *job);

#endif
