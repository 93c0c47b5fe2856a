/* Puts a host's ports in order, and drops those that would add nothing. */
#include "verbs.h"

#include <stdlib.h>
#include <string.h>

/* The old field has no bit for XDR, and shows it as NDR. */
static uint32_t speed_bit(const struct ibv_port_attr *attributes)
{
#ifdef HAS_ACTIVE_SPEED_EX
    if (attributes->active_speed_ex)
        return attributes->active_speed_ex;
#endif
    return attributes->active_speed;
}

/* A bit that is newer than the table counts as its last. */
static double value_of_bit(uint32_t bit, const double *values, size_t count)
{
    size_t index = bit ? (size_t)__builtin_ctz(bit) : 0;
    return values[index < count ? index : count - 1];
}

double port_gigabits(const struct port *port)
{
    static const double lanes[] = {1, 4, 8, 12, 2};
    static const double lane_gigabits[] = {2.5, 5, 10, 10, 14, 25, 50, 100, 200};
    return value_of_bit(port->attributes.active_width, lanes, sizeof lanes / sizeof *lanes) *
           value_of_bit(speed_bit(&port->attributes), lane_gigabits,
                        sizeof lane_gigabits / sizeof *lane_gigabits);
}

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
        (port_gigabits(b) > port_gigabits(a)) - (port_gigabits(b) < port_gigabits(a)),
        gid_is_routable(&b->ip) - gid_is_routable(&a->ip), /* of a bond's ports, the one that rdmacm uses */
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
