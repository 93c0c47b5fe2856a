/* A job that is large enough for relays loses rank 0 and one relay, while another relay is stopped. Rank 1
 * prints TAP. */
#include "control/agreement.h"
#include "control/agreement_tree.h"

#include <xylem.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define expect(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            printf("Bail out! line %d: %s; %s\n", __LINE__, #condition, xylem_last_error());                 \
            exit(EXIT_FAILURE);                                                                              \
        }                                                                                                    \
    } while (0)

enum {
    MOST_RANKS = 256,
    LOST_RANKS = 3
};

static int relay(int size, int index)
{
    struct span all = {1, size};
    return tree_head(tree_branch(all, tree_branch_count(all, AGREEMENT_FAN_OUT), index));
}

/* It is woken once the others have gone on. */
static int sleep_through_the_shrink(xylem_comm *comm)
{
    xylem_comm *survivors;
    expect(raise(SIGSTOP) == 0);
    expect(xylem_comm_shrink(comm, &survivors) == XYLEM_ERR_PEER_LOST);
    xylem_comm_destroy(comm);
    return EXIT_SUCCESS;
}

int main(void)
{
    xylem_comm *comm, *survivors;
    expect(xylem_comm_create(NULL, &comm) == XYLEM_OK);
    int32_t rank = xylem_comm_rank(comm), size = xylem_comm_size(comm), pid = getpid();
    int32_t pids[MOST_RANKS], ranks[MOST_RANKS], killed = relay(size, 0), stopped = relay(size, 1);
    expect(size <= MOST_RANKS && tree_below(killed, size, AGREEMENT_FAN_OUT).first < killed);
    expect(xylem_allgather(comm, &pid, pids, 1, XYLEM_INT32, NULL) == XYLEM_OK);

    /* A rank that is through the barrier knows that all have the pids. */
    xylem_status status = xylem_barrier(comm, NULL);
    expect(status == XYLEM_OK || status == XYLEM_ERR_PEER_LOST);
    if (rank == 0 || rank == killed)
        _exit(EXIT_SUCCESS);
    if (rank == stopped)
        return sleep_through_the_shrink(comm);
    expect(xylem_barrier(comm, NULL) == XYLEM_ERR_PEER_LOST);

    status = xylem_comm_shrink(comm, &survivors);
    if (rank == 1)
        expect(kill(pids[stopped], SIGCONT) == 0);
    expect(status == XYLEM_OK && xylem_comm_size(survivors) == size - LOST_RANKS);
    expect(xylem_allgather(survivors, &rank, ranks, 1, XYLEM_INT32, NULL) == XYLEM_OK);
    for (int old = 1, next = 0; old < size; old++)
        if (old != killed && old != stopped)
            expect(ranks[next++] == old);
    xylem_comm_destroy(comm);
    expect(xylem_comm_destroy(survivors) == XYLEM_OK);
    if (rank == 1)
        puts("1..1\nok 1 - the ranks below a dead relay and a stopped one survive, with rank 0 dead too");
    return EXIT_SUCCESS;
}
