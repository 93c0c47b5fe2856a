/* Spares a lane with many transfers a look at each of them before every step.
 *
 * A search that finds no collision has also found the whole gap round the memory. Schedules go through a
 * buffer in order, up or down, so the next step nearly always lies in what is left of that gap on one side.
 */
#include "engine/in_flight.h"

static bool lies_within(struct extent inner, struct extent outer)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

void in_flight_narrow_gaps(struct in_flight *in_flight, struct extent used)
{
    struct extent *gaps = in_flight->gaps;
    for (size_t i = 0; i < LENGTH_OF(in_flight->gaps); i++)
        if (extents_overlap(used, gaps[i])) {
            struct extent whole = gaps[i];
            gaps[0] = (struct extent){whole.start, used.start};
            gaps[1] = (struct extent){used.end, whole.end};
            return;
        }
}

const struct transfer *in_flight_search(struct in_flight *in_flight, struct extent wanted)
{
    struct extent *gaps = in_flight->gaps;
    if (wanted.start == wanted.end ||
        (in_flight->knows_gaps && (lies_within(wanted, gaps[0]) || lies_within(wanted, gaps[1]))))
        return NULL;
    struct extent gap = {0, UINTPTR_MAX};
    const struct transfer *transfer;
    for (uint32_t i = 0; (transfer = in_flight_at(in_flight, i)); i++) {
        struct extent used = extent_of(transfer->data, transfer->bytes);
        if (extents_overlap(wanted, used))
            return transfer;
        if (used.end <= wanted.start)
            gap.start = larger(gap.start, used.end);
        else if (used.start >= wanted.end)
            gap.end = smaller(gap.end, used.start);
    }
    gaps[0] = gaps[1] = gap;
    in_flight->knows_gaps = true;
    return NULL;
}
