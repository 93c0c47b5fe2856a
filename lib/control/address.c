/* IPv4 and IPv6 addresses, behind one type. */
#include "control/address.h"

#include <netdb.h>
#include <string.h>

socklen_t address_length(const union address *address)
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

bool address_is_routable(const struct sockaddr *address)
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    union address copy = address_from(address);
    return address->sa_family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&copy.v6.sin6_addr);
}

bool address_leaves_host(const struct sockaddr *address)
{
    if (!address_is_routable(address))
        return false;
    union address copy = address_from(address);
    return !address_is_loopback(&copy);
}

bool addresses_agree_under(const struct sockaddr *mask, const struct sockaddr *a, const struct sockaddr *b)
{
    if (a->sa_family != b->sa_family)
        return false;
    bool v4 = a->sa_family == AF_INET;
    size_t first = v4 ? offsetof(struct sockaddr_in, sin_addr) : offsetof(struct sockaddr_in6, sin6_addr);
    size_t end = first + (v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr));
    for (size_t i = first; i < end; i++)
        if ((((const uint8_t *)a)[i] ^ ((const uint8_t *)b)[i]) & (mask ? ((const uint8_t *)mask)[i] : 0xff))
            return false;
    return true;
}

bool addresses_share_host(const union address *a, const union address *b)
{
    return addresses_agree_under(NULL, &a->any, &b->any);
}

void address_set_port(union address *address, uint16_t port)
{
    if (address->any.sa_family == AF_INET)
        address->v4.sin_port = htons(port);
    else
        address->v6.sin6_port = htons(port);
}

void address_take_scope(union address *address, const union address *own)
{
    if (address->any.sa_family == AF_INET6 && own->any.sa_family == AF_INET6 &&
        IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr))
        address->v6.sin6_scope_id = own->v6.sin6_scope_id;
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
