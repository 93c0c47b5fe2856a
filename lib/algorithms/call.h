/* One operation as its caller asked for it, without the buffers. */
#ifndef XYLEM_CALL_H
#define XYLEM_CALL_H

#include <xylem.h>

/* These numbers travel in signatures. */
enum operation {
    OPERATION_ALLREDUCE,
    OPERATION_BARRIER,
    OPERATION_REDUCE,
    OPERATION_REDUCE_SCATTER,
    OPERATION_BROADCAST,
    OPERATION_SCATTER,
    OPERATION_GATHER,
    OPERATION_ALLGATHER,
    OPERATION_ALLTOALL,
    OPERATION_REDUCE_SCATTERV,
    OPERATION_ALLGATHERV,
    OPERATION_SCATTERV,
    OPERATION_GATHERV,
    OPERATION_ALLTOALLV,
    OPERATION_SPLIT,
    OPERATION_SEND,
    OPERATION_RECV,
    OPERATION_COUNT
};

/* The part of a buffer that belongs to one rank, in elements. */
struct share {
    uint64_t offset, count;
};

struct call {
    enum operation operation;
    xylem_type type;
    xylem_op op;
    int root; /* for a send or a receive, the peer */
    uint64_t
        count; /* of the message, or of one rank's share; in an uneven form, the largest share known here */
    bool in_place;
    bool on_gpu; /* so each slice must fit a bounce buffer */

    /* An uneven form's shares of its input and output, by rank. Null where a buffer is not divided. */
    const struct share *shares[2];
};

/* In a pairwise call, what a rank sends to a peer, or receives from it. */
uint64_t call_pair_count(const struct call *call, bool sends, int rank, int peer);

struct operation_facts {
    const char *name;
    enum operation runs_as; /* the operation whose algorithms it uses */
    bool reduces, rooted;
    bool uneven;
    bool pairwise; /* only the two ends of a transfer know its count */
};

extern const struct operation_facts operations[OPERATION_COUNT];

#endif
