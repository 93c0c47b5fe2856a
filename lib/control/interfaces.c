/* This host's own addresses, and the networks that they lie on. */
#include "control/interfaces.h"

#include "util/numbers.h"
#include "util/system.h"

#include <net/if.h>
#include <sys/stat.h>

uint64_t interfaces_identity(void)
{
    struct stat space;
    if (stat("/proc/self/ns/net", &space) != 0)
        space.st_ino = 0;
    return hash_bytes(machine_id(), &space.st_ino, sizeof space.st_ino);
}

static bool is_usable(const struct ifaddrs *entry)
{
    return entry->ifa_flags & IFF_UP && address_leaves_host(entry->ifa_addr);
}

static void add_once(struct addresses *list, const union address *address)
{
    for (size_t i = 0; i < list->count; i++)
        if (addresses_share_host(&list->items[i], address))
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

xylem_status interfaces_read(struct ifaddrs **entries)
{
    return getifaddrs(entries) == 0 ? XYLEM_OK
                                    : fail_errno(XYLEM_ERR_RESOURCE, "cannot list the network interfaces");
}

xylem_status interfaces_list(const char *landmark, struct addresses *own)
{
    struct ifaddrs *entries;
    TRY(interfaces_read(&entries));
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

size_t interfaces_list_others(const union address *known, union address *others, size_t capacity)
{
    struct ifaddrs *entries;
    if (interfaces_read(&entries) != XYLEM_OK)
        return 0;
    size_t count = 0;
    for (const struct ifaddrs *entry = entries; entry && count < capacity; entry = entry->ifa_next)
        if (is_usable(entry) && entry->ifa_addr->sa_family == known->any.sa_family &&
            !addresses_agree_under(NULL, entry->ifa_addr, &known->any))
            others[count++] = address_from(entry->ifa_addr);
    freeifaddrs(entries);
    return count;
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
        if (!is_usable(entry) || !addresses_agree_under(entry->ifa_netmask, entry->ifa_addr, &address->any))
            continue;
        if (addresses_agree_under(NULL, entry->ifa_addr, &address->any))
            return OWN;
        nearness = ATTACHED;
    }
    return nearness;
}

xylem_status interfaces_sort_out(struct addresses *theirs)
{
    struct ifaddrs *entries;
    TRY(interfaces_read(&entries));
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
