/* Copies data into memory that a peer on this host will read, with whichever stores are quicker at present.
 */
#ifndef XYLEM_STAGER_H
#define XYLEM_STAGER_H

#include <stdbool.h>
#include <stddef.h>

/* A block's lines are in the cache of the peer that last read it. Where the two cores share no cache, taking
 * them back costs three times what stores that bypass the cache do. A virtual machine neither tells which
 * cores those are nor keeps them, so the copies are timed. Starts zeroed. */
struct stager {
    double seconds_per_byte[2]; /* with ordinary stores and with streaming ones; 0 until tried */
    unsigned copies;
};

void stager_copy(struct stager *stager, void *to, const void *from, size_t bytes);

/* Whether the next copy streams. Now and then it tries the slower way. */
bool stager_choose(struct stager *stager);
void stager_learn(struct stager *stager, bool streamed, double seconds_per_byte);

#endif
