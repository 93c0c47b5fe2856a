/* This host's own addresses, and the networks that they lie on. */
#include "control/interfaces.h"

#include "util/numbers.h"
#include "util/system.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>
#include <sys/stat.h>

uint64_t interfaces_identity(void)
{
    struct stat space;
    if (stat("/proc/self/ns/net", &space) != 0)
        space.st_ino = 0;
    return hash_bytes(machine_id(), &space.st_ino, sizeof space.st_ino);
}

/* A null mask compares every bit. */
static bool agree_under(const struct sockaddr *mask, const struct sockaddr *a, const struct sockaddr *b)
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

static bool is_usable(const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP) ||
        (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6))
        return false;
    union address address = address_from(entry->ifa_addr);
    /* A link-local address means nothing without an interface of the caller's to go with it. */
    return !address_is_loopback(&address) &&
           !(address.any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr));
}

static void add_once(struct addresses *list, const union address *address)
{
    for (size_t i = 0; i < list->count; i++)
        if (agree_under(NULL, &list->items[i].any, &address->any))
            return;
    if (list->count < LENGTH_OF(list->items))
        list->items[list->count++] = *address;
}

static void add_routes_to(struct addresses *own, const char *host)
{
    struct host_port name = {.port = 1};
    union address targets[4], route;
    text_copy(name.host, sizeof name.host, host);
    size_t count = address_resolve(&name, targets, LENGTH_OF(targets));
    for (size_t i = 0; i < count; i++)
        if (net_route_to(&targets[i], &route) && !address_is_loopback(&route))
            add_once(own, &route);
}

static xylem_status read_interfaces(struct ifaddrs **entries)
{
    return getifaddrs(entries) == 0 ? XYLEM_OK
                                    : fail_errno(XYLEM_ERR_RESOURCE, "cannot list the network interfaces");
}

xylem_status interfaces_list(const char *landmark, struct addresses *own)
{
    struct ifaddrs *entries;
    TRY(read_interfaces(&entries));
    own->count = 0;
    if (landmark[0])
        add_routes_to(own, landmark);
    if (own->count == 0)
        add_routes_to(own, host_name().text);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        if (is_usable(entry)) {
            union address address = address_from(entry->ifa_addr);
            add_once(own, &address);
        }
    freeifaddrs(entries);
    return XYLEM_OK;
}

enum nearness {
    FAR,
    ATTACHED,
    OWN
};

static enum nearness nearness_of(const union address *address, const struct ifaddrs *entries)
{
    enum nearness nearness = FAR;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_usable(entry) || !agree_under(entry->ifa_netmask, entry->ifa_addr, &address->any))
            continue;
        if (agree_under(NULL, entry->ifa_addr, &address->any))
            return OWN;
        nearness = ATTACHED;
    }
    return nearness;
}

xylem_status interfaces_sort_out(struct addresses *theirs)
{
    struct ifaddrs *entries;
    TRY(read_interfaces(&entries));
    struct addresses sorted = {0};
    for (int wanted = ATTACHED; wanted >= FAR; wanted--)
        for (size_t i = 0; i < theirs->count; i++) {
            enum nearness nearness = nearness_of(&theirs->items[i], entries);
            if (nearness != OWN && (i == 0 || (int)nearness == wanted))
                add_once(&sorted, &theirs->items[i]);
        }
    freeifaddrs(entries);
    *theirs = sorted;
    return XYLEM_OK;
}
