/* Puts a host's ports in order, and drops those that would add nothing. */
#include "verbs.h"

#include <stdlib.h>
#include <string.h>

/* A RoCE port with only a link-local address is usually cabled and never configured. */
static bool is_configured(const struct port *port)
{
    return !port_is_ethernet(port) || gid_is_routable(&port->gid.gid);
}

/* The port on the route comes before faster ones, since it is the one that is known to reach the peers. */
static int compare(const void *first, const void *second)
{
    const struct port *a = first, *b = second;
    const int leads[] = {
        a->position - b->position,
        b->on_route - a->on_route,
        is_configured(b) - is_configured(a),
        a->software - b->software,
        (b->gigabits > a->gigabits) - (b->gigabits < a->gigabits),
        b->uses_rdmacm - a->uses_rdmacm, /* of a bond's ports, the one that rdmacm uses */
    };
    for (size_t i = 0; i < sizeof leads / sizeof *leads; i++)
        if (leads[i])
            return leads[i];
    return strverscmp(a->name, b->name);
}

/* The ports of a bond share an address, and so does soft-RoCE with an adapter beneath it. */
static bool adds_a_path(const struct port *port, const struct port *better, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (gid_equal(&port->gid.gid, &better[i].gid.gid) ||
            (!port->named && !is_configured(port) && is_configured(&better[i])))
            return false;
    return true;
}

size_t ports_sort(struct port *ports, size_t count)
{
    qsort(ports, count, sizeof *ports, compare);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct port port = ports[i];
        if (adds_a_path(&port, ports, kept)) {
            ports[i] = ports[kept];
            ports[kept++] = port;
        }
    }
    return kept;
}
