/* Digests uneven calls, and puts signatures into words. */
#include "engine/signature.h"

#include "util/numbers.h"
#include "util/types.h"

#include <inttypes.h>

enum {
    TOTAL_BITS = 36
};

uint64_t signature_uneven_count(const struct call *call, int ranks)
{
    if (operations[call->operation].pairwise)
        return 0;
    const struct share *shares = call->shares[0] ? call->shares[0] : call->shares[1];
    uint64_t digest = HASH_START, total = 0;
    for (int rank = 0; rank < ranks; rank++) {
        digest = hash_number(digest, shares[rank].count);
        total += shares[rank].count;
    }
    return digest << TOTAL_BITS ^ total;
}

static unsigned field(struct signature signature, unsigned shift, unsigned next_shift)
{
    return (signature.shape & ((1U << next_shift) - 1)) >> shift;
}

static enum operation operation_of(struct signature signature)
{
    return field(signature, 0, SHAPE_TYPE_SHIFT) % SHAPE_ON_GPU;
}

static bool is_on_gpu(struct signature signature)
{
    return field(signature, 0, SHAPE_TYPE_SHIFT) >= SHAPE_ON_GPU ||
           (operation_of(signature) == OPERATION_SEND && signature.shape & SHAPE_FROM_GPU);
}

bool signatures_agree(struct signature a, struct signature b)
{
    return a.shape == b.shape && (a.count == b.count || operations[operation_of(a)].pairwise);
}

static struct phrase amount_of(struct signature signature)
{
    return phrase("%" PRIu64 " x %s", signature.count,
                  type_name(field(signature, SHAPE_TYPE_SHIFT, SHAPE_OP_SHIFT)));
}

static const char *place_of(struct signature signature)
{
    return is_on_gpu(signature) ? " on a GPU" : "";
}

struct phrase signature_amount(struct signature signature)
{
    return phrase("%s%s", amount_of(signature).text, place_of(signature));
}

struct phrase signature_text(struct signature signature)
{
    enum operation operation = operation_of(signature);
    const struct operation_facts *facts = &operations[operation];
    struct phrase text = phrase("%s", facts->name);
    if (operation == OPERATION_BARRIER || operation == OPERATION_SPLIT)
        return text;
    uint64_t digest = signature.count >> TOTAL_BITS;
    bool digested = facts->uneven && !facts->pairwise;
    if (digested)
        signature.count -= digest << TOTAL_BITS;
    text_append(text.text, sizeof text.text, " of %s", amount_of(signature).text);
    if (facts->reduces)
        text_append(text.text, sizeof text.text, " %s",
                    op_name(field(signature, SHAPE_OP_SHIFT, SHAPE_ROOT_SHIFT)));
    if (digested)
        text_append(text.text, sizeof text.text, " in all (the counts' digest is %07" PRIx64 ")", digest);
    if (facts->rooted)
        text_append(text.text, sizeof text.text, " with root %u", signature.shape >> SHAPE_ROOT_SHIFT);
    text_append(text.text, sizeof text.text, "%s", place_of(signature));
    return text;
}
