/* Moves messages whose length the receiver does not know.
 *
 *   the sender                                      the receiver
 *                            <--- advert ----       when it posts: where its room is
 *   when it posts            ---- head ----->       the length
 *   once it has the advert   ---- writes --->
 *
 * An advert covers one piece. Those for a longer message's other pieces answer the head, and so cross while
 * the first is on the wire. */
#include "connection.h"

#include "util/numbers.h"

#include <string.h>

enum {
    HEAD_TAG = 0
};

/* Both ends start pieces in the same order, so counts serve as their tags. Later pieces have the higher ones,
 * so that a first piece can be declined without them. Neither count ever comes round. */
static const uint64_t later_piece_mark = UINT64_C(1) << 63;

static struct transfer piece_of(const struct request *request, size_t offset, uint64_t tag)
{
    return (struct transfer){.data = request->data + offset,
                             .region = request->region,
                             .tag = tag,
                             .bytes = (uint32_t)smaller(request->bytes - offset, PIECE_BYTES),
                             .peer = peer_rank(request->connection),
                             .flags = TRANSFER_ADVERTISED};
}

static void send_head(struct connection *connection, struct request *send)
{
    struct channel *channel = connection->channel;
    int peer = peer_rank(connection);
    bool cpu_may_copy =
        send->bytes == 0 || (!region_is_on_gpu(send->region) && !connection->peer_takes_gpu_memory);
    if (cpu_may_copy)
        channel_make_room_for_p2p(channel, peer, send->bytes);
    bool is_whole = cpu_may_copy && channel_has_room_for_p2p(channel, peer, send->bytes);
    if (!is_whole && send->bytes == 0)
        return; /* with no piece to hold it back, it waits for room */
    send->has_length = true;
    send->started = send->first_piece.bytes;
    send->head.data = send->data;
    send->head.bytes = is_whole ? (uint32_t)send->bytes : 0;
    send->head.signature.count = send->bytes;
    send->first_piece.done = is_whole;
    channel_send(channel, &send->head);
    if (is_whole)
        channel_decline(channel, peer, send->first_piece.tag);
    else
        channel_send(channel, &send->first_piece);
}

static bool head_is_whole(const struct transfer *head)
{
    return head->bytes == head->signature.count;
}

void request_start(struct connection *connection, struct request *request)
{
    request->head = (struct transfer){.tag = HEAD_TAG, .peer = peer_rank(connection), .flags = TRANSFER_P2P};
    request->first_piece = piece_of(request, 0, ++connection->messages);
    list_append(&connection->unfinished, &request->node);
    if (connection->sends)
        return;
    channel_receive(connection->channel, &request->head);
    request->first_piece.done = request->bytes == 0 || (request->head.done && head_is_whole(&request->head));
    if (!request->first_piece.done)
        channel_receive(connection->channel, &request->first_piece);
}

static xylem_status read_head(struct connection *connection, struct request *receive)
{
    struct transfer *head = &receive->head;
    if (head->signature.count > receive->bytes)
        return fail(XYLEM_ERR_MISMATCH,
                    "it sent %llu bytes to a receive of %zu; do all ranks make the same calls, with the same "
                    "NCCL_* variables?",
                    (unsigned long long)head->signature.count, receive->bytes);
    if (head->bytes && (!head_is_whole(head) || region_is_on_gpu(receive->region)))
        return fail(XYLEM_ERR_TRANSPORT, "it sent a malformed message");
    receive->bytes = head->signature.count;
    receive->started = smaller(receive->bytes, PIECE_BYTES);
    receive->has_length = true;
    if (!receive->first_piece.done)
        channel_set_length(connection->channel, &receive->first_piece,
                           head->bytes ? 0 : (uint32_t)receive->started);
    if (head->bytes)
        memcpy(receive->data, head->data, head->bytes);
    channel_release(connection->channel, head);
    return XYLEM_OK;
}

static void start_later_piece(struct connection *connection, struct request *request)
{
    struct piece *piece = connection->pieces;
    while (piece->request)
        piece++;
    struct transfer *transfer = &piece->transfer;
    piece->request = request;
    *transfer = piece_of(request, request->started, later_piece_mark | ++connection->later_pieces);
    request->started += transfer->bytes;
    request->busy_pieces++;
    connection->busy_pieces++;
    if (connection->sends) {
        channel_send(connection->channel, transfer);
    } else {
        channel_receive(connection->channel, transfer);
        channel_set_length(connection->channel, transfer, transfer->bytes);
    }
}

static bool end_later_pieces(struct connection *connection)
{
    unsigned busy = connection->busy_pieces;
    for (struct piece *piece = connection->pieces; piece < connection->pieces + MOST_PIECES; piece++)
        if (piece->request && piece->transfer.done) {
            piece->request->busy_pieces--;
            piece->request = NULL;
            connection->busy_pieces--;
        }
    return connection->busy_pieces < busy;
}

/* NCCL stops calling after its last request, so that send lasts until the channel has let go of it all. */
static bool is_finished(const struct connection *connection, const struct request *request)
{
    bool last_send = connection->sends && request->node.next == &connection->unfinished;
    return request->head.done && request->first_piece.done && request->started == request->bytes &&
           !request->busy_pieces &&
           !(last_send && channel_has_unsent(connection->channel, peer_rank(connection)));
}

bool requests_advance(struct connection *connection)
{
    bool moved = end_later_pieces(connection);
    list_each_safe(struct request, request, &connection->unfinished) {
        if (!request->has_length && connection->sends) {
            send_head(connection, request);
        } else if (!request->has_length && request->head.done) {
            xylem_status status = read_head(connection, request);
            if (status != XYLEM_OK)
                connection_fail(connection, status);
        }
        if (!request->has_length)
            break;
        for (; request->started < request->bytes && connection->busy_pieces < MOST_PIECES; moved = true)
            start_later_piece(connection, request);
        if (is_finished(connection, request)) {
            list_remove(&request->node);
            request->done = moved = true;
        }
    }
    return moved;
}

bool requests_are_arriving(const struct connection *connection)
{
    return !connection->sends && !list_empty(&connection->unfinished) &&
           list_first(&connection->unfinished, struct request)->has_length;
}
