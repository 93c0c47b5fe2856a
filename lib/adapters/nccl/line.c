/* Records over a non-blocking TCP connection that notices a silent host. */
#include "line.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    PROBE_SECONDS = 10,
    SILENCE_SECONDS = 60
};

/* The peer's kernel answers the probes, so a process that is only busy or stopped is not taken for dead. */
struct line line_on(int socket)
{
    net_set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    net_set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS);
    net_set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS);
    net_set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_SECONDS * 1000);
    return (struct line){.socket = socket};
}

void line_flush(struct line *line)
{
    if (!line->error)
        line->error = net_send(line->socket, &line->unsent);
}

void line_send(struct line *line, const void *record, size_t bytes)
{
    if (!line->error && !bytes_append(&line->unsent, record, bytes))
        line->error = ENOMEM;
    line_flush(line);
}

bool line_receive(struct line *line, void *record, size_t bytes)
{
    int error = net_receive(line->socket, &line->partial, bytes);
    if (!line->error)
        line->error = error;
    if (line->partial.count < bytes)
        return false;
    memcpy(record, line->partial.data, bytes);
    bytes_consume(&line->partial, bytes);
    return true;
}

void line_close(struct line *line)
{
    net_hang_up(&line->socket);
    bytes_free(&line->unsent);
    bytes_free(&line->partial);
}
