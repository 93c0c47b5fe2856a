/* A communicator, as the public entry points see it. */
#ifndef XYLEM_COMM_H
#define XYLEM_COMM_H

#include "engine/waiting.h"
#include "gpu/gpu.h"
#include "tuning/survey.h"

struct xylem_comm {
    struct engine *engine;
    int rank, size;
    unsigned shrinks;            /* between this communicator and the one that... */
    char stem[GROUP_NAME_BYTES]; /* ...has this name */

    /* A view is a copy of its communicator, with these set. It may last longer, and keeps the engine. */
    bool is_view, is_on_gpu;
    void *stream;
};

/* Whether a communicator can be made from this one. */
static inline xylem_status comm_check_parent(const xylem_comm *comm)
{
    TRY(engine_check_owner(comm->engine));
    return comm->engine->group.job ? XYLEM_OK
                                   : fail(XYLEM_ERR_ABORTED, "this view's communicator was destroyed");
}

static inline xylem_status comm_run(xylem_comm *comm, struct xylem_request *wanted, xylem_request **handle)
{
    return comm->is_on_gpu ? gpu_run(comm->engine, comm->stream, wanted, handle)
                           : engine_run(comm->engine, wanted, handle);
}

xylem_status comm_read_settings(const xylem_config *config, struct settings *settings);

/* Makes a job, and the communicator of all its members. */
xylem_status comm_start_job(const struct settings *settings, xylem_comm **comm);

xylem_status comm_create(struct job *job, const struct charter *charter, struct link_cost network,
                         xylem_comm **out);
xylem_status comm_create_child(const xylem_comm *parent, const struct charter *charter, xylem_comm **comm);

/* Tells the child's other ranks that this one will never build it, for the reason in the thread's last error.
 */
xylem_status comm_abandon_child(const xylem_comm *parent, const struct charter *charter, int rank,
                                xylem_status status);

/* The charter of a child that has no members yet, and is named "PARENT/LABEL". */
struct charter comm_charter(const xylem_comm *parent, enum birth birth, uint64_t occasion, uint64_t which,
                            const char *parents_name, const char *label);

/* Leaves xylem_last_error() as it was. */
xylem_status comm_barrier(xylem_comm *comm, xylem_request **request);

/* Every member calls this, and all get the same figures, the members' slowness among them. */
xylem_status network_find_cost(struct job *job, struct link_cost *cost);

/* For network_find_cost, on the whole job: starts with transfers of `bytes`. The memory holds twice
 * MOST_TIMED_BYTES. */
xylem_status network_survey(xylem_comm *comm, uint8_t *memory, size_t bytes, struct link_cost *cost);

void comm_explain(const xylem_comm *comm);

#endif
