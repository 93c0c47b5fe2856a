/* No rank leaves a barrier before all have entered it. */
#include "trial.h"

#include <time.h>
#include <unistd.h>

enum {
    LATE_MICROSECONDS = 10000,
    POLLS = 20
};

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* The late rank cannot start its sleep before this rank meets it, so the bound holds however slow the
 * machine. */
Case(barrier, blocks_until_the_last_rank_comes, ON_EVERY_ALGORITHM)
{
    for (int late = 0; late < xylem_comm_size(comm); late++) {
        double start = microseconds();
        meet(comm);
        if (xylem_comm_rank(comm) == late)
            usleep(LATE_MICROSECONDS);
        assert_ok(xylem_barrier(comm, NULL));
        double waited = microseconds() - start;
        cr_assert_geq(waited, 0.9 * LATE_MICROSECONDS, "left after %.0f us, before rank %d came", waited,
                      late);
    }
}

static void assert_stays_pending(xylem_request *request, int late)
{
    for (int i = 0; i < POLLS; i++) {
        bool done = true;
        assert_ok(xylem_test(request, &done));
        cr_assert_not(done, "the barrier ended before rank %d entered it", late);
        usleep(LATE_MICROSECONDS / POLLS);
    }
}

Case(barrier, request_stays_pending_until_the_last_rank_comes, ON_AUTO)
{
    xylem_comm *side = case_side();
    for (int late = 0; late < xylem_comm_size(comm); late++) {
        xylem_request *request = NULL;
        if (xylem_comm_rank(comm) != late) {
            assert_ok(xylem_barrier(comm, &request));
            assert_stays_pending(request, late);
        }
        meet(side);
        if (xylem_comm_rank(comm) == late)
            assert_ok(xylem_barrier(comm, &request));
        assert_ok(xylem_wait(request));
    }
}

Case(barrier, leaves_the_calls_around_it_right, ON_EVERY_ALGORITHM)
{
    for (size_t round = 0; round < 10; round++) {
        for (size_t i = 0; i < round; i++)
            assert_ok(xylem_barrier(comm, NULL));
        check_collective(comm, plain_shape(round));
    }
}
