/* Keeps the first failure of each process, since one failure brings on others.
 *
 * A rank whose call fails in one group soon aborts its other groups, or exits. Its contacts have heard its
 * first failure by then, so their errors can give that too. */
#ifndef XYLEM_CAUSES_H
#define XYLEM_CAUSES_H

#include "control/job.h"

/* This process has had a failure, which becomes its cause unless it has one. */
void causes_note_own(struct job *job, const char *text);

/* The same, briefly, for a wait that it has given up with no error. */
void causes_note_delay(struct job *job, const char *text);

/* This process has recovered. */
void causes_withdraw_own(struct job *job);

/* This process has destroyed a communicator that had failed. */
void causes_let_own_fade(struct job *job);

/* Adds the member's cause, if it has one, to the thread's last error. */
void causes_add_to_error(struct job *job, int member);
void cause_add_to_error(const char *cause);

/* These need the job's lock. The first gives "" for none. */
const char *cause_of(const struct job *job, int member);
void causes_take(struct job *job, int member, const char *text, size_t bytes, uint64_t milliseconds);
void causes_clear(struct job *job);

#endif
