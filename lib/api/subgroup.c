/* Makes a communicator of some listed ranks. Each builds its own end, and none waits for another. */
#include "api/comm.h"

#include "control/post.h"
#include "control/series.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Gives this rank's place in the list. */
static xylem_status check_ranks(const xylem_comm *parent, const int *ranks, int count, int *own)
{
    if (count < 1 || count > parent->size)
        return fail(XYLEM_ERR_ARGUMENT, "xylem_comm_subgroup: count is %d; it must be from 1 to %d", count,
                    parent->size);
    *own = -1;
    for (int i = 0; i < count; i++) {
        if (ranks[i] < 0 || ranks[i] >= parent->size)
            return fail(XYLEM_ERR_ARGUMENT,
                        "xylem_comm_subgroup: ranks[%d] is %d; the parent's ranks are 0 to %d", i, ranks[i],
                        parent->size - 1);
        *own = ranks[i] == parent->rank ? i : *own;
    }
    if (*own < 0)
        return fail(XYLEM_ERR_ARGUMENT,
                    "xylem_comm_subgroup: the list lacks %d, the caller's rank in the parent; only the "
                    "listed ranks make this call",
                    parent->rank);
    return XYLEM_OK;
}

/* `spare` has room for the list. */
static xylem_status check_distinct(const int *ranks, int count, int *spare)
{
    memcpy(spare, ranks, (size_t)count * sizeof *spare);
    qsort(spare, (size_t)count, sizeof *spare, ascending);
    for (int i = 1; i < count; i++)
        if (spare[i] == spare[i - 1])
            return fail(XYLEM_ERR_ARGUMENT, "xylem_comm_subgroup: the list has %d twice", spare[i]);
    return XYLEM_OK;
}

/* `members` has room for the list, or is null if memory ran out. */
static xylem_status build(xylem_comm *parent, const int *ranks, int count, int own, const char *name,
                          int *members, xylem_comm **child)
{
    struct group *group = &parent->engine->group;
    uint64_t key = hash_bytes(
                 hash_bytes(hash_number(HASH_START, (uint64_t)count), ranks, (size_t)count * sizeof *ranks),
                 name, strlen(name)),
             number;
    pthread_mutex_lock(&group->job->lock);
    xylem_status status = series_count_call(group, key, &number);
    bool is_late = group->has_called_shrink;
    pthread_mutex_unlock(&group->job->lock);

    struct charter charter =
        comm_charter(parent, is_late ? BIRTH_LATE_SUBGROUP : BIRTH_SUBGROUP, number, key, "", name);
    charter.members = members;
    charter.size = count;
    for (int i = 0; members && i < count; i++)
        members[i] = group->member_of_rank[ranks[i]];
    if (status == XYLEM_OK)
        status = members ? comm_create_child(parent, &charter, child) : fail_no_memory("a subgroup");
    if (status != XYLEM_OK)
        return comm_abandon_child(parent, &charter, own, status);
    return XYLEM_OK;
}

xylem_status xylem_comm_subgroup(xylem_comm *parent, const int *ranks, int count, const char *name,
                                 xylem_comm **child)
{
    if (child)
        *child = NULL;
    if (!parent || !ranks || !child)
        return report_argument("xylem_comm_subgroup: %s is null", !parent ? "parent"
                                                                  : ranks ? "child"
                                                                          : "ranks");
    int own;
    TRY(reported(comm_check_parent(parent)));
    TRY(reported(check_ranks(parent, ranks, count, &own)));
    int *members = calloc((size_t)count, sizeof *members);
    xylem_status status = members ? check_distinct(ranks, count, members) : XYLEM_OK;
    post_begin_child(&parent->engine->group);
    if (status == XYLEM_OK)
        status = build(parent, ranks, count, own, name && *name ? name : "subgroup", members, child);
    post_end_child(&parent->engine->group);
    free(members);
    return reported(status);
}
