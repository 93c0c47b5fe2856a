/* Works out from a snapshot who holds up the job. */
#ifndef INFO_CULPRITS_H
#define INFO_CULPRITS_H

#include "ranks.h"
#include "snapshot.h"

/* The gravest come first. */
enum fault {
    FAULT_DEAD,
    FAULT_SILENT,
    FAULT_LEFT,
    FAULT_DEADLOCK,
    FAULT_UNREACHABLE, /* it answers the question, but nothing passes between it and a rank that waits */
    FAULT_LATE,
    FAULT_COUNT
};

extern const char *const fault_names[FAULT_COUNT];

struct culprit {
    enum fault fault;
    struct ranks members; /* one rank, or a deadlock's in the order in which they wait for each other */
    struct ranks held_up;
    const struct stall *witness; /* the call that is nearest to it */
};

struct culprits {
    struct culprit *items; /* by fault, and then by how many ranks they hold up */
    size_t count;
    const struct stall **circling; /* for each rank, the call by which it may be in a deadlock, or null */
};

struct culprits culprits_find(const struct snapshot *snapshot);
void culprits_destroy(struct culprits *culprits);

#endif
