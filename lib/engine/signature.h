/* A call packed into the words that travel with each of its transfers. */
#ifndef XYLEM_SIGNATURE_H
#define XYLEM_SIGNATURE_H

#include "algorithms/call.h"
#include "channel/channel.h"
#include "util/text.h"

enum {
    SHAPE_TYPE_SHIFT = 5,
    SHAPE_OP_SHIFT = 9,
    SHAPE_ROOT_SHIFT = 12
};

static inline struct signature signature_of(const struct call *call)
{
    return (struct signature){
        call->count, (uint32_t)call->operation | (uint32_t)call->type << SHAPE_TYPE_SHIFT |
                         (uint32_t)call->op << SHAPE_OP_SHIFT | (uint32_t)call->root << SHAPE_ROOT_SHIFT};
}

/* "allreduce of 512 x float32 sum" */
struct phrase signature_text(struct signature signature);

const char *operation_name(enum operation operation);

/* A tag, from the top bit down: 0, the collective's sequence number (27 bits), the slice (20), the ordinal
 * (16). Each field may wrap, since transfers that far apart are never under way together. The sequence number
 * starts just below its wrap, so that every long run crosses it. */
enum {
    TAG_SLICE_SHIFT = 16,
    TAG_SLICE_MASK = (1 << 20) - 1,
    TAG_SEQUENCE_SHIFT = 36,
    TAG_SEQUENCE_MASK = (1 << 27) - 1,
    TAG_SEQUENCES_BEFORE_WRAP = 64
};

static inline uint64_t collective_tag(uint64_t sequence, uint64_t slice)
{
    return ((sequence - TAG_SEQUENCES_BEFORE_WRAP) & TAG_SEQUENCE_MASK) << TAG_SEQUENCE_SHIFT |
           (slice & TAG_SLICE_MASK) << TAG_SLICE_SHIFT;
}

#endif
