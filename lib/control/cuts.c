/* Chooses whom a shrink leaves out, so that no two survivors are known to be cut off from each other. */
#include "control/cuts.h"

#include <stdlib.h>
#include <string.h>

struct reach {
    uint32_t reported_by, reports;
};

bool cuts_are_well_formed(const struct cuts *cuts, int reporter, int size)
{
    for (uint32_t i = 0; i < cuts->count; i++)
        if (i == MOST_CUTS || cuts->ranks[i] < 0 || cuts->ranks[i] >= size || cuts->ranks[i] == reporter)
            return false;
    return true;
}

static int compare_cuts(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct cut));
}

/* Keeps, of sorted cuts, one of each that lies within the set. */
static size_t keep_open_cuts(const struct roll *set, struct cut *cuts, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (set_has(set, cuts[i].reporter) && set_has(set, cuts[i].rank) &&
            (!kept || compare_cuts(&cuts[i], &cuts[kept - 1]) != 0))
            cuts[kept++] = cuts[i];
    return kept;
}

static uint64_t guilt(const struct reach *rank, enum tie tie)
{
    return (uint64_t)(rank->reports + rank->reported_by) << 32 |
           (tie == TIE_SPARES_REPORTER ? rank->reported_by : 0);
}

static int worse(const struct reach *ranks, int one, int other, enum tie tie)
{
    uint64_t first = guilt(&ranks[one], tie), second = guilt(&ranks[other], tie);
    return first > second || (first == second && one > other) ? one : other;
}

static int find_worst(const struct cut *cuts, size_t count, struct reach *ranks, enum tie tie)
{
    for (size_t i = 0; i < count; i++)
        ranks[cuts[i].reporter] = ranks[cuts[i].rank] = (struct reach){0};
    for (size_t i = 0; i < count; i++) {
        ranks[cuts[i].reporter].reports++;
        ranks[cuts[i].rank].reported_by++;
    }
    int worst = cuts->rank;
    for (size_t i = 0; i < count; i++)
        worst = worse(ranks, worst, worse(ranks, cuts[i].reporter, cuts[i].rank, tie), tie);
    return worst;
}

bool cuts_separate(struct roll *set, const struct bytes *list, enum tie tie)
{
    if (!list->count || !set->count)
        return true;
    size_t count = list->count / sizeof(struct cut);
    struct cut *cuts = malloc(list->count);
    struct reach *ranks = malloc((size_t)set->runs[set->count - 1].end * sizeof *ranks);
    bool fits = cuts && ranks;
    if (fits)
        qsort(memcpy(cuts, list->data, list->count), count, sizeof *cuts, compare_cuts);
    while (fits && (count = keep_open_cuts(set, cuts, count)))
        fits = set_remove(set, find_worst(cuts, count, ranks, tie));
    free(ranks);
    free(cuts);
    return fits;
}
