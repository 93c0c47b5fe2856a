/* The command line. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "collectives.h"

#include <stdio.h>

/* These are numbered as -R, -a and -z number them. */
enum memory_kind {
    MEMORY_MALLOC,
    MEMORY_REGISTERED,
    MEMORY_ALLOCATED,
    MEMORY_CUDA, /* has no number, since nccl-tests may give the next one a meaning */
    MEMORY_KINDS
};

enum average {
    AVERAGE_RANK_0,
    AVERAGE_MEAN,
    AVERAGE_MIN,
    AVERAGE_MAX,
    AVERAGE_KINDS
};

enum blocking {
    BLOCKING_NONE,
    BLOCKING_BARRIER,         /* each call ends, and a barrier follows, before the next starts */
    BLOCKING_WAIT,            /* the same without the barrier */
    BLOCKING_UNTIMED_BARRIER, /* a barrier follows each iteration, and is not timed */
    BLOCKING_KINDS
};

/* A rank's group is its number, combined with the operand. */
struct split {
    char operation; /* one of & | % /, or 0 if all ranks are one group */
    int operand;
};

enum {
    ALGORITHM_AUTO = 0,
    ALGORITHMS = 9,
    NO_EXPECTED_BUSBW = -1
};

extern names algorithm_choices[ALGORITHMS];
extern names memory_names[MEMORY_KINDS];
extern names average_names[AVERAGE_KINDS];

struct options {
    const struct program *program; /* of nccl-tests, if the command was called by its name; or null */
    const char *called_as;
    char **words;                        /* the whole command line, ending with null */
    const struct collective *collective; /* null for `links` and `check` */
    bool checks_all;                     /* the command is `check` */
    int seconds;                         /* that `check` aims to take */
    double transfer_seconds;             /* a link's transfers grow until one takes this long */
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
    enum blocking blocking;
    int unalign; /* elements by which the buffers are moved */
    bool cpu_time, timestamps, memory_usage;
    bool laps; /* whether each iteration is timed too */
    int skipped_laps;
    bool parallel_init; /* only reported, since ranks always start side by side */
    struct split split;
    struct traffic traffic;
    double expected_busbw; /* GB/s, or NO_EXPECTED_BUSBW */
    const char *timeout;   /* or null */
    const char *json_path; /* or null */
};

enum {
    EXIT_USAGE = 2
};

enum parse_outcome {
    PARSE_RUN,
    PARSE_ANSWERED, /* --help or --version */
    PARSE_REFUSED
};

/* The caller frees the traffic's matrix, whatever the outcome. */
enum parse_outcome parse_options(int argc, char **argv, struct options *options);

void print_usage(FILE *to);

/* Prints one line to standard error, and returns false. */
__attribute__((format(printf, 1, 2))) bool complain(const char *format, ...);

/* The text of the first such line, or "". Later ones mostly follow from it. */
const char *first_complaint(void);

#endif
