/* One size's measurements under every algorithm compared, and which of them won. */
#ifndef PERF_ROW_H
#define PERF_ROW_H

#include "measure.h"

struct winner {
    const struct entrant *entrant; /* null for none */
    size_t bytes;
};

struct row {
    struct measurement results[ALGORITHMS][PLACEMENTS]; /* in the order of the bench's entrants */
    struct winner best, earlier;                        /* at this size, and at the one before */
};

/* Whether the library ran another algorithm, as it does for a collective that lacks the one forced. */
bool was_replaced(const struct entrant *entrant, const struct measurement results[PLACEMENTS]);

/* Finds the quickest forced algorithm out of place. auto is one of them in disguise, so never wins. */
void row_judge(struct row *row, const struct bench *bench, size_t bytes);

bool row_is_crossover(const struct row *row);

#endif
