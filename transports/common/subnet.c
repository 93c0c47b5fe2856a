/* Compares IP addresses, and tells which subnet one of this host is in. */
#include "subnet.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <string.h>

static const uint8_t *ip_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
    return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
}

static size_t ip_bytes(const struct sockaddr *address)
{
    return address->sa_family == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
}

bool same_ip_address(const struct sockaddr *a, const struct sockaddr *b)
{
    return a && b && a->sa_family == b->sa_family && (a->sa_family == AF_INET || a->sa_family == AF_INET6) &&
           memcmp(ip_of(a), ip_of(b), ip_bytes(a)) == 0;
}

bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
           IN_LOOPBACKNET;
}

bool is_link_local(const struct sockaddr *address)
{
    return address->sa_family == AF_INET6 &&
           IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* FNV-1a. A collision only makes two devices try each other sooner. */
static uint64_t hash_prefix(const struct sockaddr *address, const struct sockaddr *mask)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < ip_bytes(address); i++)
        hash = (hash ^ (ip_of(address)[i] & ip_of(mask)[i])) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t subnet_of(const struct sockaddr *address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return 0;
    uint64_t subnet = 0;
    for (const struct ifaddrs *each = interfaces; each && !subnet; each = each->ifa_next)
        if (each->ifa_netmask && same_ip_address(each->ifa_addr, address))
            subnet = hash_prefix(address, each->ifa_netmask);
    freeifaddrs(interfaces);
    return subnet;
}
