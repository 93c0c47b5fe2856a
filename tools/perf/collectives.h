/* What the benchmark must know of each collective. */
#ifndef PERF_COLLECTIVES_H
#define PERF_COLLECTIVES_H

#include "data.h"

/* One line of the report, as one rank runs it. */
struct trial {
    const struct collective *collective;
    xylem_comm *comm;
    int rank, ranks;
    size_t count; /* elements in one block */
    xylem_type type;
    xylem_op op;
    int root; /* -1 for a collective without one */
};

/* A buffer's size, in blocks of the call's count. */
enum extent {
    NO_BLOCKS,
    ONE_BLOCK,
    BLOCK_PER_RANK
};

struct collective {
    const char *name;
    enum extent input, output;
    bool reduces, has_root;
    xylem_status (*call)(const struct trial *trial, const void *in, void *out, xylem_request **request);
    /* What a block of this rank's output must hold. False where the collective leaves it undefined. */
    bool (*expect)(const struct trial *trial, size_t block, struct origin *origin);
    /* Bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
    double (*bus_factor)(int ranks);
};

/* Ends with a null name. */
extern const struct collective collectives[];

size_t extent_blocks(enum extent extent, int ranks);

/* Of the larger buffer, which is the one that sizes and bandwidths refer to. */
size_t trial_blocks(const struct trial *trial);
size_t trial_bytes(const struct trial *trial);

/* "none" where the collective has none. */
const char *trial_type_name(const struct trial *trial);
const char *trial_op_name(const struct trial *trial);

#endif
