/* What the timing loop needs from a library. Each adapter defines these, and exits on any failure. */
#ifndef XYLEM_BENCH_LIBRARY_H
#define XYLEM_BENCH_LIBRARY_H

#include <stddef.h>

enum collective {
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_COUNT
};

enum element {
    ELEMENT_FLOAT32,
    ELEMENT_FLOAT64,
    ELEMENT_BFLOAT16,
    ELEMENT_FLOAT16,
    ELEMENT_COUNT
};

/* Out of place; reductions are sums. A broadcast is from rank 0, and uses `out` alone. */
struct call {
    enum collective collective;
    enum element element;
    const void *in;
    void *out;
    size_t count;         /* of one rank's share, where a buffer is divided */
    volatile char *fresh; /* what the loop stores to before each call */
    size_t fresh_bytes;
};

void library_start(int *rank, int *ranks);
void library_stop(void);

/* The memory on which the library is fastest. */
void *library_alloc(size_t bytes);
void library_free(void *memory);

void library_call(const struct call *call);

/* The algorithm of the latest call, as one word. */
const char *library_algorithm(void);

/* The largest of all ranks' values. No rank returns before all have called. */
double library_max(double value);

#endif
