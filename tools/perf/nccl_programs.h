/* The programs of nccl-tests, which the command stands in for when it is called by one of their names. */
#ifndef PERF_NCCL_PROGRAMS_H
#define PERF_NCCL_PROGRAMS_H

#include "measure.h"

#define NCCL_TESTS_RELEASE "2.19.6" /* whose flags, table and JSON these are */

/* What `all` means to nccl-tests, as far as xylem has it. */
enum {
    NCCL_TYPES = ((1 << TYPE_COUNT) - 1) & ~(1 << XYLEM_INT16 | 1 << XYLEM_UINT16),
    NCCL_OPS = 1 << XYLEM_SUM | 1 << XYLEM_PROD | 1 << XYLEM_MAX | 1 << XYLEM_MIN | 1 << XYLEM_AVG
};

extern const xylem_type nccl_type_order[TYPE_COUNT];
extern const xylem_op nccl_op_order[OP_COUNT];

struct program {
    const char *name;
    const char *usual;                /* the name of its row in `collectives` */
    const struct collective *special; /* or one that is not there */
    bool shows_ops;                   /* has a line for each operator, though it reduces nothing */
    bool blank_op;                    /* in place of "none" */
    bool unchecked_in_place;
};

/* Null if the name is not one of theirs. It may have a suffix, as in all_reduce_perf_mpi. */
const struct program *find_program(const char *name);
const struct collective *program_collective(const struct program *program);

/* Reads NCCL_TESTS_*, and complains of a value that it cannot follow. */
bool read_nccl_variables(struct options *options);

/* Whether the run fails the test of NCCL_TESTS_MIN_BW. */
bool is_too_slow(const struct options *options, double mean_busbw);

/* What the table and the JSON both show. */

const char *program_op_name(const struct program *program, const struct trial *trial);
bool shows_wrong(const struct program *program, const struct measurement *result, enum placement placement);

#define DEVICE_BUS "0000:00:00"
#define DEVICE_NAME "CPU (xylem %s)"

/* The bytes of a rank's host name before its domain. */
int short_host_length(const struct identity *identity);

#endif
