/* IPv4 and IPv6 addresses, behind one type. */
#ifndef XYLEM_ADDRESS_H
#define XYLEM_ADDRESS_H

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
socklen_t address_length(const union address *address);
bool address_is_loopback(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);

/* A link-local address that another host sent has that host's number for the interface. This puts in this
 * host's. */
void address_take_scope(union address *address, const union address *own);

struct phrase address_text(const union address *address);

/* Both take any address of an interface's, or null. The first wants IPv4 or IPv6, but nothing link-local,
 * which means nothing without an interface of the caller's to go with it. The second bars loopback too. */
bool address_is_routable(const struct sockaddr *address);
bool address_leaves_host(const struct sockaddr *address);

/* Both ignore ports. A null mask compares every bit. */
bool addresses_agree_under(const struct sockaddr *mask, const struct sockaddr *a, const struct sockaddr *b);
bool addresses_share_host(const union address *a, const union address *b);

/* Returns how many addresses the name has, or 0 with the thread's last error. */
size_t address_resolve(const struct host_port *name, union address *addresses, size_t capacity);

#endif
