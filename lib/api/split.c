/* Splits a communicator: its ranks swap colours and keys, and each builds its own child from them. */
#include "api/check.h"

#include "control/post.h"

#include <inttypes.h>
#include <stdlib.h>

struct wish {
    int32_t color, key, rank;
};

static int by_key_then_rank(const void *a, const void *b)
{
    const struct wish *left = a, *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return left->rank - right->rank;
}

static xylem_status split(xylem_comm *parent, struct wish own, struct wish *wishes, int *members,
                          xylem_comm **comm)
{
    struct xylem_request wanted;
    request_init(&wanted, (struct call){OPERATION_SPLIT, XYLEM_INT32, .count = sizeof own / sizeof(int32_t)});
    TRY(attach(&wanted, BUFFER_IN, &own, wanted.call.count, 1));
    TRY(attach(&wanted, BUFFER_OUT, wishes, wanted.call.count, parent->size));
    TRY(engine_run(parent->engine, &wanted, NULL));
    if (own.color < 0)
        return XYLEM_OK;

    const struct group *group = &parent->engine->group;
    int size = 0;
    for (int rank = 0; rank < parent->size; rank++)
        if (wishes[rank].color == own.color)
            wishes[size++] = (struct wish){own.color, wishes[rank].key, rank};
    qsort(wishes, (size_t)size, sizeof *wishes, by_key_then_rank);
    int own_rank = 0;
    for (int rank = 0; rank < size; rank++) {
        members[rank] = group->member_of_rank[wishes[rank].rank];
        own_rank = wishes[rank].rank == own.rank ? rank : own_rank;
    }
    struct charter charter =
        comm_charter(parent, BIRTH_SPLIT, wanted.sequence, (uint64_t)own.color, group->name,
                     phrase("split-%" PRIu64 ".%d", wanted.sequence, own.color).text);
    charter.members = members;
    charter.size = size;
    xylem_status status = comm_create_child(parent, &charter, comm);
    return status == XYLEM_OK ? status : comm_abandon_child(parent, &charter, own_rank, status);
}

xylem_status xylem_comm_split(xylem_comm *parent, int color, int key, xylem_comm **comm)
{
    if (comm)
        *comm = NULL;
    if (!parent || !comm)
        return report_argument("xylem_comm_split: %s is null", parent ? "comm" : "parent");
    TRY(reported(comm_check_parent(parent)));
    post_begin_child(&parent->engine->group);
    struct wish *wishes = calloc((size_t)parent->size, sizeof *wishes);
    int *members = calloc((size_t)parent->size, sizeof *members);
    xylem_status status = wishes && members
                              ? split(parent, (struct wish){color, key, parent->rank}, wishes, members, comm)
                              : engine_break(parent->engine, fail_no_memory("a split"));
    post_end_child(&parent->engine->group);
    free(wishes);
    free(members);
    return reported(status);
}
