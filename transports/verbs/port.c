/* Finds the host's usable ports and picks the requested one, or explains why none will do. */
#include "../common/request.h"
#include "device_list.h"
#include "verbs.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define KERNEL_DEVICES "/sys/class/infiniband"

enum {
    NOTES_BYTES = 512
};

struct search {
    const xylem_services *services;
    struct device_list wanted;
    union ibv_gid route;
    struct gid_wish gid;
    struct port ports[MAX_PORTS]; /* those of one adapter share its context */
    size_t count;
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
    error = port_find_gids(port, &search->route, &search->gid);
    if (error && search->gid.kind != WISH_NONE) {
        note(search, "%s has no GID that the setting gid allows; see /sys/class/infiniband/%s/ports/%u/gids",
             port->name, ibv_get_device_name(port->context->device), port->number);
        return false;
    }
    if (error) {
        note(search, "%s has no usable GID (%s): give its network interface an address, in this namespace",
             port->name, strerror(error));
        return false;
    }
    return true;
}

static void consider_port(struct search *search, struct port port)
{
    const char *name = ibv_get_device_name(port.context->device);
    (void)snprintf(port.name, sizeof port.name, "%.59s:%u", name, port.number);

    port.position = device_list_find(&search->wanted, name, port.number);
    if (port.position < 0) {
        note(search, "%s is not in the list", port.name);
        return;
    }
    search->any_wanted = true;
    if (!examine_port(search, &port)) {
        search->any_broken = true;
        return;
    }
    const struct device_entry *entry = &search->wanted.entries[port.position];
    port.named = strcasecmp(entry->name, name) == 0;
    port_find_ip(&port, &search->route);
    /* On InfiniBand each connection would ask the subnet manager for a path, which a large job overwhelms. */
    bool prefers_rdmacm = entry->connecting == CONNECTING_AS_USUAL
                              ? port_is_ethernet(&port)
                              : entry->connecting == CONNECTING_BY_RDMACM;
    port.uses_rdmacm = prefers_rdmacm && gid_is_routable(&port.ip);
    port.gigabits = port_find_gigabits(&port);
    if (search->count < MAX_PORTS)
        search->ports[search->count++] = port;
}

static bool is_used_by(const struct ibv_context *context, const struct port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ports[i].context == context)
            return true;
    return false;
}

static bool is_wanted(struct search *search, const char *name)
{
    search->any_hardware = true;
    if (device_list_find(&search->wanted, name, 0) >= 0)
        return true;
    note(search, "%s is not in the list", name);
    return false;
}

/* Newer kernels copy pinned pages at a fork. On older ones the parent would lose them to its child.
 * With some providers, such as irdma, this comes too late once a device is open. */
static void protect_from_fork(const xylem_services *services)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0 &&
        !atomic_flag_test_and_set(&warned))
        services->log(XYLEM_LOG_WARN, "verbs: another library used an adapter first, so fork() is "
                                      "unsafe on this kernel; set RDMAV_FORK_SAFE=1");
}

