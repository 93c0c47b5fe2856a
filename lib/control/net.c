/* Non-blocking TCP sockets and their addresses, IPv4 and IPv6 alike. */
#include "control/net.h"

#include "util/numbers.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static socklen_t address_length(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

union address address_from(const struct sockaddr *address)
{
    union address copy = {.v6 = {.sin6_family = address->sa_family}};
    memcpy(&copy, address, address_length(&copy));
    return copy;
}

union address address_loopback(sa_family_t family)
{
    union address address = {.v6 = {.sin6_family = family}};
    if (family == AF_INET)
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        address.v6.sin6_addr = in6addr_loopback;
    return address;
}

uint16_t address_port(const union address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

bool address_is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return memcmp(&address->v6.sin6_addr, &in6addr_loopback, sizeof in6addr_loopback) == 0;
}

void address_set_port(union address *address, uint16_t port)
{
    if (address->any.sa_family == AF_INET)
        address->v4.sin_port = htons(port);
    else
        address->v6.sin6_port = htons(port);
}

struct phrase address_text(const union address *address)
{
    char host[64], port[8];
    if (getnameinfo(&address->any, address_length(address), host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return phrase("an unknown address");
    return address->any.sa_family == AF_INET ? phrase("%s:%s", host, port) : phrase("[%s]:%s", host, port);
}

size_t address_resolve(const struct host_port *name, union address *addresses, size_t capacity)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int error = getaddrinfo(name->host, NULL, &hints, &found);
    if (error != 0)
        return fail(0, "cannot resolve the host name \"%s\": %s", name->host, gai_strerror(error));
    size_t count = 0;
    for (const struct addrinfo *entry = found; entry && count < capacity; entry = entry->ai_next) {
        addresses[count] = address_from(entry->ai_addr);
        address_set_port(&addresses[count++], name->port);
    }
    freeaddrinfo(found);
    return count;
}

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
    int probe = socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool own = (probe >= 0 && bind(probe, &address->any, address_length(address)) == 0) ||
               (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT);
    if (probe >= 0)
        close(probe);
    return own;
}

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

static int open_socket(const union address *address)
{
    int result = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (result >= 0)
        set_option(result, IPPROTO_TCP, TCP_NODELAY, 1); /* accepted sockets inherit it */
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
    set_option(result, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->any.sa_family == AF_INET6)
        set_option(result, IPPROTO_IPV6, IPV6_V6ONLY, 0);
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

int net_connect(const union address *address)
{
    int result = open_socket(address);
    if (result >= 0 && connect(result, &address->any, address_length(address)) != 0 && errno != EINPROGRESS)
        return close_keeping_errno(result);
    return result;
}

int net_accept(int listener)
{
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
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
        struct linger reset_at_once = {.l_onoff = 1};
        setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset_at_once, sizeof reset_at_once);
        return ECONNREFUSED;
    }
    return error;
}

bool net_may_have_lost_data(int socket)
{
    const uint32_t silence_milliseconds = 1000;
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length);
    return info.tcpi_state == TCP_CLOSE &&
           (info.tcpi_retransmits > 0 ||
            info.tcpi_last_ack_recv > info.tcpi_last_data_sent + silence_milliseconds);
}

static bool bytes_reserve(struct bytes *bytes, size_t total)
{
    if (total <= bytes->capacity)
        return true;
    size_t capacity = larger(total, 2 * bytes->capacity);
    uint8_t *data = realloc(bytes->data, capacity);
    if (!data)
        return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

bool bytes_append(struct bytes *bytes, const void *data, size_t count)
{
    if (!bytes_reserve(bytes, bytes->count + count))
        return false;
    if (count)
        memcpy(bytes->data + bytes->count, data, count);
    bytes->count += count;
    return true;
}

void bytes_consume(struct bytes *bytes, size_t count)
{
    bytes->count -= count;
    if (bytes->count)
        memmove(bytes->data, bytes->data + count, bytes->count);
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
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
