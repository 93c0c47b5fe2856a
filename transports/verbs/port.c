/* Chooses the adapter and port to use, or explains why none will do. */
#include "device_list.h"
#include "verbs.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define KERNEL_DEVICES "/sys/class/infiniband"

enum {
    NOTES_BYTES = 512
};

struct search {
    struct device_list wanted;
    union ibv_gid route;
    struct port best; /* its context is NULL until there is one */
    int best_position;
    bool any_hardware;
    bool any_wanted;
    bool any_broken; /* a wanted device could work, and does not */
    char notes[NOTES_BYTES];
};

__attribute__((format(printf, 2, 3))) static void note(struct search *search, const char *format, ...)
{
    size_t used = strlen(search->notes);
    if (used > 0 && used + strlen("; ") < sizeof search->notes)
        used += (size_t)snprintf(search->notes + used, sizeof search->notes - used, "; ");
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(search->notes + used, sizeof search->notes - used, format, arguments);
    va_end(arguments);
}

static bool examine_port(struct search *search, struct port *port)
{
    int error = ibv_query_port(port->context, port->number, &port->attributes);
    if (error) {
        note(search, "%s cannot be queried (%s)", port->name, strerror(error));
        return false;
    }
    if (port->attributes.state != IBV_PORT_ACTIVE) {
        note(search, "%s is not active (%s): check its cable and %s", port->name,
             ibv_port_state_str(port->attributes.state),
             port_is_ethernet(port) ? "that its network interface is up" : "that a subnet manager runs");
        return false;
    }
    error = port_find_gids(port, &search->route);
    if (error) {
        note(search, "%s has no usable GID (%s): give its network interface an address, in this namespace",
             port->name, strerror(error));
        return false;
    }
    return true;
}

/* The list's order decides first, then the route, then having an IP address. */
static bool beats_best(const struct search *search, const struct port *port, int position)
{
    if (!search->best.context)
        return true;
    if (position != search->best_position)
        return position < search->best_position;
    if (port->on_route != search->best.on_route)
        return port->on_route;
    return port_is_ethernet(&search->best) && !gid_is_routable(&search->best.gid.gid) &&
           (!port_is_ethernet(port) || gid_is_routable(&port->gid.gid));
}

static void consider_port(struct search *search, struct ibv_context *context, uint8_t number)
{
    const char *name = ibv_get_device_name(context->device);
    struct port port = {.context = context, .number = number};
    (void)snprintf(port.name, sizeof port.name, "%.59s:%u", name, number);

    int position = device_list_find(&search->wanted, name, number);
    if (position < 0) {
        note(search, "%s is not in the list", port.name);
        return;
    }
    search->any_wanted = true;
    if (!examine_port(search, &port)) {
        search->any_broken = true;
        return;
    }
    port_find_ip(&port, &search->route);
    if (search->wanted.entries[position].direct)
        memset(&port.ip, 0, sizeof port.ip);
    if (!beats_best(search, &port, position))
        return;
    if (search->best.context && search->best.context != context)
        ibv_close_device(search->best.context);
    search->best = port;
    search->best_position = position;
}

static bool is_wanted(struct search *search, const char *name)
{
    search->any_hardware = true;
    if (device_list_find(&search->wanted, name, 0) >= 0)
        return true;
    note(search, "%s is not in the list", name);
    return false;
}

static void consider_device(struct search *search, struct ibv_device *device)
{
    const char *name = ibv_get_device_name(device);
    if (!is_wanted(search, name))
        return;
    /* Only InfiniBand's transport, which RoCE shares, promises both; iWARP, EFA and usNIC do not. */
    if (device->transport_type != IBV_TRANSPORT_IB) {
        search->any_wanted = true;
        note(search, "%s lacks reliable connections or writes with immediate data: use libfabric", name);
        return;
    }
    struct ibv_context *context = ibv_open_device(device);
    struct ibv_device_attr limits;
    int error = context ? ibv_query_device(context, &limits) : errno;
    if (!context || error) {
        search->any_wanted = search->any_broken = true;
        note(search, "%s cannot be opened (%s): check the permissions of /dev/infiniband/%s and `ulimit -l`",
             name, strerror(error), device->dev_name);
    } else {
        for (unsigned number = 1; number <= limits.phys_port_cnt; number++)
            consider_port(search, context, (uint8_t)number);
    }
    if (context && context != search->best.context)
        ibv_close_device(context);
}

static bool is_listed(struct ibv_device **devices, const char *name)
{
    for (; devices && *devices; devices++)
        if (strcmp(ibv_get_device_name(*devices), name) == 0)
            return true;
    return false;
}

/* libibverbs silently leaves out a device that has no node or no provider. */
static void note_hidden_devices(struct search *search, struct ibv_device **devices)
{
    DIR *directory = opendir(KERNEL_DEVICES);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] == '.' || is_listed(devices, entry->d_name) || !is_wanted(search, entry->d_name))
            continue;
        search->any_wanted = search->any_broken = true;
        note(search,
             "the kernel has %s but libibverbs cannot use it: install its provider (ibverbs-providers), "
             "load ib_uverbs, and in a container pass in /dev/infiniband",
             entry->d_name);
    }
    closedir(directory);
}

static xylem_status explain(const struct search *search, const xylem_device_request *request)
{
    const xylem_services *services = request->services;
    if (!search->any_hardware)
        return services->fail(XYLEM_ERR_UNSUPPORTED, "this host has no RDMA device");
    if (!search->any_wanted)
        return services->fail(XYLEM_ERR_ARGUMENT, "devices is \"%s\", but this host has no such port: %s",
                              request->devices, search->notes);
    return services->fail(search->any_broken ? XYLEM_ERR_TRANSPORT : XYLEM_ERR_UNSUPPORTED,
                          "no RDMA port is usable: %s", search->notes);
}

xylem_status port_choose(const xylem_device_request *request, struct port *port)
{
    struct search search = {.route = gid_from_socket_address(request->route)};
    const char *problem = device_list_parse(request->devices, &search.wanted);
    if (problem)
        return request->services->fail(XYLEM_ERR_ARGUMENT,
                                       "devices is \"%s\": %s; write it as mlx5_0:1,mlx5_1", request->devices,
                                       problem);

    struct ibv_device **devices = ibv_get_device_list(NULL);
    for (size_t i = 0; devices && devices[i]; i++)
        consider_device(&search, devices[i]);
    note_hidden_devices(&search, devices);
    if (devices)
        ibv_free_device_list(devices);

    if (!search.best.context)
        return explain(&search, request);
    if (search.notes[0])
        request->services->log(XYLEM_LOG_INFO, "verbs: passed over: %s", search.notes);
    *port = search.best;
    return XYLEM_OK;
}
