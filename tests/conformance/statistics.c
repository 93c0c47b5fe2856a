/* The statistics tell the truth about the path taken, and show that registered memory is not copied. */
#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ZERO_COPY_BYTES = 4 << 20
};

Test(statistics, name_the_algorithm_that_was_asked_for)
{
    static const char *const algorithms[] = {"ring", "tree"};
    for (size_t i = 0; i < sizeof algorithms / sizeof *algorithms; i++) {
        xylem_comm *comm = join(algorithms[i]);
        check_allreduce(comm, plain_shape(1000));
        const char *used = stats_of(comm).algorithm;
        cr_assert_str_eq(used, algorithms[i], "asked for %s, and got %s", algorithms[i], used);
        leave(comm);
    }
}

Test(with_peers, statistics_name_the_transport_that_was_asked_for)
{
    const char *wanted = getenv("CONFORMANCE_TRANSPORTS");
    if (!wanted)
        wanted = getenv("XYLEM_TRANSPORT");
    if (!wanted)
        cr_skip_test("neither CONFORMANCE_TRANSPORTS nor XYLEM_TRANSPORT says what to expect");
    xylem_comm *comm = join(NULL);
    if (xylem_comm_size(comm) == 1)
        cr_skip_test("a lone rank uses no transport");
    check_allreduce(comm, plain_shape(1000));
    xylem_stats stats = stats_of(comm);
    cr_assert_str_eq(stats.transports, wanted, "expected %s, and got %s", wanted, stats.transports);
    cr_assert_gt(stats.bytes_sent, 0, "nothing was sent");
    cr_assert_gt(stats.peers, 0, "no peer is connected");
    leave(comm);
}

static void check_zero_copy(xylem_comm *comm, enum memory_kind kind, bool in_place)
{
    struct shape shape = {.type = XYLEM_UINT64, .op = XYLEM_SUM, .count = ZERO_COPY_BYTES / sizeof(uint64_t)};
    shape.in_kind = shape.out_kind = kind;
    shape.in_place = in_place;
    xylem_stats before = stats_of(comm);
    check_allreduce(comm, shape);
    xylem_stats after = stats_of(comm);

    double ranks = xylem_comm_size(comm);
    double least = 2 * (ranks - 1) / ranks * ZERO_COPY_BYTES;
    double sent = (double)(after.bytes_sent - before.bytes_sent);
    uint64_t copied = after.bytes_copied - before.bytes_copied;
    cr_assert_eq(copied, 0, "copied %" PRIu64 " bytes of %s memory", copied, memory_kind_name(kind));
    cr_assert_leq(fabs(sent - least), least / 100, "sent %.0f bytes, not %.0f", sent, least);
    cr_assert_gt(after.writes, before.writes, "no write was posted");
}

Test(network, a_large_ring_on_registered_memory_copies_nothing_and_sends_the_least_possible)
{
    xylem_comm *comm = join("ring");
    meet(comm);
    if (xylem_comm_size(comm) == 1 || strstr(stats_of(comm).transports, "shm"))
        cr_skip_test("needs peers that only a network transport reaches");
    check_zero_copy(comm, MEMORY_REGISTERED, false);
    check_zero_copy(comm, MEMORY_REGISTERED, true);
    check_zero_copy(comm, MEMORY_ALLOCATED, false);
    leave(comm);
}
