/* A split gives each color a communicator of its own, in the order of the keys. */
#include "trial.h"

#include <limits.h>

static xylem_comm *split(xylem_comm *parent, int color, int key)
{
    xylem_comm *child = parent;
    assert_ok(xylem_comm_split(parent, color, key, &child));
    return child;
}

static int key_of(int rank)
{
    static const int keys[] = {5, INT_MAX, INT_MIN, 5, -1, INT_MAX, 5};
    return keys[(size_t)rank % LENGTH_OF(keys)];
}

static void check_order(xylem_comm *comm, int colors)
{
    int32_t rank = xylem_comm_rank(comm), members[MOST_RANKS];
    xylem_comm *child = split(comm, INT_MAX - rank % colors, key_of(rank));
    int size = xylem_comm_size(child);
    cr_assert_eq(size, (xylem_comm_size(comm) - rank % colors + colors - 1) / colors, "%d ranks", size);
    assert_ok(xylem_allgather(child, &rank, members, 1, XYLEM_INT32, NULL));
    cr_assert_eq(members[xylem_comm_rank(child)], rank, "another rank has this one's place");
    for (int i = 1; i < size; i++) {
        int before = members[i - 1], after = members[i];
        cr_assert_eq(before % colors, after % colors, "ranks %d and %d differ in color", before, after);
        cr_assert(key_of(before) == key_of(after) ? before < after : key_of(before) < key_of(after),
                  "rank %d came before rank %d", before, after);
    }
    leave(child);
}

Case(split, ranks_each_color_by_key_and_then_by_rank, ON_AUTO)
{
    check_order(comm, 1);
    check_order(comm, 2);
}

Case(split, gives_null_for_a_negative_color, ON_AUTO)
{
    cr_assert_null(split(comm, INT_MIN, 0), "all colors were negative");
    int rank = xylem_comm_rank(comm);
    xylem_comm *child = split(comm, rank == 0 ? -1 : 0, 0);
    cr_assert_eq(child == NULL, rank == 0, "only rank 0 had a negative color");
    if (!child)
        return;
    cr_assert_eq(xylem_comm_rank(child), rank - 1);
    cr_assert_eq(xylem_comm_size(child), xylem_comm_size(comm) - 1);
    struct shape shape = plain_shape(largest_bytes() / 16);
    check_collective(child, shape);
    leave(child);
}

/* The first parent is a job of its own, so that its children are all that keep the job alive. */
Case(split, nests_and_each_child_outlives_its_parent, ON_AUTO)
{
    xylem_comm *parent = join(NULL);
    for (int size = xylem_comm_size(comm);; size = xylem_comm_size(parent)) {
        int rank = xylem_comm_rank(parent);
        xylem_comm *child = split(parent, rank == 0, -rank);
        leave(parent);
        cr_assert_eq(xylem_comm_rank(child), rank == 0 ? 0 : size - 1 - rank, "the order is not reversed");
        check_collective(child, plain_shape(largest_bytes() / 64));
        parent = child;
        if (xylem_comm_size(child) == 1)
            break;
    }
    leave(parent);
}

Case(split, may_follow_requests_that_are_pending, ON_AUTO)
{
    struct trial trial;
    xylem_request *request = NULL;
    trial_prepare(&trial, comm, plain_shape(largest_bytes() / 16));
    trial_start(&trial, comm, &request);
    leave(twin_of(comm));
    assert_ok(xylem_wait(request));
    trial_check(&trial);
}

Case(split, of_an_idle_communicator_gives_a_new_child_each_time, ON_AUTO)
{
    for (int round = 0; round < 4; round++) {
        xylem_comm *child;
        assert_ok(xylem_barrier(comm, NULL));
        assert_ok(xylem_comm_split(comm, 0, 0, &child));
        meet(child);
        assert_ok(xylem_comm_destroy(child));
    }
}
