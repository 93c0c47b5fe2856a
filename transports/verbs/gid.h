/* Chooses among a port's GIDs. IP addresses are kept as GIDs too, IPv4 in its mapped form, as RoCE does. */
#ifndef XYLEM_VERBS_GID_H
#define XYLEM_VERBS_GID_H

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

/* A packet's source and destination must be of one kind. */
enum gid_kind {
    GID_NONE,
    GID_LINK_LOCAL,
    GID_IPV6,
    GID_IPV4
};

struct gid_text {
    char text[INET6_ADDRSTRLEN];
};

enum gid_kind gid_kind(const union ibv_gid *gid);
bool gid_is_routable(const union ibv_gid *gid);
bool gid_equal(const union ibv_gid *a, const union ibv_gid *b);
struct gid_text gid_text(const union ibv_gid *gid);

/* All zero for NULL, for a loopback address and for a family other than IPv4 and IPv6. */
union ibv_gid gid_from_socket_address(const struct sockaddr *address);
struct sockaddr_storage gid_to_socket_address(const union ibv_gid *gid, in_port_t port);

struct gid_table {
    struct ibv_gid_entry *entries; /* of all the device's ports */
    size_t count;
};

/* The route's own address, or else the one most like it; RoCE v2 before v1. NULL if the port has none. */
const struct ibv_gid_entry *gid_choose(struct gid_table table, unsigned port, const union ibv_gid *route);
const struct ibv_gid_entry *gid_choose_link_local(struct gid_table table, unsigned port);

/* The setting `gid`. */
struct gid_wish {
    enum {
        WISH_NONE,
        WISH_INDEX,
        WISH_SUBNET
    } kind;
    unsigned number; /* the index, or how many of the address's bits count */
    union ibv_gid address;
};

bool gid_wish_parse(const char *text, struct gid_wish *wish);
bool gid_wish_allows(const struct gid_wish *wish, const struct ibv_gid_entry *entry);

#endif
