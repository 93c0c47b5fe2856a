/* Lists a provider's devices, best first: an RDMA provider's adapters, or the interfaces named for TCP. */
#include "../common/request.h"
#include "../common/subnet.h"
#include "fabric.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DOMAINS = 64
};

struct candidate {
    const char *name;
    const struct sockaddr *address; /* NULL if the provider has addresses of its own */
    const struct fi_info *offer;    /* NULL for an interface */
    int position;                   /* in `devices` */
    bool on_route;
};

struct candidates {
    struct candidate items[MAX_DOMAINS];
    uint32_t count;
};

static int compare(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    if (a->position != b->position)
        return a->position - b->position;
    return a->on_route != b->on_route ? b->on_route - a->on_route : strverscmp(a->name, b->name);
}

/* A device with several addresses counts once: with the route's, or else with the first that suits. */
static void consider(struct candidates *list, const struct sockaddr *route, struct candidate candidate)
{
    const struct sockaddr *address = candidate.address;
    candidate.on_route = same_ip_address(address, route);
    if (candidate.position < 0 || (address && !candidate.on_route &&
                                   (address->sa_family != route->sa_family || is_link_local(address))))
        return;
    uint32_t place = 0;
    while (place < list->count && strcmp(list->items[place].name, candidate.name) != 0)
        place++;
    if (place == list->count && place < MAX_DOMAINS)
        list->items[list->count++] = candidate;
    else if (place < list->count && candidate.on_route && !list->items[place].on_route)
        list->items[place] = candidate;
}

/* NULL if it is not there. A device's name is its provider's, a colon, and the candidate's. */
static const struct candidate *pick(struct candidates *list, const xylem_device_request *request,
                                    xylem_device_info *info)
{
    qsort(list->items, list->count, sizeof *list->items, compare);
    info->count = list->count;
    const char *colon = strchr(name_requested(request), ':');
    uint32_t index = colon ? 0 : request->index;
    while (colon && index < list->count && strcmp(list->items[index].name, colon + 1) != 0)
        index++;
    return index < list->count ? &list->items[index] : NULL;
}

static xylem_status replace(const xylem_device_request *request, struct fi_info **chosen, struct fi_info *by)
{
    if (!by)
        return request->services->fail(XYLEM_ERR_RESOURCE, "libfabric: out of memory for a device");
    libfabric.freeinfo(*chosen);
    *chosen = by;
    return XYLEM_OK;
}

static xylem_status move_to_interface(const xylem_device_request *request, const struct candidate *interface,
                                      struct fi_info **chosen)
{
    struct fi_info *offers = NULL;
    int error = list_offers(*chosen, interface->address, &offers);
    if (error && error != -FI_ENOMEM)
        return request->services->fail(XYLEM_ERR_TRANSPORT, "libfabric cannot use %s: %s; is it up?",
                                       interface->name, libfabric.strerror(-error));
    xylem_status status = replace(request, chosen, error ? NULL : libfabric.dupinfo(offers));
    libfabric.freeinfo(offers);
    return status;
}

/* An interface that is down keeps its place. */
static xylem_status choose_interface(const xylem_device_request *request, struct fi_info **chosen,
                                     xylem_device_info *info)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return request->services->fail(XYLEM_ERR_RESOURCE, "libfabric cannot list the interfaces: %s",
                                       strerror(errno));
    struct candidates list = {.count = 0};
    const char *named = NULL;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        int position = position_in_list(request->devices, each->ifa_name, "");
        named = position >= 0 ? each->ifa_name : named;
        if (each->ifa_addr)
            consider(
                &list, request->route,
                (struct candidate){.name = each->ifa_name, .address = each->ifa_addr, .position = position});
    }
    xylem_status status = XYLEM_OK;
    const struct candidate *interface = pick(&list, request, info);
    if (interface) {
        status = move_to_interface(request, interface, chosen);
        (void)snprintf(info->name, sizeof info->name, "%s:%s", (*chosen)->fabric_attr->prov_name,
                       interface->name);
    } else if (named && list.count == 0) {
        status = request->services->fail(XYLEM_ERR_ARGUMENT,
                                         "devices names %s, which has no IPv%d address, as the root has",
                                         named, request->route->sa_family == AF_INET6 ? 6 : 4);
    }
    freeifaddrs(interfaces);
    return status;
}

