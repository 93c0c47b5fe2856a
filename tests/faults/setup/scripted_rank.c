/* A rank that takes the steps named on its command line, each as NAME or NAME=NUMBER.
 *
 * It prints "done STEP over TRANSPORTS" after each, or "failed STATUS: MESSAGE" and then exits with 1. */
#include "hindrances.h"
#include "link_store.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <xylem.h>

enum {
    KIB = 1024,
    MAX_COMMUNICATORS = 4,
    LINK_WAITS = 6000,
    LINK_WAIT_MICROSECONDS = 10000
};

static xylem_comm *comms[MAX_COMMUNICATORS], *comm;
static size_t comm_count;
static const xylem_config *way_in; /* null unless the job met through the store */
static void *allocated;
static uint32_t calls;

static uint32_t value(int rank, size_t index)
{
    return ((uint32_t)rank + 1) * (uint32_t)(index * 2654435761U + calls);
}

static xylem_status join(size_t unused)
{
    (void)unused;
    require(comm_count < MAX_COMMUNICATORS, "too many communicators");
    xylem_comm **next = &comms[comm_count++];
    xylem_status status = comm ? xylem_comm_split(comm, 0, 0, next) : xylem_comm_create(NULL, next);
    comm = *next;
    return status;
}

static xylem_status join_by_store(size_t unused)
{
    (void)unused;
    way_in = link_store_config();
    xylem_status status = xylem_comm_create(way_in, &comm);
    comms[comm_count++] = comm;
    return status;
}

static void print_place(void)
{
    int size = xylem_comm_size(comm), old = 0;
    while (old < size && xylem_comm_previous_rank(comm, old) == old)
        old++;
    printf("rank %d of %d, with %d new\n", xylem_comm_rank(comm), size, size - old);
}

static xylem_status enter(size_t by_store)
{
    way_in = by_store ? link_store_config() : NULL;
    xylem_status status = xylem_comm_join(way_in, &comm);
    comms[comm_count++] = comm;
    if (comm)
        print_place();
    return status;
}

static xylem_status take_in(int most, double seconds)
{
    xylem_comm *grown;
    xylem_status status = xylem_comm_grow(comm, way_in, most, seconds, &grown);
    if (!grown) {
        puts("not grown");
        return status;
    }
    xylem_comm_destroy(comm);
    comm = comms[comm_count - 1] = grown;
    calls = 0;
    print_place();
    return status;
}

static xylem_status grow(size_t newcomers)
{
    return take_in((int)newcomers, INFINITY);
}

static xylem_status look(size_t seconds)
{
    return take_in(INT_MAX, (double)seconds);
}

static xylem_status sum_in(uint32_t *data, size_t kibibytes)
{
    require(data != NULL, "out of memory");
    size_t count = kibibytes * KIB / sizeof *data;
    int rank = xylem_comm_rank(comm), size = xylem_comm_size(comm);
    calls++;
    for (size_t i = 0; i < count; i++)
        data[i] = value(rank, i);
    xylem_status status = xylem_allreduce(comm, data, data, count, XYLEM_UINT32, XYLEM_SUM, NULL);
    for (size_t i = 0; status == XYLEM_OK && i < count; i++)
        require(data[i] == value(size * (size + 1) / 2 - 1, i), "a wrong sum");
    return status;
}

static xylem_status sum(size_t kibibytes)
{
    require(kibibytes > 0, "a sum needs a size");
    uint32_t *data = malloc(kibibytes * KIB);
    xylem_status status = sum_in(data, kibibytes);
    free(data);
    return status;
}

/* The first sums also pin the library's scratch, piece by piece as each device comes to need it. */
static xylem_status count_registrations(size_t kibibytes)
{
    xylem_stats before = {.size = sizeof before}, after = before;
    xylem_status status = XYLEM_OK;
    uint64_t fewest = UINT64_MAX;
    for (int i = 0; i < 10 && status == XYLEM_OK; i++) {
        xylem_comm_stats(comm, &before);
        status = sum(kibibytes);
        xylem_comm_stats(comm, &after);
        if (after.registrations - before.registrations < fewest)
            fewest = after.registrations - before.registrations;
    }
    printf("%" PRIu64 " registrations a call\n", fewest);
    return status;
}

