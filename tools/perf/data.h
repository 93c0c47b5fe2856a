/* Inputs that differ by rank, index and iteration, and whose reduction has the same bits in any order. */
#ifndef PERF_DATA_H
#define PERF_DATA_H

#include "elements.h"

enum {
    ALL_RANKS = -1
};

/* One call's inputs on all ranks. */
struct dataset {
    xylem_type type;
    xylem_op op;
    int ranks;
    uint64_t iteration;
};

/* Elements from `index` on, of one rank's input or of the reduction over ALL_RANKS. */
struct origin {
    int rank;
    size_t index;
};

void data_fill(const struct dataset *data, struct origin origin, void *to, size_t count);

/* Makes every element wrong, so that one the library fails to write is found. */
void data_poison(const struct dataset *data, struct origin origin, void *to, size_t count);

uint64_t data_count_wrong(const struct dataset *data, struct origin origin, const void *actual, size_t count);

#endif
