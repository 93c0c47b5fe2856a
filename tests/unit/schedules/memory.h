/* One rank's memory, holding symbols. It is kept as runs, so its cost does not grow with the message. */
#ifndef XYLEM_TESTS_MEMORY_H
#define XYLEM_TESTS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An input element, or a reduction of input elements that have one index. All zero if uninitialised. */
struct value {
    uint64_t index;
    uint64_t contributors; /* the sum of their ranks' weights */
    uint64_t expression;   /* a hash that is equal where the bits must be */
    uint32_t terms;
    uint16_t hops;
    bool complete;
};

enum {
    NO_SLICE = -1,
    SEVERAL_SLICES = -2
};

/* Elements whose values differ only in that the index counts up. A run ends where the next starts. */
struct run {
    uint64_t start;
    struct value value;
    int used_by, written_by; /* slices */
};

/* Starts zeroed. Addresses count elements. */
struct memory {
    struct run *runs;
    size_t count, capacity;
};

/* The run that starts at the address, cut to at most *count elements; *count becomes its length. The pointer
 * lasts until the next call. */
struct run *memory_run(struct memory *memory, uint64_t address, uint64_t *count);

/* Equal for ranges that hold the same expressions of the same indices, however they are cut into runs. */
uint64_t memory_digest(struct memory *memory, uint64_t address, uint64_t count);

/* Stands in for a random function. */
static inline uint64_t scramble(uint64_t bits)
{
    for (int round = 0; round < 3; round++)
        bits = ((bits ^ bits >> 31) + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return bits ^ bits >> 31;
}

/* For a range that is about to be overwritten, since it spoils the values. Memory that is reused for pieces
 * of other lengths would otherwise crumble into single elements. */
void memory_join_runs(struct memory *memory, uint64_t address, uint64_t count);

#endif
