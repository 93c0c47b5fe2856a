/* Runs the steps of one slice at a time, in order, over a channel. */
#ifndef XYLEM_LANE_H
#define XYLEM_LANE_H

#include "engine/request.h"

/* Started transfers that may not have ended. */
struct in_flight {
    struct transfer **transfers;
    uint32_t count;
};

/* Starts zeroed, and keeps its arrays from slice to slice. */
struct lane {
    struct list node;
    struct xylem_request *request;
    struct channel *channel;
    struct channel_report *report;
    struct schedule schedule;
    uint64_t tag;
    uint32_t next_step;
    uint32_t early_step;            /* a BORROW that was started ahead of its turn, or 0 */
    const struct transfer *awaited; /* what holds the lane up */
    struct block *scratch;
    uint8_t *bases[BUFFER_LOAN];
    struct region *regions[BUFFER_LOAN];

    uint32_t capacity;
    struct transfer *transfers; /* by step */
    struct in_flight sends, receives;
    const void **inputs;
};

xylem_status lane_begin(struct lane *lane, struct xylem_request *request, const struct layout *layout,
                        uint64_t slice);

static inline bool lane_is_held_up(const struct lane *lane)
{
    return lane->awaited && !lane->awaited->done;
}

/* Takes every step that it can. True once the slice has ended. */
bool lane_advance(struct lane *lane);

void lane_destroy(struct lane *lane);

#endif
