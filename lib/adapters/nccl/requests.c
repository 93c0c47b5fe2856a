/* Moves messages whose length the receiver does not know: a head that goes unasked, and then any pieces. */
#include "connection.h"

#include "util/numbers.h"

#include <string.h>

enum {
    HEAD_TAG = 0
};

static void send_head(struct connection *connection, struct request *send)
{
    channel_make_room_for_p2p(connection->channel, peer_rank(connection), send->bytes);
    if (channel_has_room_for_p2p(connection->channel, peer_rank(connection), send->bytes))
        send->started = send->ended = send->bytes;
    else if (send->bytes == 0)
        return; /* with no piece to hold it back, it waits for room */
    send->has_length = true;
    send->head.data = send->data;
    send->head.bytes = (uint32_t)send->started;
    send->head.signature.count = send->bytes;
    channel_send(connection->channel, &send->head);
}

void request_start(struct connection *connection, struct request *request)
{
    request->head = (struct transfer){.tag = HEAD_TAG, .peer = peer_rank(connection), .flags = TRANSFER_P2P};
    list_append(&connection->unfinished, &request->node);
    if (!connection->sends)
        channel_receive(connection->channel, &request->head);
}

static xylem_status read_head(struct connection *connection, struct request *receive)
{
    struct transfer *head = &receive->head;
    if (head->signature.count > receive->bytes)
        return fail(XYLEM_ERR_MISMATCH,
                    "it sent %llu bytes to a receive of %zu; do all ranks make the same calls, with the same "
                    "NCCL_* variables?",
                    (unsigned long long)head->signature.count, receive->bytes);
    if (head->bytes && head->bytes != head->signature.count)
        return fail(XYLEM_ERR_TRANSPORT, "it sent a malformed message");
    if (head->bytes)
        memcpy(receive->data, head->data, head->bytes);
    receive->bytes = head->signature.count;
    receive->started = receive->ended = head->bytes;
    receive->has_length = true;
    channel_release(connection->channel, head);
    return XYLEM_OK;
}

/* Both ends start pieces in the same order, so a count serves as their tag. Its 64 bits never come round. */
static void start_piece(struct connection *connection, struct request *request)
{
    struct piece *piece = connection->pieces;
    while (piece->request)
        piece++;
    *piece = (struct piece){request,
                            {.data = request->data + request->started,
                             .region = request->region,
                             .tag = ++connection->last_piece_tag,
                             .bytes = (uint32_t)smaller(request->bytes - request->started, PIECE_BYTES),
                             .peer = peer_rank(connection)}};
    request->started += piece->transfer.bytes;
    connection->busy_pieces++;
    (connection->sends ? channel_send : channel_receive)(connection->channel, &piece->transfer);
}

static bool end_pieces(struct connection *connection)
{
    unsigned busy = connection->busy_pieces;
    for (struct piece *piece = connection->pieces; piece < connection->pieces + MOST_PIECES; piece++)
        if (piece->request && piece->transfer.done) {
            piece->request->ended += piece->transfer.bytes;
            piece->request = NULL;
            connection->busy_pieces--;
        }
    return connection->busy_pieces < busy;
}

/* NCCL stops calling after its last request, so that send lasts until the channel has let go of it all. */
static bool is_finished(const struct connection *connection, const struct request *request)
{
    bool last_send = connection->sends && request->node.next == &connection->unfinished;
    return request->head.done && request->ended == request->bytes &&
           !(last_send && channel_has_output(connection->channel));
}

/* A head waits behind the pieces that were sent before it. A sender that holds half of them back lets the
 * next heads through early, so the receiver's answers are there before the link runs dry. */
static bool may_start_piece(const struct connection *connection)
{
    return connection->busy_pieces < (connection->sends ? MOST_PIECES / 2 : MOST_PIECES);
}

bool requests_advance(struct connection *connection)
{
    bool moved = end_pieces(connection);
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
        for (; request->started < request->bytes && may_start_piece(connection); moved = true)
            start_piece(connection, request);
        if (is_finished(connection, request)) {
            list_remove(&request->node);
            request->done = moved = true;
        }
    }
    return moved;
}
