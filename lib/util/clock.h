/* Monotonic time in seconds. A deadline is such a time, or INFINITY. */
#ifndef XYLEM_CLOCK_H
#define XYLEM_CLOCK_H

#include <math.h>
#include <time.h>

static inline double clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A timeout for poll(), rounded up so that the deadline has passed when it ends. */
static inline int milliseconds_until(double deadline)
{
    const double longest = 3600e3;
    return (int)fmin(fmax(ceil((deadline - clock_now()) * 1e3), 0), longest);
}

#endif
