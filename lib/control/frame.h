/* Length-prefixed messages over a TCP connection. */
#ifndef XYLEM_FRAME_H
#define XYLEM_FRAME_H

#include "control/net.h"

struct frame {
    uint32_t bytes; /* of the body, which follows */
    uint32_t kind;
    uint64_t subject;
};

struct connection {
    int socket; /* -1 for none */
    struct bytes in, out;
};

/* Queues the whole frame or, if memory runs out, none of it. */
bool frame_queue(struct connection *connection, struct frame frame, const void *body);

/* Reads on. Returns 0 once a whole frame is in, which stays until frame_done; EAGAIN before; or another
 * errno. A body longer than `limit` is EMSGSIZE, before any of it is read. */
int frame_receive(struct connection *connection, size_t limit, struct frame *frame, const uint8_t **body);

static inline void frame_done(struct connection *connection)
{
    connection->in.count = 0;
}

void frame_disconnect(struct connection *connection);

#endif
