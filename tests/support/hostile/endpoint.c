/* The hostile transport's endpoints and links: a packet socket for each link, under one epoll. */
#include "hostile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
    READY_BATCH = 64
};

struct link_address {
    struct sockaddr_un name;
    socklen_t bytes;
    ptrdiff_t wire;
};

static xylem_status fail(const xylem_device *device, const char *action)
{
    return device->services->fail(XYLEM_ERR_RESOURCE, "hostile: cannot %s: %s", action, strerror(errno));
}

xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened)
{
    if (device->wire->unready)
        return device->services->fail(XYLEM_ERR_TRANSPORT, "hostile: the port is down");
    xylem_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return fail(device, "open an endpoint");
    endpoint->device = device;
    endpoint->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (endpoint->epoll < 0) {
        free(endpoint);
        return fail(device, "open an endpoint");
    }
    pthread_mutex_lock(&device->lock);
    endpoint->random = next_random(&device->random);
    pthread_mutex_unlock(&device->lock);
    *opened = endpoint;
    return XYLEM_OK;
}

static bool watch(xylem_link *link, int operation, int descriptor, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = link};
    return epoll_ctl(link->endpoint->epoll, operation, descriptor, &event) == 0;
}

/* Closing alone would do neither of the first two while a forked child holds the socket. */
static void close_socket(xylem_link *link, int *descriptor)
{
    if (*descriptor < 0)
        return;
    watch(link, EPOLL_CTL_DEL, *descriptor, 0);
    shutdown(*descriptor, SHUT_RDWR);
    close(*descriptor);
    *descriptor = -1;
}

static void free_link(xylem_link *link)
{
    close_socket(link, &link->listener);
    close_socket(link, &link->socket);
    free(link->payloads);
    free(link);
}

void endpoint_close(xylem_endpoint *endpoint)
{
    while (endpoint->links) {
        xylem_link *link = endpoint->links;
        endpoint->links = link->next;
        free_link(link);
    }
    close(endpoint->epoll);
    free(endpoint);
}

/* Binding with no name has the kernel choose an abstract one. */
static bool start_listening(xylem_link *link, struct link_address *address)
{
    struct sockaddr *name = (struct sockaddr *)&address->name;
    *address = (struct link_address){.name.sun_family = AF_UNIX, .bytes = sizeof address->name};
    link->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
    return link->listener >= 0 && bind(link->listener, name, sizeof(sa_family_t)) == 0 &&
           listen(link->listener, 1) == 0 && getsockname(link->listener, name, &address->bytes) == 0;
}

xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info)
{
    size_t places = (size_t)request->depth + 1;
    xylem_link *link = calloc(1, sizeof *link + places * sizeof *link->incoming);
    if (!link)
        return fail(endpoint->device, "open a link");
    link->endpoint = endpoint;
    link->context = request->context;
    link->depth = request->depth;
    link->active = request->active;
    link->listener = link->socket = -1;
    link->payloads = malloc(places * endpoint->device->max_write);

    struct link_address address = {0};
    if (!link->payloads || (!request->active && !start_listening(link, &address))) {
        xylem_status status = fail(endpoint->device, "open a link");
        free_link(link);
        return status;
    }
    for (size_t i = 0; i < places; i++)
        link->incoming[i].payload = link->payloads + i * endpoint->device->max_write;
    link->next = endpoint->links;
    endpoint->links = link;
    address.wire = endpoint->device->wire - hostile_wires;
    memcpy(info->address, &address, sizeof address);
    info->max_inline = MAX_INLINE;
    *opened = link;
    return XYLEM_OK;
}

void link_break(xylem_link *link, const char *cause)
{
    if (link->state >= LINK_BROKEN)
        return;
    (void)snprintf(link->cause, sizeof link->cause, "%s", cause);
    link->state = LINK_BROKEN;
    link->outgoing_count = 0;
    close_socket(link, &link->listener);
    close_socket(link, &link->socket);
}

