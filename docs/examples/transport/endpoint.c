/* Endpoints and their links: connecting, sending packets, and turning what arrives into events. */
#include "packet.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SEND_QUEUE = 64,
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC
};

/* What precedes a write's bytes in its packet. */
struct header {
    xylem_remote target;
    uint32_t bytes, notification;
};

struct link_address {
    socklen_t length;
    struct sockaddr_un name;
};

struct xylem_link {
    xylem_link *next;
    xylem_endpoint *endpoint;
    void *context;
    enum {
        OPEN,
        CONNECTING,
        CONNECTED,
        FAILED
    } state;
    int socket; /* the passive end listens on it, until the connection takes its place */
    bool active;
    bool full;                 /* the socket refused the last write */
    int send_error;            /* for poll to report */
    void *written[SEND_QUEUE]; /* contexts that poll has yet to report */
    size_t written_count;
};

/* One thread at a time uses it and its links. */
struct xylem_endpoint {
    xylem_device *device;
    xylem_link *links;
    int epoll;
};

static xylem_status fail_to(const xylem_device *device, const char *action)
{
    return device->services->fail(XYLEM_ERR_TRANSPORT, "cannot %s: %s", action, strerror(errno));
}

xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened)
{
    xylem_endpoint *endpoint = malloc(sizeof *endpoint);
    int epoll = endpoint ? epoll_create1(EPOLL_CLOEXEC) : -1;
    if (epoll < 0) {
        free(endpoint);
        return fail_to(device, "open an endpoint");
    }
    *endpoint = (xylem_endpoint){.device = device, .epoll = epoll};
    *opened = endpoint;
    return XYLEM_OK;
}

/* Writes land only in poll, so none can come late. */
void endpoint_close(xylem_endpoint *endpoint)
{
    for (xylem_link *link = endpoint->links, *next; link; link = next) {
        next = link->next;
        if (link->socket >= 0)
            close(link->socket);
        free(link);
    }
    close(endpoint->epoll);
    free(endpoint);
}

/* Bound to an empty name, a socket gets a free one from the kernel. */
static bool listen_anywhere(int socket, uint8_t *published)
{
    struct link_address address = {sizeof address.name, {.sun_family = AF_UNIX}};
    struct sockaddr *name = (struct sockaddr *)&address.name;
    if (bind(socket, name, sizeof(sa_family_t)) || listen(socket, 1) ||
        getsockname(socket, name, &address.length))
        return false;
    memcpy(published, &address, sizeof address);
    return true;
}

xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info)
{
    xylem_link *link = malloc(sizeof *link);
    if (!link)
        return fail_to(endpoint->device, "open a link");
    *link = (xylem_link){.next = endpoint->links,
                         .endpoint = endpoint,
                         .context = request->context,
                         .active = request->active,
                         .socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0)};
    endpoint->links = link;
    if (link->socket < 0 || (!link->active && !listen_anywhere(link->socket, info->address)))
        return fail_to(endpoint->device, "open a socket");
    info->max_inline = MAX_INLINE;
    *opened = link;
    return XYLEM_OK;
}

xylem_status link_connect(xylem_link *link, const uint8_t *address)
{
    struct link_address peer;
    memcpy(&peer, address, sizeof peer);
    if (link->active && connect(link->socket, (struct sockaddr *)&peer.name, peer.length))
        return fail_to(link->endpoint->device, "connect to the peer");
    link->state = CONNECTING;
    return XYLEM_OK;
}

static bool send_packet(xylem_link *link, const xylem_write *write)
{
    struct header header = {write->target, (uint32_t)write->bytes, write->notification};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)write->source, write->bytes}};
    bool sent = sendmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) > 0;
    link->full = !sent && errno == EAGAIN;
    if (!sent && !link->full)
        link->send_error = errno;
    return sent;
}

/* The kernel copies a packet at once, so a write is WRITTEN as soon as it is accepted. */
size_t link_write(xylem_link *link, const xylem_write *writes, size_t count)
{
    size_t accepted = 0;
    for (; accepted < count && link->state == CONNECTED && link->written_count < SEND_QUEUE; accepted++) {
        if (!send_packet(link, &writes[accepted]))
            break;
        if (writes[accepted].context)
            link->written[link->written_count++] = writes[accepted].context;
    }
    return accepted;
}

