/* Which ends of a link that keeps failing take it for cut. */
#include "api/comm.h"
#include "control/suspects.h"
#include "engine/failure.h"
#include "thread_job.h"

#include <criterion/criterion.h>

/* The link is between ranks 1 and 2, and never carries anything. */
enum {
    RANKS = 3,
    SUM_OF_ENDS = 3,
    FAILURES = 3
};

static const int *witnesses; /* of each failure */

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", "shm"));
}

static void fail_the_link(xylem_comm *comm, int self, int witness)
{
    int nothing;
    meet_all_ranks();
    if (self == witness) {
        engine_lock(comm->engine);
        engine_fail_for_link(comm->engine, SUM_OF_ENDS - self, XYLEM_ERR_TRANSPORT, "the link failed");
        engine_unlock(comm->engine);
    }
    require(xylem_recv(comm, &nothing, 1, XYLEM_INT32, self ? 0 : 1, 0, NULL) == XYLEM_ERR_TRANSPORT);
    meet_all_ranks();
}

static void only_the_first_witness_reports_a_cut(const struct rank *rank)
{
    for (int failure = 0; failure < FAILURES; failure++) {
        /* The survivors' communicator would not do, since a shrink ends with a barrier on it. */
        xylem_comm *unused, *survivors;
        require_ok(xylem_comm_split(rank->comm, 0, 0, &unused));
        fail_the_link(unused, rank->number, witnesses[failure]);
        if (failure + 1 < FAILURES) {
            require_ok(xylem_comm_shrink(unused, &survivors));
            require_ok(xylem_comm_destroy(survivors));
        }
        require_ok(xylem_comm_destroy(unused));
    }
    for (int peer = 0; peer < RANKS; peer++)
        require(suspects_is_cut_off(rank->comm->engine->group.job, peer, 0) ==
                (rank->number == witnesses[0] && peer == SUM_OF_ENDS - witnesses[0]));
}

Test(suspects, add_up_when_the_ends_take_turns_at_seeing_a_failure)
{
    witnesses = (const int[FAILURES]){1, 2, 1};
    run_thread_job(RANKS, configure, only_the_first_witness_reports_a_cut);
}

Test(suspects, spare_the_only_end_that_sees_the_failures)
{
    witnesses = (const int[FAILURES]){2, 2, 2};
    run_thread_job(RANKS, configure, only_the_first_witness_reports_a_cut);
}
