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

/* These four give a socket, or -1 with errno. The connection may still be under way. */
int net_listen(const union address *address);
int net_listen_locally(const char *name); /* on an abstract Unix socket */
int net_connect(const union address *address);
int net_accept(int listener);

/* Listens at the address on a free port of the range, but never on `spared`. */
xylem_status net_listen_within(union address address, struct port_range ports, uint16_t spared,
                               int *listener);

void net_set_option(int socket, int level, int name, int value);

/* Closes a socket even where a forked child, such as a data loader, holds a copy. Leaves -1. */
void net_hang_up(int *socket);

/* Closes a connection with a reset, and not in order. Leaves -1. */
void net_reset(int *socket);

/* Once a connecting socket turns writable: 0, or why it failed. */
int net_connect_error(int socket);

/* Both move what the socket will take or give now, and return 0 or an errno. End of file is EPIPE. */
int net_send(int socket, struct bytes *pending);
int net_receive(int socket, struct bytes *received, size_t up_to);

#endif
