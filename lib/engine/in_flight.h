/* A lane's sends, or its receives, that may not have ended, and the memory that they use. */
#ifndef XYLEM_IN_FLIGHT_H
#define XYLEM_IN_FLIGHT_H

#include "channel/channel.h"
#include "util/numbers.h"

enum {
    FEW_IN_FLIGHT = 8
};

struct extent {
    uintptr_t start, end;
};

struct in_flight {
    struct transfer **transfers;
    uint32_t count;
    bool knows_gaps;
    struct extent gaps[2]; /* that no transfer uses */
};

static inline void in_flight_clear(struct in_flight *in_flight)
{
    in_flight->count = 0;
    in_flight->knows_gaps = false;
}

static inline struct extent extent_of(const void *data, size_t bytes)
{
    return (struct extent){(uintptr_t)data, (uintptr_t)data + bytes};
}

static inline bool extents_overlap(struct extent a, struct extent b)
{
    return larger(a.start, b.start) < smaller(a.end, b.end);
}

/* The transfer at the index, or null past the last. On the way it forgets those that have ended. */
static inline const struct transfer *in_flight_at(struct in_flight *in_flight, uint32_t index)
{
    for (; index < in_flight->count; in_flight->transfers[index] = in_flight->transfers[--in_flight->count])
        if (!in_flight->transfers[index]->done)
            return in_flight->transfers[index];
    return NULL;
}

/* These two are the long ways of the calls below. */
void in_flight_narrow_gaps(struct in_flight *in_flight, struct extent used);
const struct transfer *in_flight_search(struct in_flight *in_flight, struct extent wanted);

static inline void in_flight_add(struct in_flight *in_flight, struct transfer *transfer)
{
    in_flight->transfers[in_flight->count++] = transfer;
    if (in_flight->knows_gaps)
        in_flight_narrow_gaps(in_flight, extent_of(transfer->data, transfer->bytes));
}

/* A transfer that still uses some of the memory, or null. */
static inline const struct transfer *in_flight_find(struct in_flight *in_flight, struct extent wanted)
{
    if (in_flight->count > FEW_IN_FLIGHT)
        return in_flight_search(in_flight, wanted);
    const struct transfer *transfer;
    for (uint32_t i = 0; (transfer = in_flight_at(in_flight, i)); i++)
        if (extents_overlap(wanted, extent_of(transfer->data, transfer->bytes)))
            break;
    return transfer;
}

#endif
