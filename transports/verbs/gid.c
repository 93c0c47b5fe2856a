/* Chooses among a port's GIDs by address and type: indices differ between hosts, and tables have holes. */
#include "gid.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    IPV4_OFFSET = 12
};

/* Each outweighs all that follow it. */
enum {
    MERIT_IS_ROUTE = 1 << 4,
    MERIT_ROUTABLE = 1 << 3,
    MERIT_ROCE_V2 = 1 << 2,
    MERIT_KIND_OF_ROUTE = 1 << 1,
    MERIT_IPV4 = 1 << 0
};

static struct in6_addr as_ipv6(const union ibv_gid *gid)
{
    struct in6_addr address;
    memcpy(&address, gid->raw, sizeof address);
    return address;
}

enum gid_kind gid_kind(const union ibv_gid *gid)
{
    struct in6_addr address = as_ipv6(gid);
    if (IN6_IS_ADDR_UNSPECIFIED(&address))
        return GID_NONE;
    if (IN6_IS_ADDR_LINKLOCAL(&address))
        return GID_LINK_LOCAL;
    return IN6_IS_ADDR_V4MAPPED(&address) ? GID_IPV4 : GID_IPV6;
}

bool gid_is_routable(const union ibv_gid *gid)
{
    return gid_kind(gid) == GID_IPV4 || gid_kind(gid) == GID_IPV6;
}

bool gid_equal(const union ibv_gid *a, const union ibv_gid *b)
{
    return memcmp(a->raw, b->raw, sizeof a->raw) == 0;
}

struct gid_text gid_text(const union ibv_gid *gid)
{
    struct gid_text result = {""};
    if (gid_kind(gid) == GID_IPV4)
        inet_ntop(AF_INET, gid->raw + IPV4_OFFSET, result.text, sizeof result.text);
    else
        inet_ntop(AF_INET6, gid->raw, result.text, sizeof result.text);
    return result;
}

static bool is_loopback(const union ibv_gid *gid)
{
    struct in6_addr address = as_ipv6(gid);
    return gid_kind(gid) == GID_IPV4 ? gid->raw[IPV4_OFFSET] == IN_LOOPBACKNET
                                     : IN6_IS_ADDR_LOOPBACK(&address);
}

union ibv_gid gid_from_socket_address(const struct sockaddr *address)
{
    const union ibv_gid none = {.raw = {0}};
    union ibv_gid gid = none;
    if (address && address->sa_family == AF_INET) {
        gid.raw[IPV4_OFFSET - 2] = gid.raw[IPV4_OFFSET - 1] = UINT8_MAX;
        memcpy(gid.raw + IPV4_OFFSET, &((const struct sockaddr_in *)address)->sin_addr,
               sizeof(struct in_addr));
    } else if (address && address->sa_family == AF_INET6) {
        memcpy(gid.raw, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof gid.raw);
    }
    return is_loopback(&gid) ? none : gid;
}

struct sockaddr_storage gid_to_socket_address(const union ibv_gid *gid, in_port_t port)
{
    struct sockaddr_storage storage = {0};
    if (gid_kind(gid) == GID_IPV4) {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = port};
        memcpy(&address.sin_addr, gid->raw + IPV4_OFFSET, sizeof address.sin_addr);
        memcpy(&storage, &address, sizeof address);
    } else {
        struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = as_ipv6(gid)};
        memcpy(&storage, &address, sizeof address);
    }
    return storage;
}

static int merit(const struct ibv_gid_entry *entry, const union ibv_gid *route)
{
    const union ibv_gid *gid = &entry->gid;
    return (gid_equal(gid, route) ? MERIT_IS_ROUTE : 0) | (gid_is_routable(gid) ? MERIT_ROUTABLE : 0) |
           (entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? MERIT_ROCE_V2 : 0) |
           (gid_kind(gid) == gid_kind(route) ? MERIT_KIND_OF_ROUTE : 0) |
           (gid_kind(gid) == GID_IPV4 ? MERIT_IPV4 : 0);
}

static const struct ibv_gid_entry *choose(struct gid_table table, unsigned port, const union ibv_gid *route,
                                          bool link_local_only)
{
    const struct ibv_gid_entry *best = NULL;
    for (size_t i = 0; i < table.count; i++) {
        const struct ibv_gid_entry *entry = &table.entries[i];
        enum gid_kind kind = gid_kind(&entry->gid);
        if (entry->port_num != port || kind == GID_NONE || (link_local_only && kind != GID_LINK_LOCAL))
            continue;
        /* Ties go to the lower address, so that hosts on the same subnets pick the same subnet. */
        int lead = best ? merit(entry, route) - merit(best, route) : 1;
        if (lead > 0 || (lead == 0 && memcmp(entry->gid.raw, best->gid.raw, sizeof entry->gid.raw) < 0))
            best = entry;
    }
    return best;
}

const struct ibv_gid_entry *gid_choose(struct gid_table table, unsigned port, const union ibv_gid *route)
{
    return choose(table, port, route, false);
}

const struct ibv_gid_entry *gid_choose_link_local(struct gid_table table, unsigned port)
{
    return choose(table, port, &(union ibv_gid){.raw = {0}}, true);
}

static bool parse_number(const char *text, unsigned most, unsigned *number)
{
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    *number = (unsigned)value;
    return isdigit((unsigned char)*text) && !*end && value <= most;
}

bool gid_wish_parse(const char *text, struct gid_wish *wish)
{
    *wish = (struct gid_wish){.kind = *text ? WISH_INDEX : WISH_NONE};
    if (!*text || parse_number(text, UINT8_MAX, &wish->number))
        return true;
    wish->kind = WISH_SUBNET;
    struct gid_text address = {""};
    size_t length = strcspn(text, "/");
    if (length >= sizeof address.text)
        return false;
    memcpy(address.text, text, length);
    bool is_ipv4 = inet_pton(AF_INET, address.text, wish->address.raw + IPV4_OFFSET) == 1;
    if (is_ipv4)
        wish->address.raw[IPV4_OFFSET - 2] = wish->address.raw[IPV4_OFFSET - 1] = UINT8_MAX;
    else if (inet_pton(AF_INET6, address.text, wish->address.raw) != 1)
        return false;
    unsigned before = is_ipv4 ? IPV4_OFFSET * CHAR_BIT : 0, bits = sizeof wish->address * CHAR_BIT - before;
    if (text[length] && !parse_number(text + length + 1, bits, &bits))
        return false;
    wish->number = before + bits;
    return true;
}

bool gid_wish_allows(const struct gid_wish *wish, const struct ibv_gid_entry *entry)
{
    if (wish->kind != WISH_SUBNET)
        return wish->kind == WISH_NONE || entry->gid_index == wish->number;
    unsigned whole = wish->number / CHAR_BIT, rest = wish->number % CHAR_BIT;
    return memcmp(entry->gid.raw, wish->address.raw, whole) == 0 &&
           (rest == 0 || (entry->gid.raw[whole] ^ wish->address.raw[whole]) >> (CHAR_BIT - rest) == 0);
}
