/* How much memory a run may take, and how much it took. */
#ifndef PERF_FOOTPRINT_H
#define PERF_FOOTPRINT_H

#include "bench.h"

/* In bytes, each on the rank where it is largest. */
struct memory_usage {
    uint64_t start;   /* the library's slots and scratch before any call */
    uint64_t buffers; /* the benchmark's own */
    uint64_t calls;   /* what the library has added since */
};

/* Lowers the bench's sizes, alike on all ranks, until the buffers fit on every host. */
bool fit_sizes_to_memory(struct bench *bench);

bool library_bytes(const struct bench *bench, uint64_t *bytes);
bool measure_memory_usage(const struct bench *bench, struct memory_usage *usage);
void print_memory_usage(FILE *to, const char *label, const struct memory_usage *usage);

#endif
