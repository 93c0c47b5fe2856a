/* A clock that is cheap to read, and exact only to a few milliseconds. */
#ifndef XYLEM_TRANSPORT_CLOCK_H
#define XYLEM_TRANSPORT_CLOCK_H

#include <stdint.h>
#include <time.h>

/* The coarse clock is read without a system call, whatever the host's clock source. */
static inline int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif
