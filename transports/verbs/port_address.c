/* Finds a port's GIDs, its partition keys, and the IP address by which librdmacm knows it. */
#include "../common/subnet.h"
#include "verbs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

enum {
    PKEY_FULL_MEMBER = 0x8000
};

/* The query takes all ports at once, and fails unless it has room for them all. */
static size_t count_gid_slots(struct ibv_context *context)
{
    size_t slots = 0;
    struct ibv_port_attr attributes;
    for (unsigned port = 1; port <= UINT8_MAX && ibv_query_port(context, (uint8_t)port, &attributes) == 0;
         port++)
        slots += (size_t)attributes.gid_tbl_len;
    return slots;
}

static bool is_wished_for(const struct ibv_gid_entry *entry, const void *wish)
{
    return gid_wish_allows(wish, entry);
}

static bool is_of_this_namespace(const struct ibv_gid_entry *entry, const void *interfaces)
{
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        union ibv_gid ip = gid_from_socket_address(interface->ifa_addr);
        if (gid_is_routable(&ip) && gid_equal(&ip, &entry->gid))
            return true;
    }
    return false;
}

/* Moves the port's entries that pass to the front, and returns them. */
static struct gid_table select_gids(struct gid_table table, unsigned port,
                                    bool (*passes)(const struct ibv_gid_entry *entry, const void *context),
                                    const void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < table.count; i++) {
        struct ibv_gid_entry entry = table.entries[i];
        if (entry.port_num == port && passes(&entry, context)) {
            table.entries[i] = table.entries[kept];
            table.entries[kept++] = entry;
        }
    }
    return (struct gid_table){table.entries, kept};
}

/* The table lists the addresses of every container on the host, and another's may vanish with it. */
static struct gid_table prefer_own_gids(struct gid_table table, unsigned port)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return table;
    struct gid_table own = select_gids(table, port, is_of_this_namespace, interfaces);
    freeifaddrs(interfaces);
    return own.count ? own : table;
}

static int find_roce_gids(struct port *port, const union ibv_gid *route, const struct gid_wish *wish)
{
    size_t slots = count_gid_slots(port->context);
    if (slots == 0)
        return ENODATA;
    struct ibv_gid_entry *entries = calloc(slots, sizeof *entries);
    if (!entries)
        return ENOMEM;
    ssize_t count = ibv_query_gid_table(port->context, entries, slots, 0);
    struct gid_table table = {entries, count > 0 ? (size_t)count : 0};
    const struct ibv_gid_entry *link_local = gid_choose_link_local(table, port->number);
    if (link_local)
        port->link_local = *link_local;
    table = prefer_own_gids(select_gids(table, port->number, is_wished_for, wish), port->number);
    const struct ibv_gid_entry *chosen = gid_choose(table, port->number, route);
    port->gid_was_wished_for = wish->kind != WISH_NONE;
    if (chosen)
        port->gid = *chosen;
    int error = chosen ? 0 : ENODATA;
    free(entries);
    return count < 0 ? (int)-count : error;
}

int port_find_gids(struct port *port, const union ibv_gid *route, const struct gid_wish *wish)
{
    if (port_is_ethernet(port))
        return find_roce_gids(port, route, wish);
    /* InfiniBand defines the first GID as the subnet's prefix and the port's own GUID. It has no IP
     * addresses, and few other GIDs, so a setting that matches none is meant for the host's RoCE ports. */
    if (wish->kind == WISH_INDEX &&
        ibv_query_gid_ex(port->context, port->number, wish->number, &port->gid, 0) == 0 &&
        port->gid.gid.global.interface_id != 0)
        return 0;
    return ibv_query_gid_ex(port->context, port->number, 0, &port->gid, 0);
}

