/* Runs a job whose ranks are threads of this process, on loopback. */
#include "thread_job.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_RANKS = 16
};

static struct {
    char root[32], size[16];
    void (*configure)(xylem_config *config, int rank);
    void (*body)(const struct rank *rank);
    pthread_barrier_t barrier;
} job;

void fail_at(const char *text, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s failed; last error: %s\n", file, line, text, xylem_last_error());
    abort();
}

void meet_all_ranks(void)
{
    pthread_barrier_wait(&job.barrier);
}

static void *run_rank(void *argument)
{
    struct rank *rank = argument;
    char number[16];
    snprintf(number, sizeof number, "%d", rank->number);
    const char *const settings[][2] = {
        {"rank", number}, {"size", job.size}, {"root", job.root}, {"token", "threads"}, {"timeout", "30s"}};
    xylem_config *config;
    require_ok(xylem_config_create(&config));
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        require_ok(xylem_config_set(config, settings[i][0], settings[i][1]));
    job.configure(config, rank->number);
    require_ok(xylem_comm_create(config, &rank->comm));
    xylem_config_destroy(config);
    job.body(rank);
    require_ok(xylem_comm_destroy(rank->comm));
    return NULL;
}

/* While the returned socket is open, only a listener that asks for this very port can have it. */
static int reserve_root(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int on = 1, holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(holder >= 0);
    require(bind(holder, (struct sockaddr *)&address, length) == 0);
    require(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
    require(getsockname(holder, (struct sockaddr *)&address, &length) == 0);
    snprintf(job.root, sizeof job.root, "127.0.0.1:%d", ntohs(address.sin_port));
    return holder;
}

void run_thread_job(int ranks, void (*configure)(xylem_config *config, int rank),
                    void (*body)(const struct rank *rank))
{
    int holder = reserve_root();
    struct rank states[MOST_RANKS];
    pthread_t threads[MOST_RANKS];
    require(ranks <= MOST_RANKS && pthread_barrier_init(&job.barrier, NULL, (unsigned)ranks) == 0);
    snprintf(job.size, sizeof job.size, "%d", ranks);
    job.configure = configure;
    job.body = body;
    for (int r = 0; r < ranks; r++) {
        states[r] = (struct rank){.number = r};
        require(pthread_create(&threads[r], NULL, run_rank, &states[r]) == 0);
    }
    for (int r = 0; r < ranks; r++)
        pthread_join(threads[r], NULL);
    pthread_barrier_destroy(&job.barrier);
    close(holder);
}
