/* streams before|after: a rank whose standard streams are closed before, or after, it makes its communicator.
 * They must stay closed, and nothing that another thread reads or writes on them may ever go through.
 *
 * streams unguarded: no placeholder is laid, as if each stream were closed just after the library had looked.
 * No descriptor may stay on one. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xylem.h>

enum {
    STREAMS = 3,
    COUNT = 1 << 16,
    ROUNDS = 4,
    PATIENCE_MILLISECONDS = 10000
};

static int report;
static atomic_bool finished, unguarded;
static atomic_int placeholders_refused;

#define CHECK(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

static void give_up(int line, const char *condition)
{
    dprintf(report, "line %d: %s; the last error was: %s\n", line, condition, xylem_last_error());
    _exit(1);
}

int open_unless_placeholder(const char *path, int flags, ...) __asm__("open64");

__attribute__((visibility("default"))) int open_unless_placeholder(const char *path, int flags, ...)
{
    if (unguarded && flags & O_PATH) {
        placeholders_refused++;
        errno = ENOENT;
        return -1;
    }
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static void *use_the_streams(void *unused)
{
    while (!finished && !unguarded) {
        for (int stream = 0; stream < STREAMS; stream++) {
            char text[] = "a message";
            CHECK(write(stream, text, sizeof text) < 0 && errno == EBADF);
            CHECK(read(stream, text, 0) < 0 && errno == EBADF);
        }
        usleep(1);
    }
    return unused;
}

static pthread_t close_the_streams(void)
{
    pthread_t user;
    for (int stream = 0; stream < STREAMS; stream++)
        close(stream);
    CHECK(pthread_create(&user, NULL, use_the_streams, NULL) == 0);
    return user;
}

static bool are_all_closed(void)
{
    return fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0 && fcntl(2, F_GETFD) < 0;
}

/* One of the library's threads may be making a descriptor just now. */
static void await_closed_streams(void)
{
    for (int waited = 0; !are_all_closed(); waited++) {
        CHECK(waited < PATIENCE_MILLISECONDS);
        usleep(1000);
    }
}

/* Each communicator opens links of its own, and new memory is passed to the peers. */
static void sum_in_a_new_group(xylem_comm *all, int round)
{
    xylem_comm *comm;
    int *values, rank = xylem_comm_rank(all), ranks = xylem_comm_size(all);
    CHECK(xylem_comm_split(all, 0, 0, &comm) == XYLEM_OK);
    CHECK(xylem_mem_alloc(COUNT * sizeof *values, (void **)&values) == XYLEM_OK);
    for (int i = 0; i < COUNT; i++)
        values[i] = i + round * rank;
    CHECK(xylem_allreduce(comm, values, values, COUNT, XYLEM_INT32, XYLEM_SUM, NULL) == XYLEM_OK);
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i] == i * ranks + round * ranks * (ranks - 1) / 2);
    await_closed_streams();
    CHECK(xylem_mem_free(values) == XYLEM_OK && xylem_comm_destroy(comm) == XYLEM_OK);
}

int main(int argc, char **argv)
{
    xylem_comm *comm = NULL;
    report = dup(STDERR_FILENO);
    CHECK(argc == 2);
    unguarded = strcmp(argv[1], "unguarded") == 0;
    if (strcmp(argv[1], "after") == 0) {
        /* The job comes to rest: this barrier opens the links, and the next holds the peer back. */
        CHECK(xylem_comm_create(NULL, &comm) == XYLEM_OK && xylem_barrier(comm, NULL) == XYLEM_OK);
    }
    pthread_t user = close_the_streams();
    if (!comm)
        CHECK(xylem_comm_create(NULL, &comm) == XYLEM_OK);
    CHECK(xylem_barrier(comm, NULL) == XYLEM_OK);
    for (int round = 0; round < ROUNDS; round++)
        sum_in_a_new_group(comm, round);
    CHECK(xylem_barrier(comm, NULL) == XYLEM_OK && xylem_comm_destroy(comm) == XYLEM_OK);
    finished = true;
    pthread_join(user, NULL);
    await_closed_streams();
    CHECK(!unguarded || placeholders_refused > 0);
    dup2(report, STDERR_FILENO); /* for a sanitizer's last words */
    return 0;
}
