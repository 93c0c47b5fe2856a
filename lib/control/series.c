/* Counts a parent's calls for subgroups. */
#include "control/series.h"

#include <search.h>
#include <stdlib.h>

struct series {
    uint64_t key, calls;
};

static int by_key(const void *a, const void *b)
{
    const struct series *left = a, *right = b;
    return (left->key > right->key) - (left->key < right->key);
}

uint64_t series_calls(const struct group *parent, uint64_t key)
{
    struct series *const *found = tfind(&(struct series){.key = key}, &parent->series, by_key);
    return found ? (*found)->calls : key == parent->unrecorded_series;
}

xylem_status series_count_call(struct group *parent, uint64_t key, uint64_t *number)
{
    struct series wanted = {key, key == parent->unrecorded_series};
    struct series *const *found = tfind(&wanted, &parent->series, by_key);
    struct series *series = found ? *found : malloc(sizeof *series);
    if (series && !found) {
        *series = wanted;
        if (!tsearch(series, &parent->series, by_key)) {
            free(series);
            series = NULL;
        }
    }
    *number = series ? ++series->calls : wanted.calls + 1;
    if (series)
        return XYLEM_OK;
    parent->unrecorded_series = key;
    return fail_no_memory("a subgroup");
}
