/* Remembers members to which this one's data link keeps failing, although their control connection works.
 *
 * Such a rank answers every shrink, so without this a job would shrink for ever and lose nobody. */
#ifndef XYLEM_SUSPECTS_H
#define XYLEM_SUSPECTS_H

#include "control/group.h"

/* The link has broken a communicator during this call. One that had carried nothing is likelier to be at
 * fault. */
void suspects_add(struct job *job, int member, uint64_t call, bool link_had_worked, double timeout);

/* The other end has seen the link fail before it carried anything. That counts only where this end has seen a
 * failure too, since a shrink spares the end that reports a cut. */
void suspects_confirm(struct job *job, int member, double timeout);

/* Whether the link has failed in the same way so often, and for so long, that one end has to go. */
bool suspects_is_cut_off(struct job *job, int member, double seconds);

/* The group has been shrunk, so its suspects' links get a new start. */
void suspects_note_shrink(const struct group *group);

void suspects_clear(struct job *job);

#endif
