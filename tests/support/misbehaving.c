/* Tests that go wrong on purpose, on rank 1 alone, for failures-are-seen to run. */
#include "spmd.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static bool is_rank_one(void)
{
    const char *rank = getenv("XYLEM_RANK");
    return rank && strcmp(rank, "1") == 0;
}

Test(rank_one, passes)
{
    leave(join(NULL));
}

Test(rank_one, fails)
{
    xylem_comm *comm = join(NULL);
    cr_assert_not(is_rank_one(), "the message of rank one");
    leave(comm);
}

Test(rank_one, crashes)
{
    xylem_comm *comm = join(NULL);
    if (is_rank_one())
        raise(SIGKILL);
    leave(comm);
}

Test(rank_one, exits)
{
    xylem_comm *comm = join(NULL);
    if (is_rank_one())
        _Exit(0);
    leave(comm);
}
