/* Times and checks one trial on all ranks. */
#ifndef PERF_MEASURE_H
#define PERF_MEASURE_H

#include "bench.h"
#include "laps.h"

enum placement {
    OUT_OF_PLACE,
    IN_PLACE,
    PLACEMENTS
};

enum {
    NAME_BYTES = 64
};

/* One rank's totals over the timed calls, and the wrong elements of the checked ones. */
struct sample {
    uint64_t nanoseconds, bytes_sent, bytes_copied, wrong;
    uint64_t cpu_nanoseconds; /* with -C, the part that went into starting the calls */
};

struct measurement {
    struct sample *samples;        /* one for each rank; the caller provides the room */
    struct laps laps;              /* with -I; the caller opens it */
    bool taken;                    /* false for a placement that the collective lacks */
    double calls;                  /* that each sample covers */
    double microseconds;           /* for one call, averaged over ranks as -a says */
    double cpu_microseconds;       /* likewise, with -C */
    double algbw, busbw;           /* GB/s */
    double most_sent, most_copied; /* bytes for one call, on the busiest rank */
    bool checked;
    uint64_t wrong;                                     /* on all ranks together */
    char algorithm[NAME_BYTES], transports[NAME_BYTES]; /* as this rank saw them */
};

bool measure(struct bench *bench, const struct trial *trial, enum placement placement,
             struct measurement *result);

/* What the time column shows. */
double shown_microseconds(const struct options *options, const struct measurement *result);

uint64_t now_nanoseconds(void);

#endif
