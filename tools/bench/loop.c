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
    CACHE_LINE = 64,
    CLOCK_READINGS = 1000,
    BATCHES = 5,               /* a size's time is that of its median batch */
    FIRST_SIZE = 5,            /* its place among the arguments */
    FLOAT32_EXTRA_DIGITS = 13, /* over float16 */
    FLOAT32_EXTRA_BIAS = 112
};

/* Interruptions hardly touch calls this slow, so they repeat only until they have taken LONG_SECONDS. */
static const double SLOW_CALL_SECONDS = 0.25, LONG_SECONDS = 0.75;

static double clock_seconds; /* for one reading */

struct job {
    enum collective collective;
    enum element element;
    bool library_memory;
    double seconds; /* for the batches of one size */
    int rank, ranks;
    uint32_t value_limit; /* inputs are below it */
};

static const char *const collective_names[COLLECTIVE_COUNT] = {"allreduce", "broadcast", "allgather",
                                                               "reduce_scatter", "alltoall"};
static const char *const element_names[ELEMENT_COUNT] = {"float32", "float64", "bfloat16", "float16"};
static const char *const memory_names[] = {"malloc", "library"};
static const size_t element_bytes[ELEMENT_COUNT] = {4, 8, 2, 2};

/* Every whole number up to this is exact, and fits a float32 on its way. */
static const uint32_t exact_up_to[ELEMENT_COUNT] = {1 << 24, 1 << 24, 1 << 8, 1 << 11};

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

/* Small enough that no sum over the ranks rounds. */
static uint32_t input_value(const struct job *job, int rank, size_t index, unsigned round)
{
    uint32_t mixed = ((uint32_t)index + 7919U * (uint32_t)rank + 104729U * round) * 2654435761U;
    return (uint32_t)((uint64_t)mixed * job->value_limit >> 32);
}

static uint32_t sum_at(const struct job *job, size_t index, unsigned round)
{
    uint32_t sum = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        sum += input_value(job, rank, index, round);
    return sum;
}

static uint32_t expected_value(const struct job *job, size_t count, size_t index, unsigned round)
{
    size_t own_share = (size_t)job->rank * count;

    switch (job->collective) {
    case COLLECTIVE_BROADCAST:
        return input_value(job, 0, index, round);
    case COLLECTIVE_ALLGATHER:
        return input_value(job, (int)(index / count), index % count, round);
    case COLLECTIVE_ALLTOALL:
        return input_value(job, (int)(index / count), own_share + index % count, round);
    case COLLECTIVE_REDUCE_SCATTER:
        return sum_at(job, own_share + index, round);
    default:
        return sum_at(job, index, round);
    }
}

static void store(enum element element, void *array, size_t index, uint32_t value)
{
    float single = (float)value;
    uint32_t bits;

    memcpy(&bits, &single, sizeof bits);
    if (element == ELEMENT_FLOAT32)
        ((float *)array)[index] = single;
    else if (element == ELEMENT_FLOAT64)
        ((double *)array)[index] = value;
    else if (element == ELEMENT_BFLOAT16 || value == 0)
        ((uint16_t *)array)[index] = (uint16_t)(bits >> 16);
    else
        ((uint16_t *)array)[index] = (uint16_t)((bits - (FLOAT32_EXTRA_BIAS << 23)) >> FLOAT32_EXTRA_DIGITS);
}

static size_t input_shares(const struct job *job)
{
    bool divided = job->collective == COLLECTIVE_REDUCE_SCATTER || job->collective == COLLECTIVE_ALLTOALL;
    return divided ? (size_t)job->ranks : 1;
}

static size_t output_shares(const struct job *job)
{
    bool divided = job->collective == COLLECTIVE_ALLGATHER || job->collective == COLLECTIVE_ALLTOALL;
    return divided ? (size_t)job->ranks : 1;
}

static void fill(const struct job *job, void *in, size_t count, unsigned round)
{
    for (size_t i = 0; i < input_shares(job) * count; i++)
        store(job->element, in, i, input_value(job, job->rank, i, round));
}

static void check(const struct job *job, const char *out, size_t count, unsigned round)
{
    size_t width = element_bytes[job->element];
    union {
        double widest;
        float single;
        uint16_t half;
    } expected;

    for (size_t i = 0; i < output_shares(job) * count; i++) {
        uint32_t value = expected_value(job, count, i, round);
        store(job->element, &expected, 0, value);
        if (memcmp(out + i * width, (const char *)&expected, width) != 0) {
            fprintf(stderr, "bench: wrong result on rank %d: element %zu is not %u\n", job->rank, i, value);
            exit(EXIT_FAILURE);
        }
    }
}

/* Training writes its gradients just before it reduces them, so no other core has them in its cache. */
static void rewrite_input(const struct call *call)
{
    for (size_t i = 0; i < call->fresh_bytes; i += CACHE_LINE)
        call->fresh[i] = call->fresh[i];
}

/* Seconds a call, on the slowest rank. That leaves out the stores, and what reading the clock adds. */
static double time_batch(const struct call *call, long calls)
{
    double seconds = 0;
    library_max(0);
    for (long i = 0; i < calls; i++) {
        rewrite_input(call);
        double start = now();
        library_call(call);
        seconds += now() - start;
    }
    return library_max(seconds / (double)calls - clock_seconds);
}

static double time_the_clock(void)
{
    double least = INFINITY;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (int i = 1; i < CLOCK_READINGS; i++)
            now();
        least = fmin(least, (now() - start) / CLOCK_READINGS);
    }
    return least;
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
    size_t shares = input_shares(job) > 1 ? input_shares(job) : output_shares(job);
    size_t count = bytes / element_bytes[job->element] / shares; /* a size is that of the larger buffer */
    void *in = allocate(job, bytes);
    void *out = allocate(job, bytes);
    void *source = job->collective == COLLECTIVE_BROADCAST ? out : in;
    struct call call = {job->collective,
                        job->element,
                        in,
                        out,
                        count,
                        source,
                        input_shares(job) * count * element_bytes[job->element]};
    if (job->collective == COLLECTIVE_BROADCAST && job->rank > 0)
        call.fresh_bytes = 0;

    fill(job, source, count, 0);
    library_call(&call);
    const char *algorithm = library_algorithm();
    check(job, out, count, 0);
    fill(job, source, count, 1);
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
    clock_seconds = time_the_clock();
    library_start(&job.rank, &job.ranks);
    job.value_limit = exact_up_to[job.element] / (uint32_t)job.ranks + 1;
    for (int i = FIRST_SIZE; i < argc; i++)
        measure(&job, (size_t)positive(argv[i]));
    library_max(0);
    library_stop();
    return EXIT_SUCCESS;
}
