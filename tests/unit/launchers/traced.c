/* A job for test_trace.py. Its argument is how it ends: "destroy", "exit", "lose", "abort" or "abandon". */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xylem.h>

enum {
    STRAGGLER = 1,
    LATE_MICROSECONDS = 200000,
    TOGETHER = 3,
    BARRIERS = 1000, /* enough to fill the trace's buffer */
    COUNT = 1000,
    TAG = 7
};

static void check(xylem_status status)
{
    if (status == XYLEM_OK)
        return;
    fprintf(stderr, "%s\n", xylem_last_error());
    exit(1);
}

static void work(xylem_comm *comm, int rank)
{
    static float data[TOGETHER][COUNT];
    xylem_request *requests[TOGETHER];
    for (int i = 0; i < BARRIERS; i++)
        check(xylem_barrier(comm, NULL));

    /* The straggler starts only when all the others have. */
    for (int i = 0; i < TOGETHER && rank != STRAGGLER; i++)
        check(xylem_allreduce(comm, data[i], data[i], COUNT, XYLEM_FLOAT32, XYLEM_SUM, &requests[i]));
    char word = 0;
    if (rank != STRAGGLER) {
        check(xylem_send(comm, &word, 1, XYLEM_UINT8, STRAGGLER, TAG, NULL));
    } else {
        for (int other = 1; other < xylem_comm_size(comm); other++)
            check(xylem_recv(comm, &word, 1, XYLEM_UINT8, (rank + other) % xylem_comm_size(comm), TAG, NULL));
        usleep(LATE_MICROSECONDS);
    }
    for (int i = 0; i < TOGETHER; i++)
        check(rank == STRAGGLER
                  ? xylem_allreduce(comm, data[i], data[i], COUNT, XYLEM_FLOAT32, XYLEM_SUM, NULL)
                  : xylem_wait(requests[i]));
}

/* It dies only once the others are in a call. */
static _Noreturn void lose_the_straggler(xylem_comm *comm, int rank)
{
    xylem_request *request;
    if (rank == STRAGGLER) {
        for (int other = 1; other < xylem_comm_size(comm); other++)
            check(xylem_recv(comm, NULL, 0, XYLEM_UINT8, (rank + other) % xylem_comm_size(comm), TAG, NULL));
        raise(SIGKILL);
    }
    check(xylem_barrier(comm, &request));
    check(xylem_send(comm, NULL, 0, XYLEM_UINT8, STRAGGLER, TAG, NULL));
    _exit(xylem_wait(request) == XYLEM_ERR_PEER_LOST ? 0 : 1);
}

static _Noreturn void call_after_an_abort(xylem_comm *comm)
{
    static const size_t counts[] = {1, 2, 3};
    float data[COUNT];
    xylem_request *request;
    int source;
    xylem_barrier(comm, NULL); /* a quicker rank's abort may end it */
    xylem_comm_abort(comm);
    xylem_allreduce(comm, data, data, COUNT, XYLEM_FLOAT32, XYLEM_MAX, NULL);
    xylem_allgatherv(comm, data + COUNT / 2, data, counts, NULL, XYLEM_FLOAT32, &request);
    xylem_recv_any(comm, data, 1, XYLEM_FLOAT32, &source, TAG, NULL);
    _exit(0);
}

static void *block_for_ever(void *comm)
{
    xylem_recv(comm, NULL, 0, XYLEM_UINT8, 0, TAG + 1, NULL);
    return NULL;
}

/* One call is only posted, and a thread is blocked in another. A child that exits must record neither. */
static void abandon_calls(xylem_comm *comm)
{
    static xylem_comm *alone;
    static xylem_request *request;
    pthread_t thread;
    check(xylem_comm_subgroup(comm, (int[]){xylem_comm_rank(comm)}, 1, "a\"}\\%s\xff", &alone));
    check(xylem_recv(alone, NULL, 0, XYLEM_UINT8, 0, TAG, &request));
    if (fork() == 0)
        exit(0);
    wait(NULL);
    pthread_create(&thread, NULL, block_for_ever, alone);
    for (xylem_stats stats = {.size = sizeof stats}; stats.waiting_seconds == 0; usleep(1000))
        check(xylem_comm_stats(alone, &stats));
}

/* Rank 0 leaves a collective behind, which the others never make, once they have finished the rest. */
static void abandon_a_collective(xylem_comm *comm)
{
    static xylem_request *request;
    if (xylem_comm_rank(comm) > 0) {
        xylem_send(comm, NULL, 0, XYLEM_UINT8, 0, TAG, NULL);
        xylem_recv(comm, NULL, 0, XYLEM_UINT8, 0, TAG, NULL);
        return;
    }
    for (int other = 1; other < xylem_comm_size(comm); other++)
        check(xylem_recv(comm, NULL, 0, XYLEM_UINT8, other, TAG, NULL));
    check(xylem_barrier(comm, &request));
}

int main(int argc, char **argv)
{
    static xylem_comm *comm; /* still reachable at an exit that leaves it, so no leak */
    xylem_comm *child;
    check(xylem_comm_create(NULL, &comm));
    int rank = xylem_comm_rank(comm);
    work(comm, rank);
    check(xylem_comm_split(comm, rank % 2, 0, &child));
    check(xylem_barrier(child, NULL));
    check(xylem_comm_destroy(child));
    if (argc > 1 && strcmp(argv[1], "lose") == 0)
        lose_the_straggler(comm, rank);
    if (argc > 1 && strcmp(argv[1], "abort") == 0)
        call_after_an_abort(comm);
    if (argc > 1 && strcmp(argv[1], "abandon") == 0)
        abandon_calls(comm);
    check(xylem_barrier(comm, NULL));
    if (argc > 1 && strcmp(argv[1], "abandon") == 0)
        abandon_a_collective(comm);
    if (argc > 1 && strcmp(argv[1], "destroy") == 0)
        check(xylem_comm_destroy(comm));
    return 0;
}
