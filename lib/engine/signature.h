/* A call packed into the words that travel with each of its transfers. */
#ifndef XYLEM_SIGNATURE_H
#define XYLEM_SIGNATURE_H

#include "algorithms/schedule.h"
#include "channel/channel.h"
#include "util/settings.h"
#include "util/text.h"
#include "util/types.h"

enum {
    SHAPE_TYPE_SHIFT = 5,
    SHAPE_OP_SHIFT = 9,
    SHAPE_ROOT_SHIFT = 12
};

/* A collective on a GPU has a number of its own, this far beyond that on the host. */
enum {
    SHAPE_ON_GPU = OPERATION_COUNT
};

_Static_assert(SHAPE_ON_GPU + OPERATION_SPLIT <= 1 << SHAPE_TYPE_SHIFT, "a shape holds any operation");
_Static_assert(TYPE_COUNT <= 1 << (SHAPE_OP_SHIFT - SHAPE_TYPE_SHIFT), "a shape holds any type");
_Static_assert(OP_COUNT <= 1 << (SHAPE_ROOT_SHIFT - SHAPE_OP_SHIFT), "a shape holds any operator");
_Static_assert(MAX_RANKS - 1 <= UINT32_MAX >> SHAPE_ROOT_SHIFT, "a shape holds any root");

/* A send has no root, and these bits of it mark an announcement, and a send from a GPU. */
#define SHAPE_ANNOUNCED (UINT32_C(1) << SHAPE_ROOT_SHIFT)
#define SHAPE_FROM_GPU (SHAPE_ANNOUNCED << 1)

static inline struct signature signature_of(const struct call *call)
{
    return (struct signature){call->count, ((uint32_t)call->operation + call->on_gpu * SHAPE_ON_GPU) |
                                               (uint32_t)call->type << SHAPE_TYPE_SHIFT |
                                               (uint32_t)call->op << SHAPE_OP_SHIFT |
                                               (uint32_t)call->root << SHAPE_ROOT_SHIFT};
}

/* Of a send, or of the one that a receive expects. */
static inline struct signature signature_of_message(const struct call *call)
{
    return (struct signature){call->count, OPERATION_SEND | (uint32_t)call->type << SHAPE_TYPE_SHIFT |
                                               call->on_gpu * SHAPE_FROM_GPU};
}

/* What stands for an uneven form's count: its total with a digest of the shares, or 0 if no rank knows them
 * all. */
uint64_t signature_uneven_count(const struct call *call, int ranks);

/* As far as a third rank could tell: a pairwise call's counts are each pair's own. */
bool signatures_agree(struct signature a, struct signature b);

struct phrase signature_text(struct signature signature);   /* "reduce of 512 x float32 sum with root 2" */
struct phrase signature_amount(struct signature signature); /* "512 x float32" */

/* A tag, from the top bit down: 0, the collective's sequence number (27 bits), the slice (20), the ordinal
 * (16). Each field may wrap, because equal tags match in order, and both ends start them in order: a lane
 * takes its steps in turn, and slice_may_start holds a slice back while one with its tag runs. The sequence
 * number starts just below its wrap, so that every long run crosses it. */
enum {
    TAG_SLICE_SHIFT = 16,
    TAG_SLICE_MASK = (1 << 20) - 1,
    TAG_SEQUENCE_SHIFT = 36,
    TAG_SEQUENCE_MASK = (1 << 27) - 1,
    TAG_SEQUENCES_BEFORE_WRAP = 64
};

_Static_assert(8 * sizeof((struct step *)0)->ordinal <= TAG_SLICE_SHIFT, "a tag holds any ordinal");
_Static_assert((uint64_t)(TAG_SLICE_MASK + 1) << TAG_SLICE_SHIFT == UINT64_C(1) << TAG_SEQUENCE_SHIFT &&
                   (uint64_t)TAG_SEQUENCE_MASK << TAG_SEQUENCE_SHIFT <= INT64_MAX,
               "a tag's fields do not overlap");

static inline uint64_t collective_tag(uint64_t sequence)
{
    return ((sequence - TAG_SEQUENCES_BEFORE_WRAP) & TAG_SEQUENCE_MASK) << TAG_SEQUENCE_SHIFT;
}

static inline uint64_t slice_tag(uint64_t base_tag, uint64_t slice)
{
    return base_tag | (slice & TAG_SLICE_MASK) << TAG_SLICE_SHIFT;
}

static inline bool tag_is_collective(uint64_t tag)
{
    return tag >> 63 == 0;
}

/* A point-to-point call's tags start with 1 and their kind (2 bits). A head's then has the caller's tag.
 * A send may wait for its go for ever, so a go's has 61 bits of the sender's serial number, which last 70
 * years at a send a nanosecond. A body's has only 25 of them, where a collective has its sequence number, so
 * the receiver says go to one such body at a time. Those bits also start just below their wrap. */
enum p2p_tag_kind {
    TAG_HEAD = 4,
    TAG_GO,
    TAG_BODY
};

enum {
    TAG_KIND_SHIFT = 61,
    TAG_SERIALS_BEFORE_WRAP = 4
};

static inline uint64_t p2p_tag(enum p2p_tag_kind kind, uint64_t number)
{
    uint64_t rest = kind == TAG_BODY ? (number - TAG_SERIALS_BEFORE_WRAP) << TAG_SEQUENCE_SHIFT : number;
    return (uint64_t)kind << TAG_KIND_SHIFT | (rest & ((UINT64_C(1) << TAG_KIND_SHIFT) - 1));
}

#endif
