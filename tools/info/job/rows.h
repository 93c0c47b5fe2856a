/* Folds a snapshot's stalls into a few rows of stalls that are alike. */
#ifndef INFO_ROWS_H
#define INFO_ROWS_H

#include "snapshot.h"

struct row {
    const struct stall **stalls; /* those of one group are together */
    size_t count;
    double longest_seconds;
};

struct rows {
    struct row *items; /* the longest wait first, and harmless calls last */
    size_t count;
    const struct stall **stalls;
};

/* Takes the failures or the calls. It ignores as few differences as will leave `most` rows, but may leave
 * more. */
struct rows rows_fold(const struct snapshot *snapshot, bool failures, size_t most);
void rows_destroy(struct rows *rows);

size_t row_group_count(const struct row *row);

/* What the row's calls or group names share, with * for each number that differs. If more than
 * numbers differ, the first gives the operation and the second "". */
struct phrase row_what(const struct row *row);
struct phrase row_group_name(const struct row *row);

#endif
