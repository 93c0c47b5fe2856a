/* A view that lasts longer than its communicator. */
#include "status.h"

static xylem_comm *view_of_a_destroyed_survivor(void)
{
    xylem_comm *first, *survivor, *view;
    assert_ok(xylem_comm_create(NULL, &first));
    assert_ok(xylem_comm_shrink(first, &survivor));
    assert_ok(xylem_comm_destroy(first));
    assert_ok(xylem_comm_view(survivor, &(xylem_view){sizeof(xylem_view), XYLEM_MEMORY_HOST, NULL}, &view));
    assert_ok(xylem_comm_destroy(survivor));
    return view;
}

Test(views, refuse_work_once_their_communicator_is_destroyed)
{
    xylem_comm *view = view_of_a_destroyed_survivor(), *child;
    assert_refused(xylem_barrier(view, NULL), XYLEM_ERR_ABORTED, "destroyed");
    assert_refused(xylem_comm_split(view, 0, 0, &child), XYLEM_ERR_ABORTED, "destroyed");
    assert_refused(xylem_comm_subgroup(view, &(int){0}, 1, NULL, &child), XYLEM_ERR_ABORTED, "destroyed");
    assert_refused(xylem_comm_shrink(view, &child), XYLEM_ERR_ABORTED, "destroyed");
    assert_refused(xylem_comm_grow(view, NULL, 1, 0, &child), XYLEM_ERR_ABORTED, "destroyed");
    xylem_comm_abort(view);
    assert_ok(xylem_comm_destroy(view));
}

Test(views, still_answer_questions_then)
{
    xylem_comm *view = view_of_a_destroyed_survivor();
    xylem_stats stats = {.size = sizeof stats};
    assert_ok(xylem_comm_stats(view, &stats));
    cr_expect_str_eq(stats.transports, "none");
    cr_expect_eq(xylem_comm_previous_rank(view, 0), 0);
    cr_expect_eq(xylem_comm_lost_ranks(view, NULL, 0), -1);
    assert_ok(xylem_comm_set_timeout(view, 1));
    assert_ok(xylem_comm_destroy(view));
}
