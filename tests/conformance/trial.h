/* One checked collective: its buffers, its data and everything that must hold afterwards. */
#ifndef XYLEM_TESTS_TRIAL_H
#define XYLEM_TESTS_TRIAL_H

#include "buffer.h"
#include "cases.h"
#include "reference.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

enum {
    MOST_RANKS = 64
};

enum collective {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    SCATTER,
    GATHER,
    ALLGATHER,
    ALLTOALL,
    REDUCE_SCATTERV,
    SCATTERV,
    GATHERV,
    ALLGATHERV,
    ALLTOALLV,
    COLLECTIVES
};

struct shape {
    /* These must agree between ranks. */
    enum collective collective;
    xylem_type type;
    xylem_op op;
    int root;
    size_t count;  /* of one share; an uneven form draws its counts, from 0 to this */
    uint64_t seed; /* of the data and the uneven counts; 0 takes the case's next */

    /* These may differ. */
    bool in_place;
    enum memory_kind in_kind, out_kind;
    size_t in_offset, out_offset;
};

/* The input or the output. One that is not divided has a single share, and one that is not used has none. */
struct side {
    int shares;
    size_t counts[MOST_RANKS], offsets[MOST_RANKS];
    bool packed;          /* the call is given null offsets */
    unsigned char *data;  /* in place, it may lie in the other side's buffer */
    struct buffer buffer; /* its own, if it has one */
    struct buffer wanted; /* all that the buffer must hold afterwards, gaps included */
};

struct trial {
    struct shape shape;
    struct dataset data;
    int rank;
    struct side in, out;
    char description[256];
};

/* All-reduce of float32 by sum, out of place, on aligned malloc memory. */
struct shape plain_shape(size_t count);

bool has_shares(enum collective collective);
struct dataset fresh_dataset(xylem_comm *comm, xylem_type type, xylem_op op);

void trial_prepare(struct trial *trial, xylem_comm *comm, struct shape shape);
void trial_start(struct trial *trial, xylem_comm *comm, xylem_request **request);

/* Checks the result, the input, the gaps and the guards, and then releases the trial. */
void trial_check(struct trial *trial);
void trial_release(struct trial *trial);

/* All of the above, blocking. */
void check_collective(xylem_comm *comm, struct shape shape);

void assert_reduced(const struct dataset *data, const void *out, size_t count, const char *description);
void assert_same(xylem_type type, const void *got, const void *wanted, size_t count, const char *what,
                 const char *description);

/* Values of all magnitudes, whose sum depends on the order of the additions. */
uint64_t inexact_bits(xylem_type type, int rank, size_t index);

#endif