static void replace_socket(xylem_link *link, int socket)
{
    epoll_ctl(link->endpoint->epoll, EPOLL_CTL_DEL, link->socket, NULL);
    close(link->socket);
    link->socket = socket;
}

/* This and the next three fill in a link's next event, and return whether it has one. */
static bool report_failure(xylem_link *link, const char *cause, xylem_event *event)
{
    link->endpoint->device->services->fail(XYLEM_ERR_TRANSPORT, "%s", cause);
    replace_socket(link, -1);
    link->state = FAILED;
    link->written_count = 0;
    *event = (xylem_event){.kind = XYLEM_EVENT_FAILED, .context = link->context};
    return true;
}

static bool finish_connecting(xylem_link *link, xylem_event *event)
{
    if (!link->active) {
        int socket = accept4(link->socket, NULL, NULL, SOCKET_FLAGS);
        if (socket < 0)
            return errno != EAGAIN && report_failure(link, strerror(errno), event);
        replace_socket(link, socket);
    }
    /* Any user can reach a socket that has no file. */
    struct ucred peer;
    if (getsockopt(link->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ||
        peer.uid != geteuid())
        return report_failure(link, "the peer belongs to another user", event);
    link->state = CONNECTED;
    *event = (xylem_event){.kind = XYLEM_EVENT_CONNECTED, .context = link->context};
    return true;
}

/* A look at the header tells where the bytes belong, and the kernel then copies them straight there. */
static bool receive(xylem_link *link, xylem_event *event)
{
    struct header header;
    ssize_t got = recv(link->socket, &header, sizeof header, MSG_PEEK);
    /* A reset jumps the queue, and FAILED must wait for the packets behind it. */
    if (got < 0 && errno == ECONNRESET)
        got = recv(link->socket, &header, sizeof header, MSG_PEEK);
    if (got < 0 && errno == EAGAIN)
        return link->send_error && report_failure(link, strerror(link->send_error), event);
    if (got != sizeof header)
        return report_failure(link, got < 0 ? strerror(errno) : "the peer closed the link", event);

    void *target = find_target(link->endpoint->device, header.target, header.bytes);
    if (!target)
        return report_failure(link, "the peer wrote outside registered memory", event);
    struct iovec parts[] = {{&header, sizeof header}, {target, header.bytes}};
    size_t whole = sizeof header + header.bytes;
    do
        got = recvmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    while (got < 0 && errno == ECONNRESET);
    if (got != (ssize_t)whole)
        return report_failure(link, "a write arrived in part", event);
    *event = (xylem_event){.kind = XYLEM_EVENT_NOTIFIED, .notification = header.notification};
    return true;
}

static bool next_event(xylem_link *link, xylem_event *event)
{
    if (link->written_count > 0) {
        *event = (xylem_event){.kind = XYLEM_EVENT_WRITTEN, .context = link->written[--link->written_count]};
        return true;
    }
    if (link->state == CONNECTING)
        return finish_connecting(link, event);
    return link->state == CONNECTED && receive(link, event);
}

size_t endpoint_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    size_t count = 0;
    for (xylem_link *link = endpoint->links; link; link = link->next)
        while (count < capacity && next_event(link, &events[count]))
            if (events[count++].kind == XYLEM_EVENT_FAILED)
                return count;
    return count;
}

static bool watch(const xylem_link *link)
{
    struct epoll_event wanted = {.events = EPOLLIN | (link->full ? EPOLLOUT : 0)};
    return epoll_ctl(link->endpoint->epoll, EPOLL_CTL_MOD, link->socket, &wanted) == 0 ||
           epoll_ctl(link->endpoint->epoll, EPOLL_CTL_ADD, link->socket, &wanted) == 0;
}

bool endpoint_arm(xylem_endpoint *endpoint, int *descriptor)
{
    *descriptor = endpoint->epoll;
    for (const xylem_link *link = endpoint->links; link; link = link->next) {
        if (link->state == OPEN || link->state == FAILED)
            continue;
        if (link->written_count > 0 || link->send_error || (link->state == CONNECTING && link->active))
            return false;
        if (!watch(link))
            *descriptor = -1;
    }
    return true;
}
