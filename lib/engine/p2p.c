/* Runs point-to-point calls. A small send goes out at once, in its head. A large one sends only an
 * announcement, waits for its receiver to say go, and then runs in slices like a collective. So unmatched
 * sends take bounded memory and hold nothing up. */
#include "engine/p2p.h"

#include "engine/failure.h"
#include "engine/signature.h"
#include "engine/slices.h"
#include "reduce/reduce.h"
#include "util/types.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_BODIES = 8 /* large receives that run at once */
};

static struct transfer *prepare(struct xylem_request *request, struct transfer *transfer, uint64_t tag,
                                void *data, size_t bytes)
{
    *transfer = (struct transfer){.data = data,
                                  .tag = tag,
                                  .signature = request->signature,
                                  .bytes = (uint32_t)bytes,
                                  .peer = request_peer(request),
                                  .flags = transfer == &request->head ? TRANSFER_P2P : TRANSFER_EXPECTED};
    return transfer;
}

static struct transfer *prepare_go(struct xylem_request *request)
{
    return prepare(request, &request->go, p2p_tag(TAG_GO, request->serial), NULL, 0);
}

static bool check_amount(struct engine *engine, const struct xylem_request *receive, struct signature sent)
{
    if (sent.count == receive->signature.count && sent.shape == receive->signature.shape)
        return true;
    engine_fail(engine,
                fail(XYLEM_ERR_MISMATCH, "with tag %d, %s sent %s, and %s expected %s", receive->tag,
                     group_name_rank(&engine->group, request_peer(receive)).text, signature_amount(sent).text,
                     group_number_rank(&engine->group, engine->group.rank).text,
                     signature_amount(receive->signature).text));
    return false;
}

static void receive_whole(struct engine *engine, struct xylem_request *receive, struct signature sent,
                          const void *data)
{
    if (!check_amount(engine, receive, sent))
        return;
    memmove(receive->buffers[BUFFER_OUT], data, receive->buffer_bytes[BUFFER_OUT]);
    engine->stats.bytes_copied += receive->buffer_bytes[BUFFER_OUT];
    engine_end_request(engine, receive, XYLEM_OK);
}

static bool hand_to_waiting_receive(struct engine *engine, const struct xylem_request *send)
{
    list_each(struct xylem_request, receive, &engine->p2p)
        if (receive->phase == PHASE_OWN && receive->tag == send->tag) {
            receive_whole(engine, receive, send->signature, send->buffers[BUFFER_IN]);
            return true;
        }
    return false;
}

static void send_to_self(struct engine *engine, struct xylem_request *send)
{
    size_t bytes = send->buffer_bytes[BUFFER_IN];
    if (!hand_to_waiting_receive(engine, send)) {
        struct own_send *kept = malloc(sizeof *kept + bytes);
        if (!kept) {
            engine_fail_as_cause(engine, fail_no_memory("a message to oneself"));
            return;
        }
        *kept = (struct own_send){.signature = send->signature, .tag = send->tag};
        copy_payload(kept->data, send->buffers[BUFFER_IN], bytes);
        engine->stats.bytes_copied += bytes;
        list_append(&engine->own_sends, &kept->node);
    }
    if (!send->done)
        engine_end_request(engine, send, XYLEM_OK);
}

static struct own_send *find_kept(const struct engine *engine, int tag)
{
    list_each(struct own_send, kept, &engine->own_sends)
        if (kept->tag == tag)
            return kept;
    return NULL;
}

static void receive_from_self(struct engine *engine, struct xylem_request *receive)
{
    receive->phase = PHASE_OWN;
    struct own_send *kept = find_kept(engine, receive->tag);
    if (kept) {
        list_remove(&kept->node);
        receive_whole(engine, receive, kept->signature, kept->data);
        free(kept);
    }
}

static void send_head(struct engine *engine, struct xylem_request *send)
{
    uint64_t tag = p2p_tag(TAG_HEAD, (uint64_t)send->tag);
    size_t bytes = send->buffer_bytes[BUFFER_IN];
    channel_make_room_for_p2p(engine->channel, request_peer(send), bytes);
    if (channel_has_room_for_p2p(engine->channel, request_peer(send), bytes)) {
        channel_send(engine->channel, prepare(send, &send->head, tag, send->buffers[BUFFER_IN], bytes));
        return;
    }
    send->phase = PHASE_ANNOUNCED;
    send->serial = ++engine->serial;
    prepare(send, &send->head, tag, &send->serial, sizeof send->serial)->signature.shape |= SHAPE_ANNOUNCED;
    channel_send(engine->channel, &send->head);
    channel_receive(engine->channel, prepare_go(send));
}

