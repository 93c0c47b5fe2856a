/* A job of four ranks for test_real_jobs.py, in a grid of rows and columns. Each rank prints its pid, and
 * then gets stuck as the argument says: "stop", "late", "deadlock" or "well". */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xylem.h>

enum {
    SIDE = 2,
    LAST = SIDE * SIDE - 1
};

static void check(xylem_status status)
{
    if (status == XYLEM_OK)
        return;
    fprintf(stderr, "%s\n", xylem_last_error());
    exit(1);
}

int main(int argc, char **argv)
{
    const char *plight = argc > 1 ? argv[1] : "well";
    xylem_comm *comm, *row, *column;
    check(xylem_comm_create(NULL, &comm));
    int rank = xylem_comm_rank(comm);
    check(xylem_comm_split(comm, rank / SIDE, 0, &row));
    check(xylem_comm_split(comm, rank % SIDE, 0, &column));
    check(xylem_barrier(row, NULL));
    check(xylem_barrier(column, NULL));
    check(xylem_barrier(comm, NULL));
    printf("%d %d\n", rank, getpid());
    fflush(stdout);

    if (rank == LAST && strcmp(plight, "stop") == 0)
        raise(SIGSTOP);
    if (rank == LAST && strcmp(plight, "late") == 0)
        pause();
    /* The two diagonals then start with different groups, so each rank waits for the next round the grid. */
    bool turned = strcmp(plight, "deadlock") == 0 && rank / SIDE != rank % SIDE;
    check(xylem_barrier(turned ? column : row, NULL));
    check(xylem_barrier(turned ? row : column, NULL));
    pause();
}
