/* Runs point-to-point calls. A small send goes out at once, in its head. A large one sends only an
 * announcement, waits for its receiver to say go, and then runs in slices like a collective. So unmatched
 * sends take bounded memory and hold nothing up.
 *
 * A call that waits is looked at only when the channel reports its transfer, or a message with its tag. */
#include "engine/p2p.h"

#include "engine/failure.h"
#include "engine/signature.h"
#include "engine/slices.h"
#include "engine/timing.h"
#include "reduce/reduce.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_BODIES = 8 /* large receives that run at once */
};

/* The queue may be null. */
static void enter_phase(struct engine *engine, struct xylem_request *request, enum phase phase,
                        struct keyed_list *queue)
{
    request_dequeue(request);
    request->phase = phase;
    request->queue = queue;
    if (queue)
        keyed_append(queue, &request->entry, (uint64_t)request->tag);
    timing_restart(engine, request);
}

static struct xylem_request *request_of(struct keyed *entry)
{
    return keyed_item(entry, struct xylem_request, entry);
}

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

/* For the one transfer whose end moves the request on. */
static struct transfer *with_report(struct transfer *transfer)
{
    transfer->flags |= TRANSFER_REPORTED;
    return transfer;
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

static void send_to_self(struct engine *engine, struct xylem_request *send)
{
    size_t bytes = send->buffer_bytes[BUFFER_IN];
    struct xylem_request *receive = request_of(keyed_find(&engine->own_receives, (uint64_t)send->tag));
    if (receive) {
        receive_whole(engine, receive, send->signature, send->buffers[BUFFER_IN]);
    } else {
        struct own_send *kept = malloc(sizeof *kept + bytes);
        if (!kept) {
            engine_fail_as_cause(engine, fail_no_memory("a message to oneself"));
            return;
        }
        *kept = (struct own_send){.signature = send->signature};
        copy_payload(kept->data, send->buffers[BUFFER_IN], bytes);
        engine->stats.bytes_copied += bytes;
        keyed_append(&engine->own_sends, &kept->entry, (uint64_t)send->tag);
    }
    if (!send->done)
        engine_end_request(engine, send, XYLEM_OK);
}

static void receive_from_self(struct engine *engine, struct xylem_request *receive)
{
    struct own_send *kept =
        keyed_item(keyed_take(&engine->own_sends, (uint64_t)receive->tag), struct own_send, entry);
    if (kept)
        receive_whole(engine, receive, kept->signature, kept->data);
    else
        enter_phase(engine, receive, PHASE_OWN, &engine->own_receives);
    free(kept);
}

static void send_head(struct engine *engine, struct xylem_request *send)
{
    uint64_t tag = p2p_tag(TAG_HEAD, (uint64_t)send->tag);
    size_t bytes = send->buffer_bytes[BUFFER_IN];
    channel_make_room_for_p2p(engine->channel, request_peer(send), bytes);
    if (channel_has_room_for_p2p(engine->channel, request_peer(send), bytes)) {
        channel_send(engine->channel,
                     with_report(prepare(send, &send->head, tag, send->buffers[BUFFER_IN], bytes)));
        return;
    }
    enter_phase(engine, send, PHASE_ANNOUNCED, NULL);
    send->serial = ++engine->serial;
    prepare(send, &send->head, tag, &send->serial, sizeof send->serial)->signature.shape |= SHAPE_ANNOUNCED;
    channel_send(engine->channel, &send->head);
    channel_receive(engine->channel, with_report(prepare_go(send)));
}

static void post(struct engine *engine, struct xylem_request *request)
{
    bool sends = request->call.operation == OPERATION_SEND;
    enter_phase(engine, request, PHASE_HEAD, NULL);
    if (request_peer(request) == engine->group.rank)
        (sends ? send_to_self : receive_from_self)(engine, request);
    else if (sends)
        send_head(engine, request);
    else
        channel_receive(engine->channel,
                        with_report(prepare(request, &request->head,
                                            p2p_tag(TAG_HEAD, (uint64_t)request->tag), NULL, 0)));
}

/* Once somebody's message has arrived unmatched, a receive from any rank becomes an ordinary one from that
 * rank. True if any did. */
static bool claim_senders(struct engine *engine, uint64_t tag)
{
    bool claimed = false;
    for (struct xylem_request *receive;
         engine_is_running(engine) && (receive = request_of(keyed_find(&engine->any_receives, tag)));
         claimed = true) {
        int sender = keyed_find(&engine->own_sends, tag)
                         ? engine->group.rank
                         : channel_pick_sender(engine->channel, p2p_tag(TAG_HEAD, tag));
        if (sender < 0)
            break;
        engine->demand.p2p_from_any--;
        *receive->source = receive->call.root = sender;
        post(engine, receive);
    }
    return claimed;
}

static bool claim_new_senders(struct engine *engine)
{
    bool claimed = false;
    for (uint64_t tag; engine_is_running(engine) && channel_next_p2p_tag(engine->channel, &tag);)
        claimed |= claim_senders(engine, tag - p2p_tag(TAG_HEAD, 0));
    const struct keyed *oldest = keyed_oldest(&engine->any_receives);
    if (oldest && engine_is_running(engine) && channel_is_deserted(engine->channel))
        claimed |= claim_senders(engine, oldest->key);
    return claimed;
}

static void begin(struct engine *engine, struct xylem_request *request)
{
    bool is_own = request_peer(request) == engine->group.rank;
    if (request->source) {
        enter_phase(engine, request, PHASE_ANY, &engine->any_receives);
        engine->demand.p2p_from_any++;
    } else {
        post(engine, request);
    }
    if (is_own) /* as a receive from any rank is at first */
        claim_senders(engine, (uint64_t)request->tag);
}

void p2p_start(struct engine *engine, struct xylem_request *request)
{
    request->signature = signature_of_message(&request->call);
    request->queue = NULL;
    list_init(&request->timing_node);
    list_append(&engine->p2p, &request->node);
    if (request->call.operation == OPERATION_SEND && (request->passage || !keyed_empty(&engine->gated_sends)))
        enter_phase(engine, request, PHASE_GATED, &engine->gated_sends);
    else
        begin(engine, request);
}

static bool follows_gated_send(const struct engine *engine, const struct xylem_request *send)
{
    list_each(struct keyed, entry, &engine->gated_sends.entries) {
        const struct xylem_request *other = request_of(entry);
        if (other->tag == send->tag && request_peer(other) == request_peer(send))
            return other != send;
    }
    return false;
}

/* Sends from different streams may pass each other, unless they would then match out of order. */
static bool open_gates(struct engine *engine)
{
    bool opened = false;
    list_each_safe(struct keyed, entry, &engine->gated_sends.entries) {
        struct xylem_request *send = request_of(entry);
        if ((send->passage && !passage_is_reached(send->passage)) || follows_gated_send(engine, send))
            continue;
        begin(engine, send);
        opened = true;
        if (!engine_is_running(engine))
            break;
    }
    return opened;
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
    if (announced)
        enter_phase(engine, receive, PHASE_ANNOUNCED, &engine->announced);
    else
        engine_end_request(engine, receive, XYLEM_OK);
}

static void begin_body(struct engine *engine, struct xylem_request *request)
{
    request->base_tag = p2p_tag(TAG_BODY, request->serial);
    enter_phase(engine, request, PHASE_BODY, &engine->bodies);
}

static void take_ended(struct engine *engine, struct transfer *transfer)
{
    if (!(transfer->flags & TRANSFER_P2P)) {
        begin_body(engine, container_of(transfer, struct xylem_request, go));
        return;
    }
    struct xylem_request *request = container_of(transfer, struct xylem_request, head);
    if (request->call.operation == OPERATION_SEND)
        engine_end_request(engine, request, XYLEM_OK);
    else
        read_head(engine, request);
}

static bool body_tag_is_free(const struct engine *engine, const struct xylem_request *receive)
{
    list_each(struct keyed, entry, &engine->bodies.entries) {
        const struct xylem_request *other = request_of(entry);
        if (other->call.operation == OPERATION_RECV && request_peer(other) == request_peer(receive) &&
            other->base_tag == p2p_tag(TAG_BODY, receive->serial))
            return false;
    }
    return true;
}

/* The receiver limits how many bodies run at once, and the sender does not. If both had limits, each could
 * fill its own with bodies that the other is holding back. */
static bool admit_bodies(struct engine *engine)
{
    bool admitted = false;
    list_each_safe(struct keyed, entry, &engine->announced.entries) {
        struct xylem_request *receive = request_of(entry);
        if (engine->group.bodies == MOST_BODIES || !engine_is_running(engine))
            break;
        if (body_tag_is_free(engine, receive)) {
            engine->group.bodies++;
            channel_send(engine->channel, prepare_go(receive));
            begin_body(engine, receive);
            admitted = true;
        }
    }
    return admitted;
}

static bool may_start_slice(const struct engine *engine, const struct xylem_request *request)
{
    return !request->done && engine_is_running(engine) && request->next_slice < request->plan.slices &&
           request->lanes < request->plan.lanes && slice_may_start(engine, request);
}

static bool run_bodies(struct engine *engine)
{
    bool moved = false;
    list_each_safe(struct keyed, entry, &engine->bodies.entries) {
        for (struct xylem_request *request = request_of(entry); may_start_slice(engine, request);
             moved = true)
            slice_start(engine, request);
        if (!engine->channel)
            return true;
    }
    return moved;
}

bool p2p_advance(struct engine *engine)
{
    bool moved = !keyed_empty(&engine->gated_sends) && engine_is_running(engine) && open_gates(engine);
    moved |= !keyed_empty(&engine->any_receives) && claim_new_senders(engine);
    for (struct transfer *ended; engine_is_running(engine) && (ended = channel_take_ended(engine->channel));
         moved = true)
        take_ended(engine, ended);
    moved |= admit_bodies(engine);
    return run_bodies(engine) || moved;
}
