/* Works out the blame for a wait from the answer of the member that it waits for. */
#ifndef XYLEM_CHAIN_H
#define XYLEM_CHAIN_H

#include "control/blame.h"

/* The frame's subject is the asker's wait. Most of it is usually empty, so it travels without its final
 * zeros. */
struct answer {
    uint32_t kind; /* how the sender stands to the call: UNBUILT, LATE, UNMATCHED or BLOCKED */
    uint16_t is_busy;
    uint16_t is_held_up; /* by a wait of its own, whose blame follows; otherwise that holds only a cause */
    uint64_t latest;
    struct blame blame;
};

bool chain_is_sound(const struct job *job, const struct answer *answer);
void chain_apply(struct wait *wait, const struct answer *answer);
void chain_set_blame(struct wait *wait, struct blame blame);

#endif
