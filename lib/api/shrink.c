/* Shrinks a communicator: its ranks agree on who is left, and confirm the new one that they build. */
#include "api/comm.h"

#include "engine/shrink.h"
#include "util/log.h"

#include <stdlib.h>
#include <string.h>

/* `ranks` gets the survivors' numbers in the parent. */
static xylem_status build_child(xylem_comm *parent, int *ranks, int *members, xylem_comm **child)
{
    const struct group *group = &parent->engine->group;
    int size;
    TRY(shrink_agree(parent->engine, ranks, &size));
    for (int rank = 0; rank < size; rank++)
        members[rank] = group->member_of_rank[ranks[rank]];
    struct charter charter =
        comm_charter(parent, BIRTH_SHRINK, 0, 0, parent->stem, phrase("shrink-%u", parent->shrinks + 1).text);
    charter.members = members;
    charter.size = size;
    TRY(comm_create_child(parent, &charter, child));
    (*child)->shrinks = parent->shrinks + 1;
    memcpy((*child)->stem, parent->stem, sizeof parent->stem);
    return XYLEM_OK;
}

static xylem_status shrink(xylem_comm *parent, xylem_comm **child)
{
    TRY(comm_check_parent(parent));
    TRY(shrink_begin(parent->engine));
    int *ranks = calloc((size_t)parent->size, sizeof *ranks);
    int *members = calloc((size_t)parent->size, sizeof *members);
    xylem_status status = XYLEM_ERR_RESOURCE;
    if (ranks && members)
        status = build_child(parent, ranks, members, child);
    else
        engine_break(parent->engine, fail_no_memory("a shrink"));
    shrink_end(parent->engine, status);
    free(members);
    if (status == XYLEM_OK)
        (*child)->engine->previous_ranks = ranks;
    else
        free(ranks);
    return status;
}

/* A barrier that is call #0, so that the caller's first is #1. It keeps each survivor's old communicator
 * answering until all have the decision. Its failure is for the next call to report: it may have succeeded on
 * other ranks, and all must return the same communicator. */
static void confirm(xylem_comm *comm)
{
    engine_lock(comm->engine);
    comm->engine->sequence = UINT64_MAX;
    engine_unlock(comm->engine);
    comm_barrier(comm, NULL);
    comm->engine->failure_is_known = false;
}

xylem_status xylem_comm_shrink(xylem_comm *broken, xylem_comm **survivors)
{
    if (!broken || !survivors) {
        if (survivors)
            *survivors = NULL;
        return report_argument("xylem_comm_shrink: %s is null", broken ? "survivors" : "broken");
    }
    xylem_comm *child = *survivors = NULL;
    xylem_status status = shrink(broken, &child);
    if (status != XYLEM_OK)
        return reported(fail(status, "shrink: %s", error_latest()));
    confirm(child);
    log_at(XYLEM_LOG_INFO, "%s goes on as rank %d of %d survivors, out of %d",
           group_number_rank(&broken->engine->group, broken->rank).text, child->rank, child->size,
           broken->size);
    *survivors = child;
    return XYLEM_OK;
}

int xylem_comm_lost_ranks(xylem_comm *comm, int *ranks, int capacity)
{
    if (!comm || engine_is_inherited(comm->engine) || !comm->engine->group.job)
        return -1;
    const struct group *group = &comm->engine->group;
    int count = 0;
    pthread_mutex_lock(&group->job->lock);
    for (int rank = 0; rank < group->size; rank++) {
        enum parting parting = group->job->partings[group->member_of_rank[rank]];
        if (parting != PARTING_DIED && parting != PARTING_SAID_DEAD)
            continue;
        if (ranks && count < capacity)
            ranks[count] = rank;
        count++;
    }
    pthread_mutex_unlock(&group->job->lock);
    return count;
}

int xylem_comm_previous_rank(const xylem_comm *comm, int rank)
{
    const int *previous_ranks = comm ? comm->engine->previous_ranks : NULL;
    return previous_ranks && rank >= 0 && rank < comm->size ? previous_ranks[rank] : -1;
}
