/* Calls on words that differ by rank, index and seed. A rank gives up if a success has a wrong one. */
#ifndef XYLEM_TESTS_WORK_H
#define XYLEM_TESTS_WORK_H

#include "job.h"

enum collective {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    SCATTER,
    GATHER,
    ALLGATHER,
    ALLTOALL,
    BARRIER,
    COLLECTIVES
};

enum {
    SMALL = 16,     /* words that travel in a slot on every transport */
    LARGE = 1 << 15 /* words that do so on none */
};

/* A communicator, and the id of each of its ranks. */
struct team {
    xylem_comm *comm;
    int ids[MOST_RANKS];
};

struct work {
    enum collective collective;
    size_t count; /* of each rank's share */
    int root;
    uint64_t seed;
    bool allocated;   /* by xylem_mem_alloc, and not by malloc */
    struct team team; /* left empty for the rank's own communicator */

    uint32_t *in, *out;
    xylem_request *request;
};

struct team team_of_rank(const struct rank *self);

uint32_t work_word(uint64_t seed, int id, size_t index);
void work_fill(uint32_t *words, size_t count, uint64_t seed, int id);

/* The same on every rank, for one seed. */
struct work work_at_random(uint64_t seed, int ranks);

xylem_status work_run(struct rank *self, struct work work);
xylem_status work_start(struct rank *self, struct work *work);
xylem_status work_wait(struct rank *self, struct work *work); /* after a start that succeeded */

/* Every rank sends a few messages to one peer, and receives as many from another, in the opposite order. */
xylem_status work_exchange(const struct rank *self, const struct team *team, uint64_t seed);

/* Leaves the first failure in `self->call`. The rank reaches stage 2 once its links are open. */
void work_until_failure(struct rank *self);

#endif
