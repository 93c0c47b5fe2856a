/* The one timing loop that every library runs: rank 0 prints `time BYTES MICROSECONDS ALGORITHM` a size. */
#include "library.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    BATCHES = 5,    /* a size's time is that of its median batch */
    FIRST_SIZE = 5, /* its place among the arguments */
    VALUE_BITS = 12 /* so that sums over 4,096 ranks are exact in float32 */
};

/* Interruptions hardly touch calls this slow, so they are repeated only until they have taken LONG_SECONDS.
 */
static const double SLOW_CALL_SECONDS = 0.25, LONG_SECONDS = 0.75;

struct job {
    enum collective collective;
    enum element element;
    bool library_memory;
    double seconds; /* for the batches of one size */
    int rank, ranks;
};

static const char *const collective_names[COLLECTIVE_COUNT] = {"allreduce"};
static const char *const element_names[ELEMENT_COUNT] = {"float32", "float64"};
static const char *const memory_names[] = {"malloc", "library"};
static const size_t element_bytes[ELEMENT_COUNT] = {sizeof(float), sizeof(double)};

static _Noreturn void fail(const char *problem, const char *subject)
{
    fprintf(stderr, "bench: %s: %s\n", problem, subject);
    exit(EXIT_FAILURE);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double input_value(int rank, size_t index, unsigned round)
{
    uint32_t mixed = ((uint32_t)index + 7919U * (uint32_t)rank + 104729U * round) * 2654435761U;
    return mixed >> (32 - VALUE_BITS);
}

static double expected_value(const struct job *job, size_t index, unsigned round)
{
    double sum = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        sum += input_value(rank, index, round);
    return sum;
}

static void fill(const struct job *job, void *in, size_t count, unsigned round)
{
    for (size_t i = 0; i < count; i++) {
        if (job->element == ELEMENT_FLOAT32)
            ((float *)in)[i] = (float)input_value(job->rank, i, round);
        else
            ((double *)in)[i] = input_value(job->rank, i, round);
    }
}

static void check(const struct job *job, const void *out, size_t count, unsigned round)
{
    for (size_t i = 0; i < count; i++) {
        double got = job->element == ELEMENT_FLOAT32 ? ((const float *)out)[i] : ((const double *)out)[i];
        if (got != expected_value(job, i, round)) {
            fprintf(stderr, "bench: wrong result on rank %d: element %zu of %zu is %g, not %g\n", job->rank,
                    i, count, got, expected_value(job, i, round));
            exit(EXIT_FAILURE);
        }
    }
}

/* Seconds a call, on the slowest rank. */
static double time_batch(const struct call *call, long calls)
{
    library_max(0);
    double start = now();
    for (long i = 0; i < calls; i++)
        library_call(call);
    return library_max(now() - start) / (double)calls;
}

/* Doubles the batch until it is long enough to predict from, which also warms the library up. Each is timed
 * twice, or one interruption would pass for a slow call and leave batches too short to measure. */
static long calls_lasting(const struct call *call, double seconds)
{
    for (long calls = 1;; calls *= 2) {
        double each = time_batch(call, calls);
        each = fmin(each, time_batch(call, calls));
        if (each * (double)calls >= seconds / 2)
            return (long)ceil(seconds / each);
    }
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_seconds(const struct call *call, double budget)
{
    double times[BATCHES];
    size_t taken = 0;
    double first = time_batch(call, 1);

    if (first >= SLOW_CALL_SECONDS) {
        double spent = times[taken++] = first;
        while (taken < BATCHES && spent < LONG_SECONDS)
            spent += times[taken++] = time_batch(call, 1);
    } else {
        long calls = calls_lasting(call, budget / BATCHES);
        while (taken < BATCHES)
            times[taken++] = time_batch(call, calls);
    }
    qsort(times, taken, sizeof *times, by_value);
    return times[(taken - 1) / 2];
}

static void *allocate(const struct job *job, size_t bytes)
{
    void *memory = job->library_memory ? library_alloc(bytes) : malloc(bytes);
    if (!memory)
        fail("out of memory", memory_names[job->library_memory]);
    return memset(memory, 0, bytes);
}

/* The first call and the timed ones get different data, so the last check cannot pass on a stale result. */
static void measure(const struct job *job, size_t bytes)
{
    size_t count = bytes / element_bytes[job->element];
    void *in = allocate(job, bytes);
    void *out = allocate(job, bytes);
    struct call call = {job->collective, job->element, in, out, count};

    fill(job, in, count, 0);
    library_call(&call);
    const char *algorithm = library_algorithm();
    check(job, out, count, 0);
    fill(job, in, count, 1);
    double seconds = median_seconds(&call, job->seconds);
    check(job, out, count, 1);
    if (job->rank == 0)
        printf("time %zu %.4f %s\n", bytes, seconds * 1e6, algorithm);

    void (*release)(void *) = job->library_memory ? library_free : free;
    release(in);
    release(out);
}

static int choice(const char *name, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    fail("unknown choice", name);
}

static double positive(const char *text)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (*end || !(value > 0))
        fail("not a positive number", text);
    return value;
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_SIZE)
        fail("usage", "COLLECTIVE TYPE malloc|library SECONDS BYTES...");
    struct job job = {
        .collective = (enum collective)choice(argv[1], collective_names, COLLECTIVE_COUNT),
        .element = (enum element)choice(argv[2], element_names, ELEMENT_COUNT),
        .library_memory = choice(argv[3], memory_names, 2) == 1,
        .seconds = positive(argv[4]),
    };
    library_start(&job.rank, &job.ranks);
    for (int i = FIRST_SIZE; i < argc; i++)
        measure(&job, (size_t)positive(argv[i]));
    library_max(0);
    library_stop();
    return EXIT_SUCCESS;
}
