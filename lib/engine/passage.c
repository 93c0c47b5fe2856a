/* Cuts a collective on a GPU into portions. They are runs of its slices, so the wire sees the call as it
 * would see one on the host, and ranks need not cut alike. */
#include "engine/passage.h"

#include "algorithms/schedule.h"
#include "tuning/model.h"
#include "util/types.h"

#include <stdlib.h>

/* Copies of this size reach the bus's rate, and larger ones would only fill the pipeline later. */
static const uint64_t usual_portion_bytes = MIB;

_Static_assert(GPU_SLICE_BYTES + GPU_SLICE_BYTES / 4 <= BAY_BYTES, "a bay holds any slice");
_Static_assert((BAYS & (BAYS - 1)) == 0, "a ticket keeps its bay across the wrap");

static bool is_divided(const struct passage *passage, enum buffer buffer)
{
    return passage->call.shares[buffer] ||
           passage->bytes[buffer] > passage->call.count * type_bytes(passage->call.type);
}

int passage_shares(const struct passage *passage, enum buffer buffer)
{
    if (passage->bytes[buffer] == 0)
        return 0;
    return is_divided(passage, buffer) ? passage->ranks : 1;
}

struct share passage_share(const struct passage *passage, enum buffer buffer, int share)
{
    const struct call *call = &passage->call;
    if (!is_divided(passage, buffer))
        return (struct share){0, passage->bytes[buffer] / type_bytes(call->type)};
    return call_share(call, buffer, share);
}

struct stretch passage_stretch(const struct passage *passage, uint64_t portion, enum buffer buffer, int share)
{
    const struct call *call = &passage->call;
    struct share whole = passage_share(passage, buffer, share);
    uint64_t first = portion * passage->slices_in_portion;
    return (struct stretch){
        whole, slices_of_share(call, &passage->plan, whole.count, first, first + passage->slices_in_portion)};
}

static uint64_t bytes_of_first_portion(const struct passage *passage, enum buffer buffer)
{
    uint64_t count = 0;
    for (int share = 0; share < passage_shares(passage, buffer); share++)
        count += passage_stretch(passage, 0, buffer, share).part.count;
    return count * type_bytes(passage->call.type);
}

void passage_describe(struct passage *passage, struct xylem_request *wanted, int rank, int ranks)
{
    const struct call *call = &wanted->call;
    passage->call = *call;
    passage->table = wanted->table;
    wanted->table = NULL;
    passage->ranks = ranks;
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++) {
        passage->bytes[buffer] = wanted->buffer_bytes[buffer];
        passage->is_source[buffer] =
            buffer == BUFFER_IN || (call->operation == OPERATION_BROADCAST && call->root == rank);
    }
}

void passage_cut(struct passage *passage, struct plan plan, uint32_t ticket)
{
    passage->plan = plan;
    passage->slices_in_portion = 1;
    uint64_t slice_bytes =
        larger(bytes_of_first_portion(passage, BUFFER_IN), bytes_of_first_portion(passage, BUFFER_OUT));
    passage->slices_in_portion = larger(usual_portion_bytes / larger(slice_bytes, 1), 1);
    passage->portions = divide_up(passage->plan.slices, passage->slices_in_portion);
    passage->first_ticket = ticket + 1;
    passage->last_ticket = ticket + (uint32_t)passage->portions;
}

void passage_free(struct passage *passage)
{
    if (passage->claim)
        *passage->claim = false;
    free(passage->table);
    free(passage);
}
