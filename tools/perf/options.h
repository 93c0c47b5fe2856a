/* The command line. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "collectives.h"

#include <stdio.h>

/* Both are numbered as -R and -a number them. */
enum memory_kind {
    MEMORY_MALLOC,
    MEMORY_REGISTERED,
    MEMORY_ALLOCATED,
    MEMORY_KINDS
};

enum average {
    AVERAGE_RANK_0,
    AVERAGE_MEAN,
    AVERAGE_MIN,
    AVERAGE_MAX,
    AVERAGE_KINDS
};

enum {
    ALGORITHM_AUTO = 0,
    ALGORITHMS = 9
};

extern names algorithm_choices[ALGORITHMS];
extern names memory_names[MEMORY_KINDS];
extern names average_names[AVERAGE_KINDS];

struct options {
    const struct collective *collective; /* null for `links` */
    size_t min_bytes, max_bytes, step_bytes;
    int step_factor; /* above 1, it replaces step_bytes */
    int iterations, warmups, checks;
    int aggregated;      /* calls in flight in each iteration */
    int cycles;          /* 0 for no end */
    unsigned types, ops; /* a bit for each one chosen */
    unsigned algorithms; /* likewise, of those to compare; 0 leaves the setting alone */
    int root;            /* or ALL_RANKS */
    enum average average;
    enum memory_kind memory;
    const char *timeout;   /* or null */
    const char *json_path; /* or null */
};

enum parse_outcome {
    PARSE_RUN,
    PARSE_ANSWERED, /* --help or --version */
    PARSE_REFUSED
};

enum parse_outcome parse_options(int argc, char **argv, struct options *options);

void print_usage(FILE *to);

/* Prints one line to standard error, and returns false. */
__attribute__((format(printf, 1, 2))) bool complain(const char *format, ...);

#endif
