/* How a thread with nothing to do waits: it spins, then gives way, then sleeps. */
#ifndef XYLEM_PATIENCE_H
#define XYLEM_PATIENCE_H

#include "util/clock.h"
#include "util/system.h"

#include <poll.h>
#include <sched.h>

/* Zeroed whenever there is progress. */
struct patience {
    unsigned passes;
    bool has_yielded;
    double idle_since;
};

/* Adds up the spells in which nothing moved, each from its first reading of the clock. A call that is
 * answered before then never touches it. */
struct stopwatch {
    double seconds, read_at;
};

static inline void stopwatch_advance(struct stopwatch *stopwatch, double now)
{
    stopwatch->seconds += now - stopwatch->read_at;
    stopwatch->read_at = now;
}

enum {
    BRIEF_NAP_MILLISECONDS = 1,
    PASSES_BETWEEN_CLOCKS = 64
};

/* A GPU's flag wakes nobody, and a stream is held until it is seen. */
static inline void patience_sleep(struct pollfd *descriptors, size_t count, int milliseconds, bool very_brief)
{
    const struct timespec moment = {.tv_nsec = 30000};
    if (very_brief)
        ppoll(descriptors, count, &moment, NULL);
    else
        poll(descriptors, count, milliseconds);
}

/* Lets a moment pass. False once it is time to sleep. */
bool patience_pause(struct patience *patience, bool crowded, struct stopwatch *waiting);

#endif
