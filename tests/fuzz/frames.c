/* Fuzzes the control connections' framing. An input is the size of the pieces, and then the stream to cut up.
 */
#include "fuzz.h"

#include "control/mesh.h"

#include <errno.h>
#include <unistd.h>

/* Takes the whole frames that have come, and holds each against the stream. False once one is too long. */
static bool take_frames(struct connection *connection, struct script *unread, size_t unsent)
{
    for (;;) {
        struct frame frame, sent = {0};
        const uint8_t *body;
        int error = frame_receive(connection, MESH_BODY_LIMIT, &frame, &body);
        size_t arrived = unread->left - unsent;
        if (arrived >= sizeof sent)
            memcpy(&sent, unread->next, sizeof sent);
        if (sent.bytes > MESH_BODY_LIMIT) {
            require(error == EMSGSIZE && connection->in.count == sizeof sent);
            return false;
        }
        size_t whole = sizeof sent + sent.bytes;
        if (arrived < whole) {
            require(error == EAGAIN);
            return true;
        }
        require(error == 0 && memcmp(&frame, &sent, sizeof sent) == 0);
        require(memcmp(body, unread->next + sizeof sent, sent.bytes) == 0);
        frame_done(connection);
        *unread = (struct script){unread->next + whole, unread->left - whole};
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct script unsent = {data, bytes};
    size_t piece_limit = script_below(&unsent, UINT8_MAX) + 1;
    struct script unread = unsent;
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    struct connection connection = {.socket = ends[0]};
    bool open = true;
    while (open && unsent.left) {
        uint8_t piece[UINT8_MAX];
        size_t count = smaller(piece_limit, unsent.left);
        script_read(&unsent, piece, count);
        require(write(ends[1], piece, count) == (ssize_t)count);
        open = take_frames(&connection, &unread, unsent.left);
    }
    close(ends[1]);
    struct frame frame;
    const uint8_t *body;
    require(frame_receive(&connection, MESH_BODY_LIMIT, &frame, &body) == (open ? EPIPE : EMSGSIZE));
    frame_disconnect(&connection);
    return 0;
}