static void consider_device(struct search *search, struct ibv_device *device)
{
    const char *name = ibv_get_device_name(device);
    if (!is_wanted(search, name))
        return;
    if (device->transport_type == IBV_TRANSPORT_IWARP) {
        search->any_wanted = search->any_broken = true;
        note(search,
             "%s runs iWARP, which xylem supports through no transport: switch it to RoCE if it can be",
             name);
        return;
    }
    if (device->transport_type != IBV_TRANSPORT_IB) {
        search->any_wanted = true;
        note(search, "%s has no reliable connections; libfabric drives it if it is an EFA", name);
        return;
    }
    protect_from_fork(search->services);
    struct ibv_context *context = ibv_open_device(device);
    struct ibv_device_attr limits;
    int error = context ? ibv_query_device(context, &limits) : errno;
    if (!context || error) {
        search->any_wanted = search->any_broken = true;
        note(search, "%s cannot be opened (%s): check the permissions of /dev/infiniband/%s and `ulimit -l`",
             name, strerror(error), device->dev_name);
    } else {
        bool software = adapter_is_software(device, &limits);
        for (unsigned number = 1; number <= limits.phys_port_cnt; number++)
            consider_port(search,
                          (struct port){.context = context, .number = (uint8_t)number, .software = software});
    }
    if (context && !is_used_by(context, search->ports, search->count))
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

static bool is_satisfied(const struct search *search, size_t position)
{
    const struct device_entry *entry = &search->wanted.entries[position];
    for (size_t i = 0; i < search->count; i++)
        if (strcasecmp(entry->name, ibv_get_device_name(search->ports[i].context->device)) == 0 &&
            (entry->port == 0 || entry->port == search->ports[i].number))
            return true;
    return strcasecmp(entry->name, "auto") == 0;
}

static void report_unused(struct search *search, size_t used)
{
    const xylem_services *services = search->services;
    for (size_t i = used; i < search->count; i++)
        note(search, "%s has no address of its own, or is not needed on loopback", search->ports[i].name);
    for (size_t i = 0; i < search->wanted.count; i++)
        if (!is_satisfied(search, i)) {
            services->log(XYLEM_LOG_WARN, "verbs: devices names %s, which is absent or unusable%s%s",
                          search->wanted.entries[i].name, search->notes[0] ? ": " : "", search->notes);
            return;
        }
    if (search->notes[0])
        services->log(XYLEM_LOG_INFO, "verbs: passed over: %s", search->notes);
}

static void close_all_but(const struct search *search, const struct ibv_context *kept)
{
    for (size_t i = 0; i < search->count; i++) {
        struct ibv_context *context = search->ports[i].context;
        if (context != kept && !is_used_by(context, search->ports, i))
            ibv_close_device(context);
    }
}

static xylem_status pick(struct search *search, const xylem_device_request *request, struct port *port,
                         uint32_t *count)
{
    *count = (uint32_t)ports_sort(search->ports, search->count);
    /* The ranks of a job on loopback share a host, so a second port adds nothing. */
    if (gid_kind(&search->route) == GID_NONE && !search->ports[0].named)
        *count = 1;
    const char *name = name_requested(request);
    size_t index = *name ? 0 : request->index;
    while (*name && index < *count && strcmp(search->ports[index].name, name) != 0)
        index++;
    if (!*name)
        listing_keep(request, search->ports, *count);
    if (index == 0 && !*name)
        report_unused(search, *count);
    if (index >= *count) {
        close_all_but(search, NULL);
        return *name ? request->services->fail(XYLEM_ERR_TRANSPORT, "%s is not usable now: %s", name,
                                               search->notes)
                     : request->services->fail(XYLEM_ERR_TRANSPORT, "only %u RDMA ports are still usable: %s",
                                               *count, search->notes);
    }
    *port = search->ports[index];
    close_all_but(search, port->context);
    return XYLEM_OK;
}

xylem_status port_choose(const xylem_device_request *request, struct port *port, uint32_t *count)
{
    if (request->index > 0 && !*name_requested(request) && listing_recall(request, port, count))
        return XYLEM_OK;
    struct search search = {.services = request->services, .route = gid_from_socket_address(request->route)};
    const char *problem = device_list_parse(request->devices, &search.wanted);
    if (problem)
        return request->services->fail(XYLEM_ERR_ARGUMENT,
                                       "devices is \"%s\": %s; write it as mlx5_0:1,mlx5_1", request->devices,
                                       problem);
    if (!gid_wish_parse(request->gid, &search.gid))
        return request->services->fail(
            XYLEM_ERR_ARGUMENT,
            "gid is \"%s\"; it must be an index such as 3, an address, or a subnet such as 10.2.0.0/16",
            request->gid);

    struct ibv_device **devices = ibv_get_device_list(NULL);
    for (size_t i = 0; devices && devices[i]; i++)
        consider_device(&search, devices[i]);
    note_hidden_devices(&search, devices);
    if (devices)
        ibv_free_device_list(devices);

    return search.count ? pick(&search, request, port, count) : explain(&search, request);
}
