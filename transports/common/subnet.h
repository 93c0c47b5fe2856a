/* Compares IP addresses, and tells which subnet one of this host is in. */
#ifndef XYLEM_TRANSPORT_SUBNET_H
#define XYLEM_TRANSPORT_SUBNET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* Ports do not count. False for NULL, and for families other than IPv4 and IPv6. */
bool same_ip_address(const struct sockaddr *a, const struct sockaddr *b);

bool is_loopback(const struct sockaddr *address); /* which is IPv4 or IPv6 */
bool is_link_local(const struct sockaddr *address);

/* A number that is equal on all hosts of the subnet, or 0 if no interface has the address. */
uint64_t subnet_of(const struct sockaddr *address);

#endif
