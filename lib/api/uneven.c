/* The entry points of the collectives whose ranks have shares of different sizes. */
#include "api/check.h"

#include "util/numbers.h"
#include "util/types.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* One of a call's two buffers: divided into shares, or holding this rank's alone. */
struct side {
    const void *memory;
    bool used, divided;
    const size_t *counts, *offsets;
    uint64_t count; /* if it is not divided */
};

static int by_offset(const void *a, const void *b)
{
    const struct share *left = a, *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

/* Fills in the shares, and gives the extent of the buffer. */
static xylem_status read_shares(const struct call *call, struct side side, int ranks, struct share *shares,
                                uint64_t *end)
{
    if (!side.counts)
        return refuse(call, "%s is null", "counts");
    uint64_t most = MOST_BYTES / type_bytes(call->type), packed = 0;
    *end = 0;
    for (int rank = 0; rank < ranks; rank++) {
        struct share share = {side.offsets ? side.offsets[rank] : packed, side.counts[rank]};
        if (share.count > most || (share.count && share.offset > most))
            return refuse(call,
                          "rank %d's count %" PRIu64 " at offset %" PRIu64 " overflows the address space",
                          rank, share.count, share.offset);
        shares[rank] = share.count ? share : (struct share){0};
        packed += share.count;
        *end = larger(*end, shares[rank].offset + share.count);
    }
    return XYLEM_OK;
}

static bool ascend_apart(const struct share *shares, int ranks)
{
    uint64_t end = 0;
    for (int rank = 0; rank < ranks; rank++) {
        if (shares[rank].count && shares[rank].offset < end)
            return false;
        end = larger(end, shares[rank].offset + shares[rank].count);
    }
    return true;
}

static xylem_status check_apart(const struct call *call, const struct share *shares, int ranks,
                                struct share *spare)
{
    if (ascend_apart(shares, ranks))
        return XYLEM_OK;
    memcpy(spare, shares, (size_t)ranks * sizeof *spare);
    qsort(spare, (size_t)ranks, sizeof *spare, by_offset);
    return ascend_apart(spare, ranks) ? XYLEM_OK
                                      : refuse(call, "%s make two ranks' shares overlap", "the offsets");
}

static bool ends_before(const struct xylem_request *wanted, enum buffer first, int ranks)
{
    const struct share *shares = wanted->call.shares[!first];
    uintptr_t end = (uintptr_t)wanted->buffers[first] + wanted->buffer_bytes[first];
    for (int rank = 0; rank < ranks; rank++)
        if (shares[rank].count &&
            (uintptr_t)wanted->buffers[!first] + shares[rank].offset * type_bytes(wanted->call.type) < end)
            return false;
    return true;
}

static xylem_status check_both_divided(struct xylem_request *wanted, int ranks)
{
    const struct call *call = &wanted->call;
    if (ends_before(wanted, BUFFER_IN, ranks) || ends_before(wanted, BUFFER_OUT, ranks))
        return XYLEM_OK;
    TRY(check_overlap(wanted, BUFFER_OUT, 0));
    if (call->in_place &&
        memcmp(call->shares[BUFFER_IN], call->shares[BUFFER_OUT], (size_t)ranks * sizeof(struct share)) != 0)
        return refuse(call, "in place, %s must be the same for in and out", "the counts and offsets");
    return XYLEM_OK;
}

static xylem_status describe(const xylem_comm *comm, struct xylem_request *wanted, struct side sides[2],
                             struct share *table)
{
    struct call *call = &wanted->call;
    struct share own[2] = {{0, sides[BUFFER_IN].count}, {0, sides[BUFFER_OUT].count}};
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++) {
        struct share *shares = table + (size_t)buffer * (size_t)comm->size;
        uint64_t end;
        if (!sides[buffer].used || !sides[buffer].divided)
            continue;
        TRY(read_shares(call, sides[buffer], comm->size, shares, &end));
        TRY(attach(wanted, buffer, sides[buffer].memory, end, 1));
        call->shares[buffer] = shares;
        own[buffer] = shares[comm->rank];
        if (!operations[call->operation].pairwise)
            own[!buffer].count = own[buffer].count;
        for (int rank = 0; rank < comm->size; rank++)
            call->count = larger(call->count, shares[rank].count);
    }
    for (int buffer = 0; buffer < CALLER_BUFFERS; buffer++)
        if (sides[buffer].used && !sides[buffer].divided) {
            TRY(attach(wanted, buffer, sides[buffer].memory, own[buffer].count, 1));
            call->count = larger(call->count, own[buffer].count);
        }
    if (!sides[BUFFER_IN].used || !sides[BUFFER_OUT].used)
        return XYLEM_OK;

    if (own[BUFFER_IN].count != own[BUFFER_OUT].count)
        return refuse(call, "this rank would send itself %" PRIu64 " elements, and receive %" PRIu64,
                      own[BUFFER_IN].count, own[BUFFER_OUT].count);
    enum buffer divided = call->shares[BUFFER_OUT] ? BUFFER_OUT : BUFFER_IN;
    TRY(call->shares[!divided] ? check_both_divided(wanted, comm->size)
                               : check_overlap(wanted, divided, own[divided].offset));
    /* Shares that are only read may overlap, unless one of them is also the result. */
    if (divided == BUFFER_IN && !(call->in_place && operations[call->operation].reduces))
        return XYLEM_OK;
    return check_apart(call, call->shares[divided], comm->size, table + 2 * (size_t)comm->size);
}

