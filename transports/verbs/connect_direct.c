/* Connects a link from the two addresses alone, for ports that librdmacm cannot name. */
#include "verbs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

enum {
    HOP_LIMIT = 64
};

static void set_global_route(struct ibv_ah_attr *vector, const struct ibv_gid_entry *source,
                             const union ibv_gid *destination)
{
    vector->is_global = 1;
    vector->grh.sgid_index = (uint8_t)source->gid_index;
    vector->grh.dgid = *destination;
    vector->grh.hop_limit = HOP_LIMIT;
}

static bool find_vector(const xylem_link *link, struct ibv_ah_attr *vector)
{
    const xylem_device *device = link->endpoint->device;
    const struct port *port = &device->port;
    const struct link_address *own = &link->own, *peer = &link->peer;
    vector->port_num = port->number;

    if (!port_is_ethernet(port)) {
        vector->dlid = ntohs(peer->lid);
        if (own->needs_global_route || peer->needs_global_route || device->traffic_class != UNSET)
            set_global_route(vector, &port->gid, &peer->gid);
    } else if (gid_kind(&own->gid) == gid_kind(&peer->gid)) {
        set_global_route(vector, &port->gid, &peer->gid);
    } else if (gid_kind(&own->link_local) != GID_NONE && gid_kind(&peer->link_local) != GID_NONE) {
        set_global_route(vector, &port->link_local, &peer->link_local);
    } else {
        return false;
    }
    return true;
}

struct ibv_ah_attr direct_vector_to_itself(const struct port *port)
{
    struct ibv_ah_attr vector = {.port_num = port->number, .dlid = port->attributes.lid};
    if (port_is_ethernet(port) || port->attributes.flags & IBV_QPF_GRH_REQUIRED)
        set_global_route(&vector, &port->gid, &port->gid.gid);
    return vector;
}

void direct_attempt(xylem_link *link)
{
    struct path path = {.mtu = IBV_MTU_4096, .pkey_index = UNSET};
    if (!find_vector(link, &path.vector)) {
        link_fail(link, XYLEM_ERR_TRANSPORT,
                  "this port's address, %s, is of another kind; give both ports IPv4 or both IPv6 addresses",
                  gid_text(&link->own.gid).text);
        return;
    }
    /* On RoCE the kernel looks up the peer's Ethernet address here. */
    int error = queue_pair_start(link, path);
    if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH)
        link_retry_later(link, "resolve the peer's address", error);
    else if (error)
        link_fail(link, XYLEM_ERR_TRANSPORT, "cannot start the queue pair: %s", strerror(error));
    else
        link_established(link);
}
