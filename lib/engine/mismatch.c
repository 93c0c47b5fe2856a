/* Finds ranks that made different calls, where their transfers never met to show it. */
#include "engine/mismatch.h"

#include "engine/failure.h"
#include "engine/passage.h"
#include "engine/signature.h"

#include <inttypes.h>

/* The call that a collective's tag belongs to, or 0 if this rank has not made it yet. */
static uint64_t sequence_of(const struct engine *engine, uint64_t tag)
{
    uint64_t behind =
        ((collective_tag(engine->sequence) >> TAG_SEQUENCE_SHIFT) - (tag >> TAG_SEQUENCE_SHIFT)) &
        TAG_SEQUENCE_MASK;
    return behind < TAG_SEQUENCE_MASK / 2 && behind < engine->sequence ? engine->sequence - behind : 0;
}

static bool recall(const struct engine *engine, uint64_t sequence, struct signature *signature)
{
    if (engine->sequence - sequence < REMEMBERED_CALLS) {
        *signature = engine->trouble.history[sequence % REMEMBERED_CALLS];
        return true;
    }
    const struct xylem_request *request = engine_find_collective(engine, sequence);
    if (request)
        *signature = request->signature;
    return request != NULL;
}

void mismatch_fail(struct engine *engine, uint64_t tag, int rank, struct signature theirs,
                   struct signature ours)
{
    const struct group *group = &engine->group;
    uint64_t sequence = tag_is_collective(tag) ? sequence_of(engine, tag) : 0;
    if (theirs.count == ours.count && theirs.shape == ours.shape)
        engine_fail(engine,
                    fail(XYLEM_ERR_TRANSPORT,
                         "%s and %s made the same call, and cut it differently; use one release of xylem",
                         group_name_rank(group, rank).text, group_number_rank(group, group->rank).text));
    else
        engine_fail(engine, fail(XYLEM_ERR_MISMATCH, "as call #%" PRIu64 ", %s made %s, and %s made %s",
                                 sequence, group_name_rank(group, rank).text, signature_text(theirs).text,
                                 group_name_rank(group, group->rank).text, signature_text(ours).text));
}

void mismatch_check_claim(struct engine *engine, struct claim claim)
{
    struct signature ours, theirs = {claim.count, claim.shape};
    struct claim *ahead = &engine->trouble.ahead;
    if (claim.sequence > engine->sequence) {
        if (ahead->sequence <= engine->sequence || claim.sequence < ahead->sequence)
            *ahead = claim;
    } else if (claim.sequence && recall(engine, claim.sequence, &ours) && !signatures_agree(theirs, ours)) {
        mismatch_fail(engine, collective_tag(claim.sequence), claim.rank, theirs, ours);
    }
}

/* Stops the search at the first message whose signature differs from this rank's, and keeps it as a claim. */
static bool keep_if_different(void *context, int rank, uint64_t tag, struct signature theirs)
{
    struct engine *engine = context;
    struct signature ours;
    uint64_t sequence = tag_is_collective(tag) ? sequence_of(engine, tag) : 0;
    if (!sequence || !recall(engine, sequence, &ours) || signatures_agree(theirs, ours))
        return false;
    engine->trouble.ahead = (struct claim){sequence, theirs.count, theirs.shape, rank};
    return true;
}

void mismatch_check_unexpected(struct engine *engine)
{
    if (engine->channel && channel_find_unexpected(engine->channel, keep_if_different, engine))
        mismatch_check_claim(engine, engine->trouble.ahead);
}

static void check_pair(struct engine *engine, const struct stalled_call *call, int rank)
{
    const struct xylem_request *request = engine_find_collective(engine, call->claim.sequence);
    if (!request || !operations[request->call.operation].pairwise ||
        call->claim.shape != request->signature.shape)
        return;
    struct signature ours = request->signature, theirs = ours;
    ours.count = call_pair_count(request_whole_call(request), false, engine->group.rank, rank);
    theirs.count = call->sends;
    if (ours.count == theirs.count) {
        ours.count = call_pair_count(request_whole_call(request), true, engine->group.rank, rank);
        theirs.count = call->expects;
    }
    if (ours.count != theirs.count)
        mismatch_fail(engine, request->base_tag, rank, theirs, ours);
}

void mismatch_take_claim(struct engine *engine, const struct mail *mail)
{
    struct stalled_call call;
    if (!mail_read(mail, &call, sizeof call))
        return;
    call.claim.rank = mail->from;
    mismatch_check_claim(engine, call.claim);
    check_pair(engine, &call, mail->from);
}
