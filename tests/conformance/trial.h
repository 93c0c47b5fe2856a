/* One checked all-reduce: its buffers, its data and everything that must hold afterwards. */
#ifndef XYLEM_TESTS_TRIAL_H
#define XYLEM_TESTS_TRIAL_H

#include "buffer.h"
#include "reference.h"
#include "spmd.h"

/* Type, operator and count must agree between ranks; the rest may differ. */
struct shape {
    xylem_type type;
    xylem_op op;
    size_t count;
    bool in_place;
    enum memory_kind in_kind, out_kind;
    size_t in_offset, out_offset;
};

struct trial {
    struct shape shape;
    struct dataset data;
    int rank;
    struct buffer in, out; /* the same buffer when in place */
    char description[256];
};

/* float32 sum, out of place, on aligned malloc memory. */
struct shape plain_shape(size_t count);

/* Data that no earlier call in this test used, and the same on all ranks if they make the same calls. */
struct dataset fresh_dataset(xylem_comm *comm, xylem_type type, xylem_op op);

void trial_prepare(struct trial *trial, xylem_comm *comm, struct shape shape);
void trial_start(struct trial *trial, xylem_comm *comm, xylem_request **request);

/* Checks the result, the input and the guards, and then releases the trial. */
void trial_check(struct trial *trial);
void trial_release(struct trial *trial);

/* All of the above, blocking. */
void check_allreduce(xylem_comm *comm, struct shape shape);

void assert_reduced(const struct dataset *data, const void *out, size_t count, const char *description);

#endif
