/* Runs the steps of one slice at a time, in order, over a channel. */
#ifndef XYLEM_LANE_H
#define XYLEM_LANE_H

#include "engine/in_flight.h"
#include "engine/request.h"

/* All that decides an even call's steps. A loop that repeats a call does not generate them again. */
struct recipe {
    generator *generate; /* null if the steps cannot be used again */
    uint64_t count, slice, slices;
    uint32_t shape, in_place;
    int root;
};

/* Starts zeroed, and keeps its arrays from slice to slice. */
struct lane {
    struct list node;
    struct xylem_request *request;
    struct channel *channel;
    struct channel_stats *stats;
    struct schedule schedule;
    struct recipe recipe; /* of the schedule */
    bool is_one_round; /* it sends first, needs no scratch, and has one transfer at most each way per peer */
    bool only_sends;   /* so nothing makes it look at what its peers have sent */
    uint32_t last_to_read_output;   /* the index of the last step that does, or 0 if none does */
    size_t element_bytes;           /* of the call's type */
    size_t widths[BUFFER_LOAN + 1]; /* of an element in each buffer */
    uint64_t slice, tag;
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

/* Finds the steps and the caller's buffers. False if memory ran out. */
bool lane_load(struct lane *lane, struct xylem_request *request, const struct layout *layout, uint64_t slice);

xylem_status lane_begin(struct lane *lane, struct xylem_request *request, const struct layout *layout,
                        uint64_t slice);

static inline bool lane_is_held_up(const struct lane *lane)
{
    return lane->awaited && !lane->awaited->done;
}

/* These two serve one-round schedules, which never widen. */
static inline size_t lane_bytes(const struct lane *lane, struct span span)
{
    return span.count * lane->element_bytes;
}

static inline uint8_t *lane_address(const struct lane *lane, struct span span)
{
    if (span.buffer == BUFFER_LOAN)
        return lane->transfers[span.offset].data;
    return lane->bases[span.buffer] + span.offset * lane->element_bytes;
}

/* Takes the steps after a one-round schedule's sends, given each payload in its transfer's `data`. */
void lane_finish_round(struct lane *lane, uint32_t first);

/* Takes every step that it can. True once the slice has ended. */
bool lane_advance(struct lane *lane);

/* recipe.c: frees the steps, and the arrays that were made for them. */
void lane_destroy(struct lane *lane);

#endif