/* An interface that goes down, or loses its address, may get another place in the table when it is back. */
bool port_gid_has_moved(const struct port *port)
{
    struct ibv_gid_entry now;
    return ibv_query_gid_ex(port->context, port->number, port->gid.gid_index, &now, 0) != 0 ||
           !gid_equal(&now.gid, &port->gid.gid) || now.gid_type != port->gid.gid_type ||
           now.ndev_ifindex != port->gid.ndev_ifindex;
}

/* A subnet manager may have given it another LID, or its IP address may have come back later than its
 * carrier. */
bool port_has_new_address(const struct port *port)
{
    struct port now = *port;
    if (ibv_query_port(port->context, port->number, &now.attributes) != 0 ||
        now.attributes.state != IBV_PORT_ACTIVE)
        return false;
    return now.attributes.lid != port->attributes.lid ||
           now.attributes.active_mtu != port->attributes.active_mtu ||
           (port_is_ethernet(port) && !gid_is_routable(&port->gid.gid) && !port->gid_was_wished_for &&
            find_roce_gids(&now, &(union ibv_gid){0}, &(struct gid_wish){.kind = WISH_NONE}) == 0 &&
            gid_is_routable(&now.gid.gid));
}

/* A table may hold a partition twice. Limited members cannot talk to each other, so the full one wins. */
int port_find_pkey(const struct port *port, int pkey)
{
    int partition = pkey & ~PKEY_FULL_MEMBER, limited = UNSET;
    for (int index = 0; partition != 0 && index < port->attributes.pkey_tbl_len; index++) {
        __be16 entry;
        if (ibv_query_pkey(port->context, port->number, index, &entry) != 0 ||
            (ntohs(entry) & ~PKEY_FULL_MEMBER) != partition)
            continue;
        if (ntohs(entry) & PKEY_FULL_MEMBER)
            return index;
        limited = index;
    }
    return limited;
}

/* Binding tells which port owns an address, and proves that librdmacm works here. */
static bool adopt_ip(struct port *port, struct rdma_event_channel *channel, const union ibv_gid *ip)
{
    struct rdma_cm_id *id;
    if (!gid_is_routable(ip) || rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0)
        return false;
    struct sockaddr_storage address = gid_to_socket_address(ip, 0);
    bool owned =
        rdma_bind_addr(id, (struct sockaddr *)&address) == 0 && id->verbs && id->port_num == port->number &&
        strcmp(ibv_get_device_name(id->verbs->device), ibv_get_device_name(port->context->device)) == 0;
    if (owned) {
        port->ip = *ip;
        port->ip_pkey = port_is_ethernet(port) ? 0 : ntohs(id->route.addr.addr.ibaddr.pkey);
    }
    rdma_destroy_id(id);
    return owned;
}

static void adopt_ipoib_address(struct port *port, struct rdma_event_channel *channel)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        union ibv_gid ip = gid_from_socket_address(interface->ifa_addr);
        if (adopt_ip(port, channel, &ip))
            break;
    }
    freeifaddrs(interfaces);
}

void port_find_ip(struct port *port, const union ibv_gid *route)
{
    port->on_route = gid_equal(&port->gid.gid, route);
    /* A job on loopback must not listen on the network, and a direct connection needs no listener. */
    if (gid_kind(route) == GID_NONE)
        return;
    struct rdma_event_channel *channel = rdma_create_event_channel();
    if (!channel)
        return;
    if (port_is_ethernet(port))
        adopt_ip(port, channel, &port->gid.gid);
    else if (adopt_ip(port, channel, route))
        port->on_route = true;
    else
        adopt_ipoib_address(port, channel);
    rdma_destroy_event_channel(channel);
}

uint64_t port_network(const struct port *port)
{
    if (!port_is_ethernet(port) && !gid_is_routable(&port->ip))
        return port->gid.gid.global.subnet_prefix;
    const union ibv_gid *ip = port_is_ethernet(port) ? &port->gid.gid : &port->ip;
    struct sockaddr_storage address = gid_to_socket_address(ip, 0);
    return gid_is_routable(ip) ? subnet_of((struct sockaddr *)&address) : 0;
}
