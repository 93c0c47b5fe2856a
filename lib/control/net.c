/* Non-blocking TCP sockets, IPv4 and IPv6 alike. */
#include "control/net.h"

#include "util/streams.h"
#include "util/system.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

union address net_local_address(int socket)
{
    union address address = {.v6 = {0}}, plain = address;
    socklen_t length = sizeof address;
    getsockname(socket, &address.any, &length);
    if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
        return address;
    plain.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = address.v6.sin6_port};
    memcpy(&plain.v4.sin_addr, &address.v6.sin6_addr.s6_addr[12], sizeof plain.v4.sin_addr);
    return plain;
}

bool net_route_to(const union address *target, union address *own)
{
    RESERVE_STANDARD_STREAMS();
    int probe = socket(target->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool routed = connect(probe, &target->any, address_length(target)) == 0;
    *own = net_local_address(probe);
    close(probe);
    return routed;
}

bool net_is_own(const union address *address)
{
    RESERVE_STANDARD_STREAMS();
    int probe = socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool own = (probe >= 0 && bind(probe, &address->any, address_length(address)) == 0) ||
               (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT);
    if (probe >= 0)
        close(probe);
    return own;
}

void net_set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

static int open_socket(const union address *address)
{
    RESERVE_STANDARD_STREAMS();
    int result =
        move_off_streams(socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (result >= 0)
        net_set_option(result, IPPROTO_TCP, TCP_NODELAY, 1); /* accepted sockets inherit it */
    return result;
}

static int close_keeping_errno(int socket)
{
    int cause = errno;
    close(socket);
    errno = cause;
    return -1;
}

int net_listen(const union address *address)
{
    int result = open_socket(address);
    if (result < 0)
        return -1;
    net_set_option(result, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->any.sa_family == AF_INET6)
        net_set_option(result, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(result, &address->any, address_length(address)) != 0 || listen(result, SOMAXCONN) != 0)
        return close_keeping_errno(result);
    return result;
}

/* Ranks start at different places, so that they seldom meet. Two that do may both be refused the port, which
 * the second lap then finds free. */
static int listen_on_free_port(union address address, struct port_range ports, uint16_t spared)
{
    unsigned count = ports.last - ports.first + 1u, start = (unsigned)gettid() % count;
    int cause = EADDRINUSE;
    for (unsigned i = 0; i < 2 * count; i++) {
        uint16_t port = (uint16_t)(ports.first + (start + i) % count);
        if (port && port == spared)
            continue;
        address_set_port(&address, port);
        int listener = net_listen(&address);
        if (listener >= 0 || (errno != EADDRINUSE && errno != EACCES))
            return listener;
        cause = errno == EACCES ? EACCES : cause;
    }
    errno = cause;
    return -1;
}

xylem_status net_listen_within(union address address, struct port_range ports, uint16_t spared, int *listener)
{
    *listener = listen_on_free_port(address, ports, spared);
    if (*listener >= 0)
        return XYLEM_OK;
    if (ports.first && errno == EADDRINUSE)
        error_set("every port of %u-%u is in use on this host; widen the setting ports", ports.first,
                  ports.last);
    else if (ports.first && errno == EACCES)
        error_set("this user may listen on no free port of %u-%u; start the setting ports at 1024 or above",
                  ports.first, ports.last);
    else
        error_set_errno("cannot listen at %s", address_text(&address).text);
    return XYLEM_ERR_RESOURCE;
}

int net_listen_locally(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path + 1, sizeof address.sun_path - 1, name);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1));
    int result = open_socket(&(union address){.any.sa_family = AF_UNIX});
    if (result >= 0 &&
        (bind(result, (struct sockaddr *)&address, length) != 0 || listen(result, SOMAXCONN) != 0))
        return close_keeping_errno(result);
    return result;
}

int net_connect(const union address *address)
{
    int result = open_socket(address);
    if (result >= 0 && connect(result, &address->any, address_length(address)) != 0 && errno != EINPROGRESS)
        return close_keeping_errno(result);
    return result;
}

int net_accept(int listener)
{
    RESERVE_STANDARD_STREAMS();
    return move_off_streams(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

void net_hang_up(int *socket)
{
    if (*socket >= 0)
        shutdown(*socket, SHUT_RDWR);
    descriptor_close(socket);
}

static void reset_on_close(int socket)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void net_reset(int *socket)
{
    if (*socket >= 0)
        reset_on_close(*socket);
    descriptor_close(socket);
}

int net_connect_error(int socket)
{
    int error = 0;
    socklen_t length = sizeof error;
    if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &length) != 0)
        return errno;
    /* With no listener yet, the kernel may pick the target's own port as the source, and connect the two. */
    uint8_t local[sizeof(union address)] = {0}, remote[sizeof local] = {0};
    socklen_t local_length = sizeof local, remote_length = sizeof remote;
    if (error == 0 && getsockname(socket, (struct sockaddr *)(void *)local, &local_length) == 0 &&
        getpeername(socket, (struct sockaddr *)(void *)remote, &remote_length) == 0 &&
        memcmp(local, remote, sizeof local) == 0) {
        reset_on_close(socket);
        return ECONNREFUSED;
    }
    return error;
}

int net_send(int socket, struct bytes *pending)
{
    ssize_t sent = pending->count ? send(socket, pending->data, pending->count, MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : errno;
    bytes_consume(pending, (size_t)sent);
    return 0;
}

int net_receive(int socket, struct bytes *received, size_t up_to)
{
    if (!bytes_reserve(received, up_to))
        return ENOMEM;
    while (received->count < up_to) {
        ssize_t got = recv(socket, received->data + received->count, up_to - received->count, 0);
        if (got == 0)
            return EPIPE;
        if (got < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : errno;
        received->count += (size_t)got;
    }
    return 0;
}
