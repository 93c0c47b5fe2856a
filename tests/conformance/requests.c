/* Operations started by request end with the same results, in any number and whichever is waited for first.
 */
#include "trial.h"

#include <sched.h>

enum {
    IN_FLIGHT = 40
};

/* Mostly small calls, with large ones among them for the small ones to overtake. */
static struct shape varied_shape(size_t i)
{
    struct shape shape = plain_shape(i % 8 == 1 ? largest_bytes() / 32 + i : i * i);
    shape.in_place = i % 2;
    shape.in_kind = shape.out_kind = (enum memory_kind)(i % MEMORY_KINDS);
    return shape;
}

static void start_many(xylem_comm *comm, struct trial *trials, xylem_request **requests)
{
    for (size_t i = 0; i < IN_FLIGHT; i++)
        trial_prepare(&trials[i], comm, varied_shape(i));
    for (size_t i = 0; i < IN_FLIGHT; i++)
        trial_start(&trials[i], comm, &requests[i]);
}

static void wait_in_opposite_orders(xylem_comm *comm)
{
    struct trial trials[IN_FLIGHT];
    xylem_request *requests[IN_FLIGHT];
    start_many(comm, trials, requests);
    for (size_t turn = 0; turn < IN_FLIGHT; turn++) {
        size_t i = xylem_comm_rank(comm) % 2 ? turn : IN_FLIGHT - 1 - turn;
        assert_ok(xylem_wait(requests[i]));
        trial_check(&trials[i]);
    }
}

Test(requests, many_in_flight_may_be_waited_for_in_any_order)
{
    with_each_algorithm(wait_in_opposite_orders);
}

static void test_until_done(xylem_comm *comm)
{
    struct trial trials[IN_FLIGHT];
    xylem_request *requests[IN_FLIGHT];
    bool done[IN_FLIGHT] = {false};
    start_many(comm, trials, requests);
    for (size_t left = IN_FLIGHT, i = 0; left > 0; i = (i + 1) % IN_FLIGHT) {
        if (done[i])
            continue;
        assert_ok(xylem_test(requests[i], &done[i]));
        if (done[i]) {
            trial_check(&trials[i]);
            left--;
        }
        sched_yield();
    }
}

Test(requests, testing_alone_brings_them_to_an_end)
{
    with_each_algorithm(test_until_done);
}

static void blocking_behind_pending(xylem_comm *comm)
{
    struct trial trial;
    xylem_request *reduction = NULL;
    xylem_request *barrier = NULL;
    trial_prepare(&trial, comm, plain_shape(largest_bytes() / 16));
    trial_start(&trial, comm, &reduction);
    assert_ok(xylem_barrier(comm, &barrier));
    check_allreduce(comm, plain_shape(3));
    assert_ok(xylem_wait(barrier));
    assert_ok(xylem_wait(reduction));
    trial_check(&trial);
}

Test(requests, a_blocking_call_may_follow_pending_ones)
{
    with_each_algorithm(blocking_behind_pending);
}

Test(requests, match_blocking_calls_on_other_ranks)
{
    xylem_comm *comm = join(NULL);
    for (size_t i = 0; i < 10; i++) {
        struct trial trial;
        xylem_request *request = NULL;
        bool blocks = ((size_t)xylem_comm_rank(comm) + i / 2) % 2;
        trial_prepare(&trial, comm, varied_shape(i));
        trial_start(&trial, comm, blocks ? NULL : &request);
        if (!blocks)
            assert_ok(xylem_wait(request));
        trial_check(&trial);
    }
    leave(comm);
}

Test(requests, on_two_communicators_may_start_in_either_order)
{
    xylem_comm *comms[] = {join("ring"), NULL};
    comms[1] = join("tree");
    struct trial trials[2];
    xylem_request *requests[2];
    int first = xylem_comm_rank(comms[0]) % 2;
    for (int i = 0; i < 2; i++)
        trial_prepare(&trials[i], comms[i], plain_shape(largest_bytes() / 16));
    trial_start(&trials[first], comms[first], &requests[first]);
    trial_start(&trials[!first], comms[!first], &requests[!first]);
    assert_ok(xylem_wait(requests[first]));
    assert_ok(xylem_wait(requests[!first]));
    for (int i = 0; i < 2; i++) {
        trial_check(&trials[i]);
        leave(comms[i]);
    }
}

Test(with_peers, destroy_aborts_a_pending_request_which_stays_waitable)
{
    xylem_comm *side = join(NULL);
    xylem_comm *comm = join(NULL);
    if (xylem_comm_size(comm) == 1)
        cr_skip_test("a lone rank's requests never stay pending");
    struct trial trial;
    trial_prepare(&trial, comm, plain_shape(largest_bytes() / 16));
    meet(comm);
    meet(side);

    bool alone_in_the_call = xylem_comm_rank(comm) == 0;
    if (alone_in_the_call) {
        xylem_request *reduction = NULL;
        xylem_request *barrier = NULL;
        bool done = false;
        trial_start(&trial, comm, &reduction);
        assert_ok(xylem_barrier(comm, &barrier));
        assert_ok(xylem_comm_destroy(comm));
        assert_status(xylem_wait(reduction), XYLEM_ERR_ABORTED);
        assert_status(xylem_test(barrier, &done), XYLEM_ERR_ABORTED);
        cr_assert(done, "an aborted request is not done");
    }
    meet(side);
    if (!alone_in_the_call)
        assert_ok(xylem_comm_destroy(comm));
    trial_release(&trial);
    leave(side);
}
