/* One rank of a job that takes everything from its launcher: member [COMMUNICATORS [mpi-first | mpi-last]].
 *
 * It prints "rank R of N listens on PORT...", or an error. The last two words need -DWITH_MPI. */
#include <xylem.h>

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

enum {
    MOST_COMMUNICATORS = 8,
    MOST_DESCRIPTORS = 1024
};

static void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "member: %s\n", complaint);
    exit(1);
}

static void check(xylem_status status)
{
    if (status == XYLEM_OK)
        return;
    fprintf(stderr, "member: %s: %s\n", xylem_status_name(status), xylem_last_error());
    exit(1);
}

/* The environment, and which signals are handled or blocked. */
static char *describe_process(void)
{
    char *text;
    size_t length;
    sigset_t blocked;
    FILE *stream = open_memstream(&text, &length);
    require(stream && sigprocmask(SIG_BLOCK, NULL, &blocked) == 0, "cannot describe the process");
    for (char **entry = environ; *entry; entry++)
        fprintf(stream, "%s\n", *entry);
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        fprintf(stream, "%d %d %d\n", number, action.sa_handler != SIG_DFL, sigismember(&blocked, number));
    }
    fclose(stream);
    return text;
}

static void sum_ranks(xylem_comm *comm)
{
    int32_t sum = xylem_comm_rank(comm) + 1, size = xylem_comm_size(comm);
    check(xylem_allreduce(comm, &sum, &sum, 1, XYLEM_INT32, XYLEM_SUM, NULL));
    require(sum == size * (size + 1) / 2, "the sum is wrong");
}

static void report(const xylem_comm *comm)
{
    printf("rank %d of %d listens on", xylem_comm_rank(comm), xylem_comm_size(comm));
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        int listens = 0;
        struct sockaddr_in6 address = {0}; /* the port lies in the same place for IPv4 */
        socklen_t length = sizeof listens, address_length = sizeof address;
        if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) == 0 && listens &&
            getsockname(descriptor, (struct sockaddr *)&address, &address_length) == 0 &&
            address.sin6_family != AF_UNIX)
            printf(" %u", ntohs(address.sin6_port));
    }
    printf("\n");
    fflush(stdout);
}

/* Its exit handlers must leave the parent's connection to the launcher alone. */
static void fork_and_exit(void)
{
    /* A child inherits AddressSanitizer's allocator locked, if another thread was in it. */
#ifndef __SANITIZE_ADDRESS__
    int status;
    pid_t child = fork();
    if (child == 0)
        exit(0);
    require(waitpid(child, &status, 0) == child && WIFEXITED(status), "a forked child did not exit");
#endif
}

static void use_mpi_if(bool now)
{
#ifdef WITH_MPI
    int one = 1, count = 0, size = -1;
    if (!now)
        return;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(count == size && size > 1, "MPI's sum is wrong");
#else
    require(!now, "built without MPI");
#endif
}

int main(int argc, char **argv)
{
    xylem_comm *comms[MOST_COMMUNICATORS];
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    const char *mpi = argc > 2 ? argv[2] : "";
    require(count >= 1 && count <= MOST_COMMUNICATORS, "bad number of communicators");
    use_mpi_if(strcmp(mpi, "mpi-first") == 0);

    char *before = describe_process();
    check(xylem_comm_create(NULL, &comms[0]));
    char *after = describe_process();
    require(strcmp(before, after) == 0, "the environment or the handling of a signal has changed");
    free(before);
    free(after);

    use_mpi_if(strcmp(mpi, "mpi-last") == 0);
    if (count > 1 && !mpi[0])
        fork_and_exit();
    for (long i = 1; i < count; i++)
        check(xylem_comm_create(NULL, &comms[i]));
    for (long i = 0; i < count; i++)
        sum_ranks(comms[i]);
    report(comms[0]);
    sum_ranks(comms[0]);
    for (long i = 0; i < count; i++)
        check(xylem_comm_destroy(comms[i]));
#ifdef WITH_MPI
    if (mpi[0])
        MPI_Finalize();
#endif
    return 0;
}