static void post(struct engine *engine, struct xylem_request *request)
{
    bool sends = request->call.operation == OPERATION_SEND;
    request->phase = PHASE_HEAD;
    if (request_peer(request) == engine->group.rank)
        (sends ? send_to_self : receive_from_self)(engine, request);
    else if (sends)
        send_head(engine, request);
    else
        channel_receive(engine->channel,
                        prepare(request, &request->head, p2p_tag(TAG_HEAD, (uint64_t)request->tag), NULL, 0));
}

void p2p_start(struct engine *engine, struct xylem_request *request)
{
    request->signature = signature_of(&(struct call){
        .operation = OPERATION_SEND, .type = request->call.type, .count = request->call.count});
    list_append(&engine->p2p, &request->node);
    if (request->source) {
        request->phase = PHASE_ANY;
        engine->demand.p2p_from_any++;
    } else {
        post(engine, request);
    }
}

/* Once somebody's message has arrived unmatched, the receive becomes an ordinary one from that rank. */
static bool claim_sender(struct engine *engine, struct xylem_request *receive)
{
    int sender = find_kept(engine, receive->tag)
                     ? engine->group.rank
                     : channel_pick_sender(engine->channel, p2p_tag(TAG_HEAD, (uint64_t)receive->tag));
    if (sender < 0)
        return false;
    engine->demand.p2p_from_any--;
    *receive->source = receive->call.root = sender;
    post(engine, receive);
    return true;
}

static void read_head(struct engine *engine, struct xylem_request *receive)
{
    struct transfer *head = &receive->head;
    struct signature sent = {head->signature.count, head->signature.shape & ~SHAPE_ANNOUNCED};
    bool announced = head->signature.shape & SHAPE_ANNOUNCED;
    if (!check_amount(engine, receive, sent))
        return;
    if (head->bytes != (announced ? sizeof receive->serial : receive->buffer_bytes[BUFFER_OUT])) {
        engine_fail(engine, fail(XYLEM_ERR_TRANSPORT, "%s sent a malformed message",
                                 group_name_rank(&engine->group, head->peer).text));
        return;
    }
    copy_payload(announced ? (void *)&receive->serial : receive->buffers[BUFFER_OUT], head->data,
                 head->bytes);
    channel_release(engine->channel, head);
    receive->phase = PHASE_ANNOUNCED;
    if (!announced)
        engine_end_request(engine, receive, XYLEM_OK);
}

static bool has_room_for_body(const struct engine *engine, const struct xylem_request *receive)
{
    if (engine->group.bodies == MOST_BODIES)
        return false;
    list_each(struct xylem_request, other, &engine->p2p)
        if (other->phase == PHASE_BODY && other->call.operation == OPERATION_RECV &&
            request_peer(other) == request_peer(receive) &&
            other->base_tag == p2p_tag(TAG_BODY, receive->serial))
            return false;
    return true;
}

/* The receiver limits how many bodies run at once, and the sender does not. If both had limits, each could
 * fill its own with bodies that the other is holding back. */
static bool begin_body(struct engine *engine, struct xylem_request *request)
{
    if (request->call.operation == OPERATION_SEND ? !request->go.done : !has_room_for_body(engine, request))
        return false;
    if (request->call.operation == OPERATION_RECV) {
        engine->group.bodies++;
        channel_send(engine->channel, prepare_go(request));
    }
    request->base_tag = p2p_tag(TAG_BODY, request->serial);
    request->phase = PHASE_BODY;
    return true;
}

/* One step of one send or receive. True if it took it. */
static bool advance(struct engine *engine, struct xylem_request *request)
{
    switch (request->phase) {
    case PHASE_ANY:
        return claim_sender(engine, request);
    case PHASE_HEAD:
        if (!request->head.done)
            return false;
        if (request->call.operation == OPERATION_SEND)
            engine_end_request(engine, request, XYLEM_OK);
        else
            read_head(engine, request);
        return true;
    case PHASE_ANNOUNCED:
        return begin_body(engine, request);
    case PHASE_BODY:
        if (request->next_slice == request->plan.slices || request->lanes >= request->plan.lanes ||
            !slice_may_start(engine, request))
            return false;
        slice_start(engine, request);
        return true;
    default:
        return false;
    }
}

bool p2p_advance(struct engine *engine)
{
    bool moved = false;
    list_each_safe(struct xylem_request, request, &engine->p2p) {
        while (!request->done && engine_is_running(engine) && advance(engine, request))
            moved = request->moved = true;
        if (!engine->channel)
            return true;
    }
    return moved;
}
