/* A communicator, as the public entry points see it. */
#ifndef XYLEM_COMM_H
#define XYLEM_COMM_H

#include "engine/waiting.h"

enum {
    MOST_TIMED_BYTES = 4 << 20
};

struct xylem_comm {
    struct engine *engine;
    int rank, size;
    int *previous_ranks; /* null unless a shrink made it */
    char transports[128];
};

/* `members` is null for the whole job. */
xylem_status comm_create(struct job *job, uint64_t id, const int *members, int size, struct link_cost network,
                         xylem_comm **out);
xylem_status comm_create_child(const xylem_comm *parent, uint64_t id, const int *members, int size,
                               xylem_comm **comm);

/* Leaves xylem_last_error() as it was. */
xylem_status comm_barrier(xylem_comm *comm, xylem_request **request);

/* Every member calls this, and all get the same figures, the members' slowness among them. */
xylem_status network_find_cost(struct job *job, struct link_cost *cost);

/* For network_find_cost, on the whole job: starts with transfers of `bytes`. The memory holds twice
 * MOST_TIMED_BYTES. */
xylem_status network_survey(xylem_comm *comm, uint8_t *memory, size_t bytes, struct link_cost *cost);

void comm_explain(const xylem_comm *comm);

#endif