/* A broadcast takes no scratch space, so it pins the buffer while there is most room. The buffer stays. */
static xylem_status sum_allocated(size_t kibibytes)
{
    xylem_status status = xylem_mem_alloc(kibibytes * KIB, &allocated);
    if (status == XYLEM_OK)
        status = xylem_broadcast(comm, allocated, kibibytes * KIB, XYLEM_UINT8, 0, NULL);
    return status == XYLEM_OK ? sum_in(allocated, kibibytes) : status;
}

/* All sends start before any receive, so that the two ends of every link call each other at once. */
static xylem_status greet_all(size_t unused)
{
    (void)unused;
    int rank = xylem_comm_rank(comm), size = xylem_comm_size(comm);
    struct {
        uint32_t word;
        xylem_request *request;
    } *sent = calloc((size_t)size, sizeof *sent);
    require(sent != NULL, "out of memory");
    xylem_status status = XYLEM_OK;
    for (int peer = 0; status == XYLEM_OK && peer < size; peer++) {
        sent[peer].word = value(rank, (size_t)peer + 1);
        if (peer != rank)
            status = xylem_send(comm, &sent[peer].word, 1, XYLEM_UINT32, peer, 0, &sent[peer].request);
    }
    for (int peer = 0; status == XYLEM_OK && peer < size; peer++) {
        uint32_t word = 0;
        if (peer != rank && (status = xylem_recv(comm, &word, 1, XYLEM_UINT32, peer, 0, NULL)) == XYLEM_OK)
            require(word == value(peer, (size_t)rank + 1), "a wrong greeting");
    }
    for (int peer = 0; peer < size; peer++) {
        xylem_status outcome = sent[peer].request ? xylem_wait(sent[peer].request) : XYLEM_OK;
        status = status == XYLEM_OK ? outcome : status;
    }
    free(sent);
    return status == XYLEM_OK ? xylem_barrier(comm, NULL) : status;
}

/* Links to a peer come up one by one. One that has lost a packet takes seconds, and then needs calls. */
static xylem_status await_links(size_t count)
{
    xylem_stats stats = {.size = sizeof stats};
    xylem_status status = XYLEM_OK;
    uint64_t fewest = 0;
    for (int i = 0; i < LINK_WAITS && status == XYLEM_OK && fewest < count; i++) {
        usleep(LINK_WAIT_MICROSECONDS);
        status = xylem_comm_stats(comm, &stats);
        if (status == XYLEM_OK)
            status = xylem_allreduce(comm, &stats.links, &fewest, 1, XYLEM_UINT64, XYLEM_MIN, NULL);
    }
    require(status != XYLEM_OK || fewest >= count, "too few links");
    return status;
}

/* Shrinks until every rank can greet every other. */
static xylem_status survive(size_t most_shrinks)
{
    xylem_status status;
    for (size_t shrinks = 0; (status = greet_all(0)) != XYLEM_OK && shrinks < most_shrinks; shrinks++) {
        printf("shrinking after: %s\n", xylem_last_error());
        int lost[1], count = xylem_comm_lost_ranks(comm, lost, 1);
        if (count > 0)
            printf("known dead: %d, from rank %d\n", count, lost[0]);
        xylem_comm *survivors;
        if ((status = xylem_comm_shrink(comm, &survivors)) != XYLEM_OK)
            return status;
        xylem_comm_destroy(comm);
        comm = comms[comm_count - 1] = survivors;
    }
    if (status == XYLEM_OK)
        printf("survivors: %d\n", xylem_comm_size(comm));
    return status;
}

