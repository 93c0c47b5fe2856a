/* Non-blocking TCP sockets and their addresses, IPv4 and IPv6 alike. */
#ifndef XYLEM_NET_H
#define XYLEM_NET_H

#include "util/parse.h"
#include "util/text.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

union address address_from(const struct sockaddr *address);
union address address_loopback(sa_family_t family);
bool address_is_loopback(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
struct phrase address_text(const union address *address);

/* Returns how many addresses the name has, or 0 with the thread's last error. */
size_t address_resolve(const struct host_port *name, union address *addresses, size_t capacity);

/* A socket's own end. An IPv4 address never comes back dressed as IPv6. */
union address net_local_address(int socket);

/* This host's address on the route there. It sends nothing. */
bool net_route_to(const union address *target, union address *own);

/* False only where the kernel says that this host has no such address. */
bool net_is_own(const union address *address);

/* These three give a socket, or -1 with errno. The connection may still be under way. */
int net_listen(const union address *address);
int net_connect(const union address *address);
int net_accept(int listener);

/* Listens at the address on a free port of the range, but never on `spared`. */
xylem_status net_listen_within(union address address, struct port_range ports, uint16_t spared,
                               int *listener);

/* Once a connecting socket turns writable: 0, or why it failed. */
int net_connect_error(int socket);

/* For a connection that has closed: whether it was reset after a silence, in which the peer's last words may
 * have been lost. A process that dies ends its connections in order, or resets them while they are up to
 * date. */
bool net_may_have_lost_data(int socket);

/* Bytes that are partly sent or received. Starts zeroed. */
struct bytes {
    uint8_t *data;
    size_t count, capacity;
};

bool bytes_append(struct bytes *bytes, const void *data, size_t count);
void bytes_consume(struct bytes *bytes, size_t count);
void bytes_free(struct bytes *bytes);

/* Both move what the socket will take or give now, and return 0 or an errno. End of file is EPIPE. */
int net_send(int socket, struct bytes *pending);
int net_receive(int socket, struct bytes *received, size_t up_to);

#endif
