/* The clock that counts only time in which this process could run. */
#include "util/clock.h"

#include <stdatomic.h>

static const double longest_sleep_seconds = 0.1, longest_gap_seconds = 0.25;

/* Readings closer together than this are not recorded, so that spinning threads share no cache line. */
static const double resolution_seconds = 0.01;

static _Atomic double skipped, latest;

double clock_awake(void)
{
    for (;;) {
        /* In this order, a thread that is held up between the readings sees no gap that is not there. */
        double real = clock_now(), skip = skipped, before = latest;
        double now = real - skip, excess = now - before - longest_gap_seconds;
        if (excess > resolution_seconds) {
            atomic_compare_exchange_strong(&skipped, &skip, skip + excess);
            continue;
        }
        if (now > before + resolution_seconds)
            atomic_compare_exchange_strong(&latest, &before, now);
        return fmax(now, before);
    }
}

int milliseconds_until(double deadline)
{
    if (deadline == INFINITY)
        return -1;
    return (int)ceil(fmin(fmax(deadline - clock_awake(), 0), longest_sleep_seconds) * 1e3);
}
