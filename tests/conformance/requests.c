/* Operations started by request end with the same results, in any number and in any order of waiting. */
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

Case(requests, many_in_flight_may_be_waited_for_in_any_order, ON_EVERY_ALGORITHM)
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

Case(requests, testing_alone_brings_them_to_an_end, ON_AUTO)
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

Case(requests, a_blocking_call_may_follow_pending_ones, ON_MAIN_ALGORITHMS)
{
    struct trial trial;
    xylem_request *reduction = NULL;
    xylem_request *barrier = NULL;
    trial_prepare(&trial, comm, plain_shape(largest_bytes() / 16));
    trial_start(&trial, comm, &reduction);
    assert_ok(xylem_barrier(comm, &barrier));
    check_collective(comm, plain_shape(3));
    assert_ok(xylem_wait(barrier));
    assert_ok(xylem_wait(reduction));
    trial_check(&trial);
}

Case(requests, match_blocking_calls_on_other_ranks, ON_AUTO)
{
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
}

Case(with_peers, destroy_aborts_a_pending_request_which_stays_waitable, ON_AUTO)
{
    if (xylem_comm_size(comm) == 1)
        skip_case("a lone rank's requests never stay pending");
    xylem_comm *doomed = twin_of(comm);
    struct trial trial;
    trial_prepare(&trial, doomed, plain_shape(largest_bytes() / 16));
    meet(doomed);
    meet(comm);

    bool alone_in_the_call = xylem_comm_rank(comm) == 0;
    if (alone_in_the_call) {
        xylem_request *reduction = NULL;
        xylem_request *barrier = NULL;
        bool done = false;
        trial_start(&trial, doomed, &reduction);
        assert_ok(xylem_barrier(doomed, &barrier));
        assert_ok(xylem_comm_destroy(doomed));
        assert_status(xylem_wait(reduction), XYLEM_ERR_ABORTED);
        assert_status(xylem_test(barrier, &done), XYLEM_ERR_ABORTED);
        cr_assert(done, "an aborted request is not done");
    }
    meet(comm);
    if (!alone_in_the_call)
        assert_ok(xylem_comm_destroy(doomed));
    trial_release(&trial);
}
