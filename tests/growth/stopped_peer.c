/* Rank 0 destroys groups while rank 1 is stopped, and prints for each stop how many of those calls slept. */
#include "counting.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    GROUPS = 4,
    STOPS = 2
};

static _Thread_local unsigned polls;

/* This replaces libc's in the whole process. NOLINTNEXTLINE(readability-inconsistent-*) */
int poll(struct pollfd *descriptors, nfds_t count, int milliseconds)
{
    polls++;
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    return ppoll(descriptors, count, milliseconds < 0 ? NULL : &limit, NULL);
}

static bool is_stopped(pid_t pid)
{
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    require(file && fgets(line, sizeof line, file));
    fclose(file);
    return strstr(line, ") T ") != NULL;
}

static void destroy_while_stopped(xylem_comm **groups, pid_t peer)
{
    while (!is_stopped(peer))
        usleep(1000);
    int slept = 0;
    for (int i = 0; i < GROUPS; i++) {
        polls = 0;
        require_ok(xylem_comm_destroy(groups[i]));
        slept += polls > 0;
    }
    printf("%d\n", slept);
    require(kill(peer, SIGCONT) == 0);
}

int main(void)
{
    xylem_comm *world, *groups[GROUPS];
    require_ok(xylem_comm_create(NULL, &world));
    int rank = xylem_comm_rank(world);
    int32_t pid = getpid();
    require_ok(xylem_broadcast(world, &pid, 1, XYLEM_INT32, 1, NULL));
    for (int stop = 0; stop < STOPS; stop++) {
        for (int i = 0; i < GROUPS; i++) {
            require_ok(xylem_comm_split(world, 0, rank, &groups[i]));
            require_ok(xylem_barrier(groups[i], NULL));
        }
        /* Once this has arrived, rank 0 needs nothing more from rank 1. */
        require_ok(rank ? xylem_recv(world, NULL, 0, XYLEM_INT32, 0, 0, NULL)
                        : xylem_send(world, NULL, 0, XYLEM_INT32, 1, 0, NULL));
        if (rank == 0)
            destroy_while_stopped(groups, pid);
        else
            raise(SIGSTOP);
        for (int i = 0; i < GROUPS && rank == 1; i++)
            require_ok(xylem_comm_destroy(groups[i]));
    }
    require_ok(xylem_comm_destroy(world));
    return EXIT_SUCCESS;
}
