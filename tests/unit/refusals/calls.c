/* Calls that the library must refuse: incomplete settings, bad arguments, and a shrink with no quorum. */
#include "../core/status.h"
#include "thread_job.h"

#include <math.h>
#include <stdlib.h>

static void forget_any_launcher(void)
{
    clearenv();
}

TestSuite(calls, .init = forget_any_launcher);

static xylem_status create(const char *rank, const char *size, xylem_comm **comm)
{
    xylem_config *config;
    assert_ok(xylem_config_create(&config));
    if (rank)
        assert_ok(xylem_config_set(config, "rank", rank));
    if (size)
        assert_ok(xylem_config_set(config, "size", size));
    xylem_status status = xylem_comm_create(config, comm);
    xylem_config_destroy(config);
    return status;
}

Test(calls, a_rank_that_is_told_too_little_or_nonsense_names_the_setting)
{
    xylem_comm *comm;
    assert_refused(create(NULL, "2", &comm), XYLEM_ERR_ARGUMENT, "rank is missing");
    assert_refused(create("1", NULL, &comm), XYLEM_ERR_ARGUMENT, "size is missing");
    assert_refused(create("2", "2", &comm), XYLEM_ERR_ARGUMENT, "at most 1");
    assert_refused(create("1", "2", &comm), XYLEM_ERR_ARGUMENT, "root is missing");
}

Test(calls, bad_arguments_are_named_and_break_nothing)
{
    xylem_comm *comm;
    assert_ok(create(NULL, NULL, &comm));
    assert_refused(xylem_comm_set_timeout(NULL, 1), XYLEM_ERR_ARGUMENT, "comm is null");
    assert_refused(xylem_comm_set_timeout(comm, -1), XYLEM_ERR_ARGUMENT, "seconds is -1");
    assert_refused(xylem_comm_set_timeout(comm, NAN), XYLEM_ERR_ARGUMENT, "0 or more");
    assert_refused(xylem_comm_stats(comm, &(xylem_stats){0}), XYLEM_ERR_ARGUMENT, "stats->size");
    assert_refused(xylem_notify(NULL, free, NULL), XYLEM_ERR_ARGUMENT, "request is null");
    assert_refused(xylem_config_set_store(NULL, NULL), XYLEM_ERR_ARGUMENT, "config is null");
    xylem_comm_abort(NULL);
    assert_ok(xylem_barrier(comm, NULL));
    assert_ok(xylem_comm_destroy(comm));
}

static void configure(xylem_config *config, int rank)
{
    (void)rank;
    require_ok(xylem_config_set(config, "transport", HOSTILE_MODULE));
}

/* The others destroy their communicators as they return. */
static void shrink_alone(const struct rank *rank)
{
    require_ok(xylem_barrier(rank->comm, NULL));
    meet_all_ranks();
    if (rank->number != 2)
        return;
    xylem_comm *survivors = rank->comm;
    require(xylem_comm_shrink(rank->comm, &survivors) == XYLEM_ERR_PEER_LOST && !survivors);
    const char *error = xylem_last_error();
    require(strstr(error, "no quorum among the 3 ranks") && strstr(error, "has left the communicator"));
}

Test(calls, a_rank_that_the_majority_has_left_does_not_go_on_alone)
{
    run_thread_job(3, configure, shrink_alone);
}
