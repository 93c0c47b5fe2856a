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

/* A send has no root, and this bit of it marks an announcement. */
#define SHAPE_ANNOUNCED (UINT32_C(1) << SHAPE_ROOT_SHIFT)

static inline struct signature signature_of(const struct call *call)
{
    return (struct signature){
        call->count, (uint32_t)call->operation | (uint32_t)call->type << SHAPE_TYPE_SHIFT |
                         (uint32_t)call->op << SHAPE_OP_SHIFT | (uint32_t)call->root << SHAPE_ROOT_SHIFT};
}

/* What stands for an uneven form's count: its total with a digest of the shares, or 0 if no rank knows them
 * all. */
uint64_t signature_uneven_count(const struct call *call, int ranks);

/* As far as a third rank could tell: a pairwise call's counts are each pair's own. */
bool signatures_agree(struct signature a, struct signature b);

struct phrase signature_text(struct signature signature);   /* "reduce of 512 x float32 sum, root 2" */
struct phrase signature_amount(struct signature signature); /* "512 x float32" */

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

static inline uint64_t collective_tag(uint64_t sequence)
{
    return ((sequence - TAG_SEQUENCES_BEFORE_WRAP) & TAG_SEQUENCE_MASK) << TAG_SEQUENCE_SHIFT;
}

static inline bool tag_is_collective(uint64_t tag)
{
    return tag >> 63 == 0;
}

/* A point-to-point call's tags start with 1 and their kind (2 bits). A head's then has the caller's tag, and
 * the others have the sender's serial number where a collective has its sequence number. */
enum p2p_tag_kind {
    TAG_HEAD = 4,
    TAG_GO,
    TAG_BODY
};

static inline uint64_t p2p_tag(enum p2p_tag_kind kind, uint64_t number)
{
    return (uint64_t)kind << 61 |
           (kind == TAG_HEAD ? number : (number & TAG_SEQUENCE_MASK >> 2) << TAG_SEQUENCE_SHIFT);
}

#endif