/* Makes and uses communicators, whose links need control mail, until the input of every rank has ended. */
static xylem_status churn(size_t unused)
{
    xylem_comm *parent = comm;
    xylem_status status = XYLEM_OK;
    for (int32_t all_ended = 0; status == XYLEM_OK && !all_ended;) {
        int32_t ended = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
        if ((status = join(unused)) == XYLEM_OK && (status = greet_all(unused)) == XYLEM_OK)
            status = xylem_allreduce(comm, &ended, &all_ended, 1, XYLEM_INT32, XYLEM_MIN, NULL);
        if (status == XYLEM_OK)
            status = xylem_comm_destroy(comms[--comm_count]);
        comm = parent;
    }
    return status;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Prints them when they have changed. */
static xylem_status print_link_counts(xylem_stats *before)
{
    xylem_stats now = {.size = sizeof now};
    xylem_status status = xylem_comm_stats(comms[0], &now);
    if (now.link_failures != before->link_failures || now.link_returns != before->link_returns)
        printf("links: %" PRIu64 " up, %" PRIu64 " down, %" PRIu64 " failures, %" PRIu64 " returns\n",
               now.links, now.links_down, now.link_failures, now.link_returns);
    *before = now;
    return status;
}

/* Makes large and small sums in each communicator in turn, until the input of any rank has ended. */
static xylem_status train(size_t kibibytes)
{
    xylem_stats stats = {0};
    xylem_status status = XYLEM_OK;
    double longest = 0;
    for (int32_t any_ended = 0, turn = 0; status == XYLEM_OK && !any_ended; turn++) {
        int32_t ended = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
        double start = seconds_now();
        comm = comms[(size_t)turn % comm_count];
        if ((status = sum(kibibytes)) == XYLEM_OK && (status = sum(1)) == XYLEM_OK &&
            (status = xylem_allreduce(comm, &ended, &any_ended, 1, XYLEM_INT32, XYLEM_MAX, NULL)) == XYLEM_OK)
            status = print_link_counts(&stats);
        longest = seconds_now() - start > longest ? seconds_now() - start : longest;
        if (turn == 0)
            puts("training");
    }
    printf("longest step: %.2f s, writes resent: %" PRIu64 "\n", longest, stats.writes_resent);
    return status;
}

static xylem_status await_end_of_input(size_t unused)
{
    (void)unused;
    while (getchar() != EOF)
        continue;
    return XYLEM_OK;
}

static xylem_status sleep_seconds(size_t seconds)
{
    sleep((unsigned)seconds);
    return XYLEM_OK;
}

static xylem_status print_pinned_memory(size_t unused)
{
    (void)unused;
    FILE *file = fopen("/proc/self/status", "re");
    require(file != NULL, "no /proc");
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, "VmPin:", strlen("VmPin:")) == 0)
            printf("%s", line);
    (void)fclose(file);
    return XYLEM_OK;
}

static xylem_status take(const char *step)
{
    static const struct {
        const char *name;
        xylem_status (*take)(size_t number);
    } steps[] = {
        {"join", join},
        {"join-by-store", join_by_store},
        {"enter", enter},
        {"grow", grow},
        {"look", look},
        {"sum", sum},
        {"sum-allocated", sum_allocated},
        {"registrations", count_registrations},
        {"greet", greet_all},
        {"links", await_links},
        {"survive", survive},
        {"churn", churn},
        {"train", train},
        {"await", await_end_of_input},
        {"sleep", sleep_seconds},
        {"pinned", print_pinned_memory},
        {"die", die},
        {"sandbox", forbid_reading_other_processes},
        {"no-memfd", forbid_memory_files},
    };
    size_t length = strcspn(step, "=");
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        if (strlen(steps[i].name) == length && strncmp(steps[i].name, step, length) == 0)
            return steps[i].take(step[length] ? strtoul(step + length + 1, NULL, 10) : 0);
    require(false, "an unknown step");
    return XYLEM_ERR_ARGUMENT;
}

static void report(const char *step, xylem_status status)
{
    static const char *const names[] = {"OK",      "ARGUMENT", "MISMATCH",  "PEER_LOST",  "TIMEOUT",
                                        "ABORTED", "RESOURCE", "TRANSPORT", "UNSUPPORTED"};
    xylem_stats stats = {.size = sizeof stats, .transports = "nothing"};
    if (status != XYLEM_OK)
        printf("failed %s: %s\n", names[status], xylem_last_error());
    else if (!comm || xylem_comm_stats(comm, &stats) == XYLEM_OK)
        printf("done %s over %s\n", step, stats.transports);
}

int main(int argc, char **argv)
{
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    xylem_status status = XYLEM_OK;
    for (int i = 1; i < argc && status == XYLEM_OK; i++) {
        status = take(argv[i]);
        report(argv[i], status);
    }
    while (comm_count > 0)
        xylem_comm_destroy(comms[--comm_count]);
    if (allocated)
        xylem_mem_free(allocated);
    return status != XYLEM_OK;
}
