/* The times of single iterations, for -I. */
#ifndef PERF_LAPS_H
#define PERF_LAPS_H

#include "bench.h"

struct laps {
    uint64_t *own; /* nanoseconds for each iteration; null without -I */
    /* The rest is on rank 0 only. An iteration counts as long as its slowest rank took. */
    uint64_t *all;                                      /* every rank's `own`, in rank order */
    double *sorted;                                     /* room to find the percentiles */
    double least, most, mean, p50, p95, p99, deviation; /* microseconds for one call */
    double variation;                                   /* the deviation, as a percentage of the mean */
};

/* These do nothing without -I. The laps start zeroed; close them whether or not they opened. */
bool laps_open(const struct bench *bench, struct laps *laps);
bool laps_gather(const struct bench *bench, struct laps *laps);
void laps_close(struct laps *laps);

/* For one call of an iteration, on one rank or on the slowest of ALL_RANKS. */
double lap_microseconds(const struct bench *bench, const struct laps *laps, int rank, int lap);

#endif
