/* Non-blocking TCP sockets, IPv4 and IPv6 alike. */
#ifndef XYLEM_NET_H
#define XYLEM_NET_H

#include "control/address.h"
#include "util/bytes.h"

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

void net_set_option(int socket, int level, int name, int value);

/* Closes a socket even where a forked child, such as a data loader, holds a copy. Leaves -1. */
void net_hang_up(int *socket);

/* Once a connecting socket turns writable: 0, or why it failed. */
int net_connect_error(int socket);

/* For a connection that has closed: whether it was reset after a silence, in which the peer's last words may
 * have been lost. A process that dies ends its connections in order, or resets them while they are up to
 * date. */
bool net_may_have_lost_data(int socket);

/* Both move what the socket will take or give now, and return 0 or an errno. End of file is EPIPE. */
int net_send(int socket, struct bytes *pending);
int net_receive(int socket, struct bytes *received, size_t up_to);

#endif
