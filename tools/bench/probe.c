/* Measurements of xylem alone. Rank 0 prints one number for `startup`, and for the other modes one a size. */
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xylem.h>

enum {
    COUNTED_BATCHES = 40,
    BATCH_CALLS = 64,
    CALLS_IN_FLIGHT = 200,
    TIMED_CALLS = 2000,
    TRIES = 31,
    FED_BYTES = 1 << 30 /* in all, at each size */
};

static xylem_comm *world;

static void check(xylem_status status)
{
    if (status == XYLEM_OK)
        return;
    fprintf(stderr, "xylem: %s\n", xylem_last_error());
    exit(EXIT_FAILURE);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double largest(double value)
{
    check(xylem_allreduce(world, &value, &value, 1, XYLEM_FLOAT64, XYLEM_MAX, NULL));
    return value;
}

static xylem_stats stats_now(void)
{
    xylem_stats stats = {.size = sizeof stats};
    check(xylem_comm_stats(world, &stats));
    return stats;
}

static void add_up(const void *in, void *out, size_t bytes, size_t calls)
{
    for (size_t i = 0; i < calls; i++)
        check(xylem_allreduce(world, in, out, bytes / sizeof(float), XYLEM_FLOAT32, XYLEM_SUM, NULL));
}

/* The most that a rank holds of its own, after a call. */
static double own_bytes(const void *in, void *out, size_t bytes)
{
    add_up(in, out, bytes, 1);
    return largest((double)stats_now().buffer_bytes);
}

static double sent_bytes_a_second(const void *in, void *out, size_t bytes)
{
    add_up(in, out, bytes, 1);
    uint64_t before = stats_now().bytes_sent;
    double start = now();
    add_up(in, out, bytes, FED_BYTES / bytes + 1);
    double seconds = now() - start;
    double sent = (double)(stats_now().bytes_sent - before);
    return sent / largest(seconds);
}

static void counted_batch(const void *in, void *out, size_t bytes)
{
    add_up(in, out, bytes, BATCH_CALLS);
}

/* Callgrind counts each counted_batch, which the pointer keeps from being inlined. Gives the calls in one. */
static double run_batches(const void *in, void *out, size_t bytes)
{
    void (*volatile batch)(const void *, void *, size_t) = counted_batch;
    for (int i = 0; i < COUNTED_BATCHES; i++) {
        add_up(in, out, bytes, BATCH_CALLS); /* wakes the peer, which slept while a count was saved */
        batch(in, out, bytes);
    }
    return BATCH_CALLS;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double seconds_for_parts(const float *in, float *out, size_t bytes, size_t parts)
{
    xylem_request *requests[CALLS_IN_FLIGHT];
    size_t count = bytes / sizeof *in / parts;
    largest(0);
    double start = now();
    for (size_t i = 0; i < parts; i++)
        check(xylem_allreduce(world, in + i * count, out + i * count, count, XYLEM_FLOAT32, XYLEM_SUM,
                              &requests[i]));
    for (size_t i = 0; i < parts; i++)
        check(xylem_wait(requests[i]));
    return largest(now() - start);
}

/* The time of many calls in flight, over that of one on the same bytes. */
static double cost_of_parts(const void *in, void *out, size_t bytes)
{
    double ratios[TRIES];
    for (int i = 0; i < TRIES; i++)
        ratios[i] = seconds_for_parts(in, out, bytes, CALLS_IN_FLIGHT) / seconds_for_parts(in, out, bytes, 1);
    qsort(ratios, TRIES, sizeof *ratios, by_value);
    return ratios[TRIES / 2];
}

/* All move to one processor, as a scheduler may move them, after the library has seen where they could run.
 */
static double seconds_on_one_core(const void *in, void *out, size_t bytes)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)largest(sched_getcpu()), &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0)
        exit(EXIT_FAILURE);
    largest(0);
    double start = now();
    add_up(in, out, bytes, TIMED_CALLS);
    return largest(now() - start) / TIMED_CALLS;
}

static void print(double figure)
{
    if (xylem_comm_rank(world) == 0)
        printf("%.9g\n", figure);
}

typedef double measurement(const void *in, void *out, size_t bytes);

static void measure(measurement *take, size_t bytes)
{
    void *in = NULL, *out = NULL;
    check(xylem_mem_alloc(bytes, &in));
    check(xylem_mem_alloc(bytes, &out));
    memset(in, 0, bytes);
    print(take(in, out, bytes));
    check(xylem_mem_free(in));
    check(xylem_mem_free(out));
}

static measurement *measurement_named(const char *name)
{
    if (strcmp(name, "memory") == 0)
        return own_bytes;
    if (strcmp(name, "feed") == 0)
        return sent_bytes_a_second;
    if (strcmp(name, "parts") == 0)
        return cost_of_parts;
    if (strcmp(name, "one-core") == 0)
        return seconds_on_one_core;
    return strcmp(name, "batches") == 0 ? run_batches : NULL;
}

int main(int argc, char **argv)
{
    measurement *take = argc > 2 ? measurement_named(argv[1]) : NULL;
    if (!take && (argc != 2 || strcmp(argv[1], "startup") != 0)) {
        fputs("usage: probe startup, or probe memory|feed|batches|parts|one-core BYTES...\n", stderr);
        return EXIT_FAILURE;
    }
    double called = now();
    check(xylem_comm_create(NULL, &world));
    check(xylem_barrier(world, NULL));
    double ready = now();

    if (take) {
        for (int i = 2; i < argc; i++)
            measure(take, strtoull(argv[i], NULL, 10));
    } else {
        double last_called = largest(called); /* ranks of one host share the clock */
        print(largest(ready) - last_called);
    }
    check(xylem_barrier(world, NULL));
    check(xylem_comm_destroy(world));
    return EXIT_SUCCESS;
}