const struct sockaddr *ip_address_of(const struct fi_info *info)
{
    bool is_ip = info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
                 info->addr_format == FI_SOCKADDR_IN6;
    return is_ip ? info->src_addr : NULL;
}

static xylem_status choose_adapter(const xylem_device_request *request, struct fi_info **chosen,
                                   xylem_device_info *info)
{
    struct fi_info *offers = NULL;
    if (list_offers(*chosen, NULL, &offers) == -FI_ENOMEM)
        return replace(request, chosen, NULL);
    struct candidates list = {.count = 0};
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        const char *name = offer->domain_attr->name;
        if (offer->ep_attr->protocol == (*chosen)->ep_attr->protocol &&
            offer->addr_format == (*chosen)->addr_format && offer_is_usable(offer, request->devices))
            consider(&list, request->route,
                     (struct candidate){
                         .name = name,
                         .address = ip_address_of(offer),
                         .offer = offer,
                         .position = *request->devices ? position_in_list(request->devices, name, "-") : 0});
    }
    const struct candidate *adapter = pick(&list, request, info);
    xylem_status status = adapter ? replace(request, chosen, libfabric.dupinfo(adapter->offer)) : XYLEM_OK;
    libfabric.freeinfo(offers);
    return status;
}

static void find_sysfs_path(const struct fi_info *chosen, xylem_device_info *info)
{
    const struct fi_bus_attr *bus = chosen->nic ? chosen->nic->bus_attr : NULL;
    const char *name = chosen->domain_attr->name;
    if (bus && bus->bus_type == FI_BUS_PCI)
        (void)snprintf(info->sysfs_path, sizeof info->sysfs_path, "/sys/bus/pci/devices/%04x:%02x:%02x.%x",
                       bus->attr.pci.domain_id, bus->attr.pci.bus_id, bus->attr.pci.device_id,
                       bus->attr.pci.function_id);
    else
        (void)snprintf(info->sysfs_path, sizeof info->sysfs_path, "/sys/class/%s/%s/device",
                       provider_uses_tcp(chosen) ? "net" : "infiniband", name);
}

xylem_status choose_domain(const xylem_device_request *request, struct fi_info **chosen,
                           xylem_device_info *info)
{
    xylem_status status = XYLEM_OK;
    /* A job on loopback listens on no network, and has no use for a second adapter. */
    bool local = is_loopback(request->route);
    if (provider_uses_tcp(*chosen) && *request->devices && !local)
        status = choose_interface(request, chosen, info);
    else if (provider_has_adapters(*chosen) && (*request->devices || !local))
        status = choose_adapter(request, chosen, info);
    if (status != XYLEM_OK)
        return status;
    const char *wanted = name_requested(request);
    if (!*wanted && request->index > 0 && request->index >= info->count)
        return request->services->fail(XYLEM_ERR_TRANSPORT, "libfabric has no device number %u any more",
                                       request->index + 1);
    if (!info->name[0])
        (void)snprintf(info->name, sizeof info->name, "%s:%s", (*chosen)->fabric_attr->prov_name,
                       (*chosen)->domain_attr->name);
    /* The device on the route was chosen by its address, and the provider's name for it varies. */
    const char *colon = strchr(wanted, ':');
    if (colon && strcmp(info->name, wanted) != 0 &&
        (info->count > 0 || (!local && position_in_list(request->devices, colon + 1, "") >= 0)))
        return request->services->fail(XYLEM_ERR_TRANSPORT, "libfabric has no device %s now", wanted);
    info->network = ip_address_of(*chosen) ? subnet_of(ip_address_of(*chosen)) : 0;
    find_sysfs_path(*chosen, info);
    return XYLEM_OK;
}
