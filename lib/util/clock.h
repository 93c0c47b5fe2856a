/* Time in seconds. A deadline is a time on the awake clock, or INFINITY. */
#ifndef XYLEM_CLOCK_H
#define XYLEM_CLOCK_H

#include <math.h>
#include <time.h>

/* For measuring how long something takes. */
static inline double clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* For deadlines. It nearly stands still while the process is stopped, frozen or starved, since it advances by
 * at most a quarter of a second between two readings. So whoever holds a deadline has to keep reading it,
 * which sleeping for milliseconds_until() sees to. */
double clock_awake(void);

/* A timeout for poll(). The sleep may end before a finite deadline, so call it in a loop. */
int milliseconds_until(double deadline);

#endif
