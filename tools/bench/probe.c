/* Measurements of xylem alone. Rank 0 prints one number for `startup`, and for the other modes one a size. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xylem.h>

enum {
    COUNTED_BATCHES = 40,
    BATCH_CALLS = 64,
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
    return strcmp(name, "batches") == 0 ? run_batches : NULL;
}

int main(int argc, char **argv)
{
    measurement *take = argc > 2 ? measurement_named(argv[1]) : NULL;
    if (!take && (argc != 2 || strcmp(argv[1], "startup") != 0)) {
        fputs("usage: probe startup, or probe memory|feed|batches BYTES...\n", stderr);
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
