/* Finds each size's quickest algorithm, and the sizes at which the lead changes. */
#include "row.h"

#include <math.h>
#include <string.h>

bool was_replaced(const struct entrant *entrant, const struct measurement results[PLACEMENTS])
{
    return entrant->forced && strcmp(entrant->name, results[OUT_OF_PLACE].algorithm) != 0;
}

void row_judge(struct row *row, const struct bench *bench, size_t bytes)
{
    double least = INFINITY;

    row->earlier = row->best;
    row->best = (struct winner){NULL, bytes};
    for (int i = 0; i < bench->entrant_count; i++) {
        const struct entrant *entrant = &bench->entrants[i];
        double time = row->results[i][OUT_OF_PLACE].microseconds;
        if (entrant->forced && !was_replaced(entrant, row->results[i]) && time < least) {
            least = time;
            row->best.entrant = entrant;
        }
    }
}

/* Sizes that round down to the same message have nothing between them. */
bool row_is_crossover(const struct row *row)
{
    return row->best.entrant && row->earlier.entrant && row->best.entrant != row->earlier.entrant &&
           row->best.bytes > row->earlier.bytes;
}
