/* Records over a non-blocking TCP connection that notices a silent host. */
#include "line.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    PROBE_SECONDS = 10
};

/* The peer's kernel answers the probes, so a process that is only busy or stopped is not taken for dead. The
 * kernel here never gives up, since the link may be working while this network is down. */
struct line line_on(int socket)
{
    net_set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    net_set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS);
    net_set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS);
    net_set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, INT_MAX);
    return (struct line){.socket = socket};
}

double line_seconds_of_silence(const struct line *line)
{
    struct tcp_info info = {0};
    getsockopt(line->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return fmin(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) / 1e3;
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
