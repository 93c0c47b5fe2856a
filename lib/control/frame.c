/* Length-prefixed messages over a TCP connection. */
#include "control/frame.h"

#include "util/system.h"

#include <errno.h>
#include <string.h>

bool frame_queue(struct connection *connection, struct frame frame, const void *body)
{
    size_t before = connection->out.count;
    if (bytes_append(&connection->out, &frame, sizeof frame) &&
        bytes_append(&connection->out, body, frame.bytes))
        return true;
    connection->out.count = before;
    return false;
}

static int fill(struct connection *connection, size_t bytes)
{
    int error = net_receive(connection->socket, &connection->in, bytes);
    return error || connection->in.count >= bytes ? error : EAGAIN;
}

int frame_receive(struct connection *connection, size_t limit, struct frame *frame, const uint8_t **body)
{
    int error = fill(connection, sizeof *frame);
    if (error)
        return error;
    memcpy(frame, connection->in.data, sizeof *frame);
    if (frame->bytes > limit)
        return EMSGSIZE;
    error = fill(connection, sizeof *frame + frame->bytes);
    *body = connection->in.data + sizeof *frame;
    return error;
}

void frame_disconnect(struct connection *connection)
{
    descriptor_close(&connection->socket);
    bytes_free(&connection->in);
    bytes_free(&connection->out);
}