void link_close(xylem_link *link)
{
    link_break(link, "it was closed");
    link->state = LINK_BROKEN;
    link->closing = true;
}

void link_set_full(xylem_link *link, bool full)
{
    link->full = full;
    watch(link, EPOLL_CTL_MOD, link->socket, full ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

xylem_status link_connect(xylem_link *link, const uint8_t *address)
{
    const xylem_device *device = link->endpoint->device;
    struct link_address peer;
    memcpy(&peer, address, sizeof peer);
    link->astray = peer.wire != device->wire - hostile_wires;
    link->state = LINK_CONNECTING;
    link->connect_due = random_due(link->endpoint);
    if (link->listener >= 0)
        return watch(link, EPOLL_CTL_ADD, link->listener, EPOLLIN) ? XYLEM_OK : fail(device, "connect");

    link->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
    if (link->socket < 0 || !watch(link, EPOLL_CTL_ADD, link->socket, EPOLLIN))
        return fail(device, "connect");
    if (connect(link->socket, (struct sockaddr *)&peer.name, peer.bytes) != 0)
        link_break(link, "the peer refused the connection");
    return XYLEM_OK;
}

static void accept_peer(xylem_link *link)
{
    link->socket = accept4(link->listener, NULL, NULL, SOCKET_FLAGS);
    close_socket(link, &link->listener);
    if (link->socket < 0 || !watch(link, EPOLL_CTL_ADD, link->socket, EPOLLIN))
        link_break(link, "cannot accept the peer's connection");
}

static void serve_sockets(xylem_endpoint *endpoint)
{
    struct epoll_event ready[READY_BATCH];
    int count = epoll_wait(endpoint->epoll, ready, READY_BATCH, 0);
    for (int i = 0; i < count; i++) {
        xylem_link *link = ready[i].data.ptr;
        if (link->listener >= 0)
            accept_peer(link);
        if (ready[i].events & EPOLLOUT)
            link_set_full(link, false);
        link_receive(link);
    }
}

static bool awaits_connected(const xylem_link *link)
{
    return link->state == LINK_CONNECTING && link->socket >= 0;
}

static xylem_event end_link(xylem_link **place)
{
    xylem_link *link = *place;
    xylem_event event = {.kind = link->closing ? XYLEM_EVENT_CLOSED : XYLEM_EVENT_FAILED,
                         .context = link->context};
    if (link->closing) {
        *place = link->next;
        free_link(link);
    } else {
        link->state = LINK_FAILED;
        link->endpoint->device->services->fail(XYLEM_ERR_TRANSPORT, "hostile: %s", link->cause);
    }
    return event;
}

size_t endpoint_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    struct batch batch = {.events = events, .capacity = capacity};
    endpoint->polls++;
    endpoint->refused = false;
    serve_sockets(endpoint);
    for (xylem_link **place = &endpoint->links, *link; (link = *place) && batch.count < capacity;
         place = &link->next) {
        if (awaits_connected(link) && link->connect_due <= endpoint->polls) {
            link->state = LINK_CONNECTED;
            events[batch.count++] = (xylem_event){.kind = XYLEM_EVENT_CONNECTED, .context = link->context};
        }
        link_advance(link, &batch);
        if (link->state == LINK_BROKEN && link->incoming_count == 0 && batch.count < capacity) {
            events[batch.count++] = end_link(place);
            break;
        }
    }
    return batch.count;
}

static bool has_work(const xylem_link *link)
{
    for (size_t i = 0; i < link->outgoing_count; i++)
        if (link->outgoing[i].sent || !link->full)
            return true;
    return link->incoming_count > 0 || link->state == LINK_BROKEN || awaits_connected(link);
}

bool endpoint_arm(xylem_endpoint *endpoint, int *descriptor)
{
    *descriptor = endpoint->epoll;
    for (const xylem_link *link = endpoint->links; link; link = link->next)
        if (has_work(link))
            return false;
    return !endpoint->refused;
}
