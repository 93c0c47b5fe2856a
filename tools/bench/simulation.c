/* Runs a checked all-gather in place over the simulated adapter, with a thread for each rank, and prints the
 * share of the line's rate that it reached.
 *
 * usage: simulation RANKS ADAPTERS MICROSECONDS GIGABITS BYTES, with XYLEM_TRANSPORT naming the adapter's
 * module */
#include "simulated_adapter.h"

#include <err.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <xylem.h>

enum {
    ARGUMENTS = 6,
    PAGE_WORDS = 1024,
    LINK_WAITS = 20
};

struct rank {
    int number;
    double started, ended;
    pthread_t thread;
};

static int size;
static size_t words_each;
static pthread_barrier_t together;

/* The ranks meet through this. */
static char keys[2 * MOST_SIMULATED_RANKS][64], values[2 * MOST_SIMULATED_RANKS][2048];
static size_t entries;
static pthread_mutex_t store_lock = PTHREAD_MUTEX_INITIALIZER;

static xylem_status set(void *context, const char *key, const char *value)
{
    (void)context;
    pthread_mutex_lock(&store_lock);
    snprintf(keys[entries], sizeof *keys, "%s", key);
    snprintf(values[entries++], sizeof *values, "%s", value);
    pthread_mutex_unlock(&store_lock);
    return XYLEM_OK;
}

static xylem_status get(void *context, const char *key, char *value, size_t capacity, double seconds)
{
    (void)context;
    xylem_status status = XYLEM_ERR_TIMEOUT;
    usleep((useconds_t)(fmin(seconds, 1e-3) * 1e6));
    pthread_mutex_lock(&store_lock);
    for (size_t i = 0; i < entries; i++)
        if (strcmp(keys[i], key) == 0 && snprintf(value, capacity, "%s", values[i]) > 0)
            status = XYLEM_OK;
    pthread_mutex_unlock(&store_lock);
    return status;
}

static void check(xylem_status status)
{
    if (status != XYLEM_OK)
        errx(EXIT_FAILURE, "%s", xylem_last_error());
}

static void set_number(xylem_config *config, const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    check(xylem_config_set(config, name, text));
}

static xylem_comm *join(int rank)
{
    xylem_config *config;
    xylem_comm *comm;
    check(xylem_config_create(&config));
    set_number(config, "rank", rank);
    set_number(config, "size", size);
    check(xylem_config_set(config, "devices", "all")); /* so that the ranks do not share them out */
    check(xylem_config_set_store(config, &(xylem_store){sizeof(xylem_store), .set = set, .get = get}));
    check(xylem_comm_create(config, &comm));
    xylem_config_destroy(config);
    return comm;
}

static void gather(xylem_comm *comm, uint32_t *all, size_t count)
{
    uint32_t *own = all + (size_t)xylem_comm_rank(comm) * count;
    check(xylem_allgather(comm, own, all, count, XYLEM_UINT32, NULL));
}

/* The links to a peer come up one by one, and in real time. */
static void open_links(xylem_comm *comm, uint32_t *all)
{
    gather(comm, all, words_each);
    for (int i = 0; i < LINK_WAITS; i++) {
        usleep(1000);
        check(xylem_barrier(comm, NULL));
    }
}

static void *run(void *argument)
{
    struct rank *self = argument;
    xylem_comm *comm = join(self->number);
    uint32_t *all;
    size_t words = words_each * (size_t)size, own = words_each * (size_t)self->number;
    check(xylem_mem_alloc(words * sizeof *all, (void **)&all));
    open_links(comm, all);
    for (size_t i = own; i < own + words_each; i += PAGE_WORDS)
        all[i] = (uint32_t)i + 1;

    pthread_barrier_wait(&together);
    simulation_enter(self->number);
    pthread_barrier_wait(&together);
    self->started = simulation_enter(self->number);
    gather(comm, all, words_each);
    self->ended = simulation_leave(self->number);

    for (size_t share = 0; share < words; share += words_each)
        for (size_t i = share; i < share + words_each; i += PAGE_WORDS)
            if (all[i] != i + 1)
                errx(EXIT_FAILURE, "rank %d has a wrong word at %zu", self->number, i);
    check(xylem_barrier(comm, NULL));
    check(xylem_comm_destroy(comm));
    return NULL;
}

int main(int argc, char **argv)
{
    size = argc == ARGUMENTS ? (int)strtol(argv[1], NULL, 10) : 0;
    if (size < 2 || size > MOST_SIMULATED_RANKS)
        errx(EXIT_FAILURE,
             "usage: simulation RANKS ADAPTERS MICROSECONDS GIGABITS BYTES, with 2 to 16 ranks");
    simulated_network = (struct simulated_network){
        (unsigned)strtoul(argv[2], NULL, 10), strtod(argv[3], NULL) / 1e6, strtod(argv[4], NULL) * 1e9 / 8};
    words_each = strtoull(argv[5], NULL, 10) / sizeof(uint32_t) / (size_t)size;
    struct rank ranks[MOST_SIMULATED_RANKS] = {0};
    pthread_barrier_init(&together, NULL, (unsigned)size);
    for (int i = 0; i < size; i++) {
        ranks[i].number = i;
        if (pthread_create(&ranks[i].thread, NULL, run, &ranks[i]) != 0)
            errx(EXIT_FAILURE, "cannot start a rank");
    }
    double seconds = 0;
    for (int i = 0; i < size; i++) {
        pthread_join(ranks[i].thread, NULL);
        seconds = fmax(seconds, ranks[i].ended - ranks[i].started);
    }
    double bytes_sent = (double)(words_each * sizeof(uint32_t)) * (size - 1);
    printf("%.4f\n", bytes_sent / seconds / (simulated_network.bandwidth * simulated_network.adapters));
    return EXIT_SUCCESS;
}
