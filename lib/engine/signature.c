/* Puts signatures into words. */
#include "engine/signature.h"

#include "util/types.h"

#include <inttypes.h>

const char *operation_name(enum operation operation)
{
    static const char *const names[OPERATION_COUNT] = {"allreduce", "barrier"};
    return (unsigned)operation < OPERATION_COUNT ? names[operation] : "unknown";
}

static unsigned field(struct signature signature, unsigned shift, unsigned next_shift)
{
    return (signature.shape & ((1U << next_shift) - 1)) >> shift;
}

struct phrase signature_text(struct signature signature)
{
    enum operation operation = field(signature, 0, SHAPE_TYPE_SHIFT);
    if (operation == OPERATION_BARRIER)
        return phrase("barrier");
    return phrase("%s of %" PRIu64 " x %s %s", operation_name(operation), signature.count,
                  type_name(field(signature, SHAPE_TYPE_SHIFT, SHAPE_OP_SHIFT)),
                  op_name(field(signature, SHAPE_OP_SHIFT, SHAPE_ROOT_SHIFT)));
}
