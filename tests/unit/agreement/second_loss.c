/* Five ranks lose rank 1, and then rank 0 after it has led the agreement and before it has built its child.
 * The last rank prints TAP. */
#include "api/comm.h"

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

static int own_rank, children;

/* The linker sends the library's calls of comm_create_child here. */
__typeof__(comm_create_child) real_create_child __asm__("__real_comm_create_child");
__typeof__(comm_create_child) create_child_or_die __asm__("__wrap_comm_create_child");

xylem_status create_child_or_die(const xylem_comm *parent, const struct charter *charter, xylem_comm **comm)
{
    if (own_rank == 0)
        _exit(EXIT_SUCCESS);
    children++;
    return real_create_child(parent, charter, comm);
}

int main(void)
{
    xylem_comm *comm, *survivors, *again;
    expect(xylem_comm_create(NULL, &comm) == XYLEM_OK);
    own_rank = xylem_comm_rank(comm);
    expect(xylem_comm_previous_rank(comm, 0) == -1);
    xylem_status status = xylem_barrier(comm, NULL);
    if (own_rank == 1)
        _exit(status);
    expect(xylem_barrier(comm, NULL) == XYLEM_ERR_PEER_LOST);

    expect(xylem_comm_shrink(comm, NULL) == XYLEM_ERR_ARGUMENT);
    expect(xylem_comm_shrink(comm, &survivors) == XYLEM_OK);
    expect(xylem_comm_shrink(comm, &again) == XYLEM_ERR_ARGUMENT && !again);
    xylem_comm_destroy(comm);

    comm = survivors;
    expect(xylem_comm_size(comm) == 4 && xylem_comm_previous_rank(comm, 0) == 0);
    expect(xylem_barrier(comm, NULL) == XYLEM_ERR_PEER_LOST);
    expect(xylem_comm_shrink(comm, &survivors) == XYLEM_OK);
    expect(children == 2);
    xylem_comm_destroy(comm);

    int32_t own = own_rank, all[3];
    expect(xylem_comm_size(survivors) == 3);
    expect(xylem_allgather(survivors, &own, all, 1, XYLEM_INT32, NULL) == XYLEM_OK);
    expect(survivors->engine->sequence == 1);
    for (int rank = 0; rank < 3; rank++)
        expect(all[rank] == rank + 2 && xylem_comm_previous_rank(survivors, rank) == rank + 1);
    expect(xylem_comm_previous_rank(survivors, -1) == -1 && xylem_comm_previous_rank(survivors, 3) == -1);
    expect(xylem_comm_destroy(survivors) == XYLEM_OK);
    if (own_rank == 4)
        puts("1..1\nok 1 - a rank that dies after the decision is in everybody's result, and the next shrink "
             "sheds it");
    return EXIT_SUCCESS;
}
