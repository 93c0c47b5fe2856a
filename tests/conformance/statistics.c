/* The statistics tell the truth about the path taken, and show that registered memory is not copied. */
#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    LATE_MICROSECONDS = 100000,
    ZERO_COPY_BYTES = 4 << 20,
    SINGLE_WRITE_CALLS = 70 /* twice round the slots, so that a write for credit alone would show */
};

Case(with_peers, statistics_name_the_algorithm_that_was_asked_for, "!(auto|reproducible-*)")
{
    check_collective(comm, plain_shape(1000));
    const char *used = stats_of(comm).algorithm;
    cr_assert_str_eq(used, case_algorithm(), "asked for %s, and got %s", case_algorithm(), used);
}

Case(with_peers, statistics_name_the_transport_that_was_asked_for, ON_AUTO)
{
    const char *wanted = getenv("CONFORMANCE_TRANSPORTS");
    if (!wanted)
        wanted = getenv("XYLEM_TRANSPORT");
    if (!wanted)
        skip_case("neither CONFORMANCE_TRANSPORTS nor XYLEM_TRANSPORT says what to expect");
    if (xylem_comm_size(comm) == 1)
        skip_case("a lone rank uses no transport");
    check_collective(comm, plain_shape(1000));
    xylem_stats stats = stats_of(comm);
    cr_assert_str_eq(stats.transports, wanted, "expected %s, and got %s", wanted, stats.transports);
    cr_assert_gt(stats.bytes_sent, 0, "nothing was sent");
    cr_assert_gt(stats.peers, 0, "no peer is connected");
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Rank 0 starts its delay only once the last rank is about to wait, so that wait lasts at least as long. */
Case(with_peers, statistics_count_the_wait_for_a_late_rank_and_no_time_outside_calls, ON_AUTO)
{
    int rank = xylem_comm_rank(comm), last = xylem_comm_size(comm) - 1;
    if (last == 0)
        skip_case("a lone rank waits for nobody");
    double start = seconds_now(), before = stats_of(comm).waiting_seconds, outside = 0;
    if (rank == last)
        assert_ok(xylem_send(comm, NULL, 0, XYLEM_UINT8, 0, 0, NULL));
    if (rank == 0) {
        assert_ok(xylem_recv(comm, NULL, 0, XYLEM_UINT8, last, 0, NULL));
        usleep(LATE_MICROSECONDS);
        outside = LATE_MICROSECONDS * 1e-6;
    }
    assert_ok(xylem_barrier(comm, NULL));
    double waited = stats_of(comm).waiting_seconds - before, inside = seconds_now() - start - outside;
    cr_assert_leq(waited, inside, "waited %g s in calls that took %g s", waited, inside);
    if (rank == last)
        cr_assert_gt(waited, LATE_MICROSECONDS * 1e-6 / 10, "waited only %g s", waited);
}

Case(with_peers, statistics_stop_at_the_size_that_a_caller_of_release_1_0_gives, ON_AUTO)
{
    const size_t released_size = offsetof(xylem_stats, waiting_seconds);
    xylem_stats stats = {.size = released_size, .waiting_seconds = -1};
    assert_ok(xylem_comm_stats(comm, &stats));
    cr_assert_eq(stats.size, released_size, "it claims %zu bytes", stats.size);
    cr_assert_not_null(stats.transports, "the last released member is missing");
    cr_assert_eq(stats.waiting_seconds, -1, "it wrote past the caller's structure");
}

static void check_zero_copy(xylem_comm *comm, enum memory_kind kind, bool in_place)
{
    struct shape shape = {.type = XYLEM_UINT64, .op = XYLEM_SUM, .count = ZERO_COPY_BYTES / sizeof(uint64_t)};
    shape.in_kind = shape.out_kind = kind;
    shape.in_place = in_place;
    xylem_stats before = stats_of(comm);
    check_collective(comm, shape);
    xylem_stats after = stats_of(comm);
    /* An empty call holds the peers back, or the payload of their next one could land in this count. */
    assert_ok(xylem_allreduce(comm, NULL, NULL, 0, XYLEM_UINT64, XYLEM_SUM, NULL));

    double ranks = xylem_comm_size(comm);
    double least = 2 * (ranks - 1) / ranks * ZERO_COPY_BYTES;
    double sent = (double)(after.bytes_sent - before.bytes_sent);
    uint64_t copied = after.bytes_copied - before.bytes_copied;
    cr_assert_eq(copied, 0, "copied %" PRIu64 " bytes of %s memory", copied, memory_kind_name(kind));
    cr_assert_leq(fabs(sent - least), least / 100, "sent %.0f bytes, not %.0f", sent, least);
    cr_assert_gt(after.writes, before.writes, "no write was posted");
}

Case(network, a_large_ring_on_registered_memory_copies_nothing_and_sends_the_least_possible, ON_RING)
{
    if (xylem_comm_size(comm) == 1 || strstr(stats_of(comm).transports, "shm"))
        skip_case("needs peers that only a network transport reaches");
    check_zero_copy(comm, MEMORY_REGISTERED, false);
    check_zero_copy(comm, MEMORY_REGISTERED, true);
    check_zero_copy(comm, MEMORY_ALLOCATED, false);
}

/* What libfabric can inline depends on its provider. */
static bool inlines_small_writes(const char *transport)
{
    return strcmp(transport, "verbs") == 0 || strcmp(transport, "hostile") == 0;
}

static void check_single_write(xylem_comm *pair, int64_t round)
{
    int64_t own = round * (xylem_comm_rank(pair) + 1), sum = 0;
    xylem_stats before = stats_of(pair);
    assert_ok(xylem_allreduce(pair, &own, &sum, 1, XYLEM_INT64, XYLEM_SUM, NULL));
    xylem_stats after = stats_of(pair);

    uint64_t writes = after.writes - before.writes;
    cr_assert_eq(sum, 3 * round, "call %" PRId64 " gave %" PRId64, round, sum);
    cr_assert_eq(writes, 1, "call %" PRId64 " took %" PRIu64 " writes", round, writes);
    if (inlines_small_writes(after.transports))
        cr_assert_eq(after.inline_writes - before.inline_writes, 1, "call %" PRId64 " was not inline", round);
}

Case(network, an_8_byte_allreduce_on_two_ranks_is_one_write_a_rank_and_inline_if_possible, ON_AUTO)
{
    int rank = xylem_comm_rank(comm), last = xylem_comm_size(comm) - 1;
    if (last == 0 || strstr(stats_of(comm).transports, "shm"))
        skip_case("needs peers that only a network transport reaches");
    xylem_comm *pair = NULL;
    assert_ok(xylem_comm_split(comm, rank == 0 || rank == last ? 0 : -1, 0, &pair));
    if (!pair)
        return;
    for (int64_t round = 1; round <= SINGLE_WRITE_CALLS; round++)
        check_single_write(pair, round);
    leave(pair);
}
