/* A link that keeps failing is counted at both of its ends, even if one of them never sees it fail. */
#include "api/comm.h"
#include "control/suspects.h"
#include "engine/failure.h"
#include "thread_job.h"

#include <criterion/criterion.h>

enum {
    RANKS = 3,
    WITNESS = 1,
    OTHER_END = 2,
    FAILURES = 3
};

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", "shm"));
}

static void break_the_link_three_times(const struct rank *rank)
{
    xylem_comm *comm, *survivors;
    require_ok(xylem_comm_split(rank->comm, 0, 0, &comm));
    for (int failure = 0; failure < FAILURES; failure++) {
        meet_all_ranks();
        if (rank->number == WITNESS) {
            engine_lock(comm->engine);
            engine_fail_for_link(comm->engine, OTHER_END, XYLEM_ERR_TRANSPORT, "the link failed");
            engine_unlock(comm->engine);
        }
        int nothing;
        require(xylem_recv(comm, &nothing, 1, XYLEM_INT32, rank->number ? 0 : 1, 0, NULL) ==
                XYLEM_ERR_TRANSPORT);
        meet_all_ranks();
        if (failure + 1 < FAILURES) {
            require_ok(xylem_comm_shrink(comm, &survivors));
            require_ok(xylem_comm_destroy(comm));
            comm = survivors;
        }
    }
    for (int peer = 0; peer < RANKS; peer++)
        require(suspects_is_cut_off(comm->engine->group.job, peer, 0) ==
                (peer + rank->number == WITNESS + OTHER_END));
    require_ok(xylem_comm_destroy(comm));
}

Test(suspects, both_ends_count_what_one_of_them_saw)
{
    run_thread_job(RANKS, configure, break_the_link_three_times);
}
