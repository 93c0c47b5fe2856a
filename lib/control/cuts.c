/* Chooses whom a shrink leaves out, so that no two survivors are known to be cut off from each other. */
#include "control/cuts.h"

bool cuts_are_well_formed(const struct cuts *cuts, int reporter, int size)
{
    for (uint32_t i = 0; i < cuts->count; i++)
        if (i == MOST_CUTS || cuts->ranks[i] < 0 || cuts->ranks[i] >= size || cuts->ranks[i] == reporter)
            return false;
    return true;
}

static void count_cuts(const uint8_t *set, struct reach *ranks, int size)
{
    for (int rank = 0; rank < size; rank++)
        ranks[rank].reported_by = ranks[rank].reports = 0;
    for (int rank = 0; rank < size; rank++)
        for (uint32_t i = 0; i < ranks[rank].cuts.count && set_has(set, rank); i++)
            if (set_has(set, ranks[rank].cuts.ranks[i])) {
                ranks[rank].reports++;
                ranks[ranks[rank].cuts.ranks[i]].reported_by++;
            }
}

static uint64_t guilt(const struct reach *rank, enum tie tie)
{
    return (uint64_t)(rank->reports + rank->reported_by) << 32 |
           (tie == TIE_SPARES_REPORTER ? rank->reported_by : 0);
}

void cuts_separate(uint8_t *set, struct reach *ranks, int size, enum tie tie)
{
    for (;;) {
        count_cuts(set, ranks, size);
        int worst = 0;
        for (int rank = 1; rank < size; rank++)
            if (guilt(&ranks[rank], tie) >= guilt(&ranks[worst], tie))
                worst = rank;
        if (guilt(&ranks[worst], tie) == 0)
            return;
        set_remove(set, worst);
    }
}
