/* Jobs whose `ulimit -n` has no room for a connection between every two ranks. */
#include "trial.h"

#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

/* One rank has a low limit while the job starts, and the others must heed it. Afterwards the limit is as it
 * was, so a call that ignored it would succeed, and show in the statistics. */
static xylem_comm *join_under_limit(xylem_comm *comm, rlim_t limit, const char *reproducible)
{
    struct rlimit usual;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    if (xylem_comm_rank(comm) == xylem_comm_size(comm) - 1)
        cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max}), 0);
    xylem_comm *limited = join_with("auto", "reproducible", reproducible);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
    meet(limited); /* or the others would connect to that rank before it has its limit back */
    return limited;
}

enum {
    TIGHT_LIMIT = 160,  /* a call may have 13 peers, and 63 would take 189 descriptors */
    MOST_LOG_PEERS = 18 /* of the rings, trees and doubling steps over 64 ranks together */
};

static bool needs_every_rank(enum collective collective)
{
    return collective == SCATTERV || collective == GATHERV || collective == ALLTOALLV;
}

static void check_every_collective(xylem_comm *limited)
{
    for (enum collective collective = ALLREDUCE; collective < COLLECTIVES; collective++)
        for (size_t count = 1; count < 300 && !needs_every_rank(collective); count *= 257) {
            struct shape shape = plain_shape(count);
            shape.collective = collective;
            shape.root = (int)(5 * collective + 3) % xylem_comm_size(limited);
            shape.in_place = count > 1;
            check_collective(limited, shape);
        }
    assert_ok(xylem_barrier(limited, NULL));
    leave(twin_of(limited));
    uint64_t peers = stats_of(limited).peers;
    cr_assert_leq(peers, MOST_LOG_PEERS, "%" PRIu64 " peers", peers);
}

static void check_refusals(xylem_comm *limited)
{
    const size_t none[MOST_RANKS] = {0};
    assert_status(xylem_alltoallv(limited, NULL, none, NULL, NULL, none, NULL, XYLEM_INT32, NULL),
                  XYLEM_ERR_UNSUPPORTED);
    assert_status(xylem_scatterv(limited, NULL, none, NULL, NULL, 0, XYLEM_INT32, 1, NULL),
                  XYLEM_ERR_UNSUPPORTED);
    assert_status(xylem_gatherv(limited, NULL, 0, NULL, none, NULL, XYLEM_INT32, 1, NULL),
                  XYLEM_ERR_UNSUPPORTED);
    cr_assert_not_null(strstr(xylem_last_error(), "ulimit -n"), "%s", xylem_last_error());
}

Case(crowd, a_low_limit_on_descriptors_keeps_calls_to_few_peers_or_refuses_them, ON_AUTO)
{
    xylem_comm *limited = join_under_limit(comm, TIGHT_LIMIT, "0");
    check_refusals(limited);
    check_every_collective(limited);
    leave(limited);
}

static void check_same_bits(xylem_comm *unlimited, xylem_comm *limited, xylem_type type, xylem_op op)
{
    enum {
        EACH = 3,
        COUNT = EACH * MOST_RANKS
    };
    uint64_t in[COUNT], out[2][3][COUNT] = {0};
    for (size_t i = 0; i < COUNT; i++)
        reference_store(type, in, i, inexact_bits(type, xylem_comm_rank(limited), i));
    for (int i = 0; i < 2; i++) {
        xylem_comm *comm = i ? limited : unlimited;
        assert_ok(xylem_allreduce(comm, in, out[i][0], COUNT - 1, type, op, NULL));
        assert_ok(xylem_reduce(comm, in, out[i][1], COUNT - 1, type, op, 1, NULL));
        assert_ok(xylem_reduce_scatter(comm, in, out[i][2], EACH, type, op, NULL));
    }
    for (int call = 0; call < 3; call++)
        assert_same(type, out[1][call], out[0][call], COUNT, "under a low limit", reference_op_name(op));
}

Case(crowd, reproducible_mode_gives_the_same_bits_with_few_peers, "reproducible-auto")
{
    xylem_comm *limited = join_under_limit(comm, TIGHT_LIMIT, "1");
    for (xylem_type type = XYLEM_FLOAT16; type <= XYLEM_FLOAT64; type++)
        check_same_bits(comm, limited, type, type % 2 ? XYLEM_SUM : XYLEM_AVG);
    check_every_collective(limited);
    leave(limited);
}