/* A pairwise call has no form in which ranks relay for others. All ranks hold the same model, so all refuse.
 */
static xylem_status check_connections(const xylem_comm *comm, const struct call *call)
{
    const struct model *model = &comm->engine->tuner.model;
    int peers = comm->size - 1;
    if (!operations[call->operation].pairwise || model_fit(model, peers) != FIT_NONE)
        return XYLEM_OK;
    return fail(
        XYLEM_ERR_UNSUPPORTED,
        "%s: %s needs connections to %d others, which take %.0f descriptors, and a rank of this job may "
        "open only %" PRIu64 "; raise `ulimit -n` on every host before the job starts",
        operations[call->operation].name, operations[call->operation].rooted ? "the root" : "each rank",
        peers, model_descriptors(model, peers), model->descriptor_limit);
}

static xylem_status run(xylem_comm *comm, struct call call, struct side in, struct side out,
                        xylem_request **handle)
{
    TRY(check_call(comm, &call, handle));
    TRY(check_connections(comm, &call));
    struct xylem_request wanted;
    request_init(&wanted, call);
    TRY(engine_take_table(comm->engine, &wanted.table));
    xylem_status status = describe(comm, &wanted, (struct side[]){in, out}, wanted.table);
    if (status == XYLEM_OK)
        return comm_run(comm, &wanted, handle);
    engine_return_table(comm->engine, wanted.table);
    return status;
}

static struct side whole(const void *memory, size_t count)
{
    return (struct side){.memory = memory, .used = true, .count = count};
}

static struct side divided(const void *memory, const size_t *counts, const size_t *offsets, bool used)
{
    return (struct side){
        .memory = memory, .used = used, .divided = true, .counts = counts, .offsets = offsets};
}

xylem_status xylem_reduce_scatterv(xylem_comm *comm, const void *in, void *out, const size_t *counts,
                                   const size_t *offsets, xylem_type type, xylem_op op,
                                   xylem_request **request)
{
    return reported(run(comm, (struct call){OPERATION_REDUCE_SCATTERV, type, .op = op},
                        divided(in, counts, offsets, true), whole(out, 0), request));
}

xylem_status xylem_allgatherv(xylem_comm *comm, const void *in, void *out, const size_t *counts,
                              const size_t *offsets, xylem_type type, xylem_request **request)
{
    return reported(run(comm, (struct call){OPERATION_ALLGATHERV, .type = type}, whole(in, 0),
                        divided(out, counts, offsets, true), request));
}

xylem_status xylem_scatterv(xylem_comm *comm, const void *in, const size_t *counts, const size_t *offsets,
                            void *out, size_t count, xylem_type type, int root, xylem_request **request)
{
    return reported(run(comm, (struct call){OPERATION_SCATTERV, type, .root = root},
                        divided(in, counts, offsets, xylem_comm_rank(comm) == root), whole(out, count),
                        request));
}

xylem_status xylem_gatherv(xylem_comm *comm, const void *in, size_t count, void *out, const size_t *counts,
                           const size_t *offsets, xylem_type type, int root, xylem_request **request)
{
    return reported(run(comm, (struct call){OPERATION_GATHERV, type, .root = root}, whole(in, count),
                        divided(out, counts, offsets, xylem_comm_rank(comm) == root), request));
}

xylem_status xylem_alltoallv(xylem_comm *comm, const void *in, const size_t *in_counts,
                             const size_t *in_offsets, void *out, const size_t *out_counts,
                             const size_t *out_offsets, xylem_type type, xylem_request **request)
{
    return reported(run(comm, (struct call){OPERATION_ALLTOALLV, .type = type},
                        divided(in, in_counts, in_offsets, true), divided(out, out_counts, out_offsets, true),
                        request));
}
