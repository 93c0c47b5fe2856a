/* Chooses a libfabric provider for a route, and estimates what it costs. */
#include "fabric.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum network {
    OWN_ADDRESSES,
    RDMA_OVER_IP,
    TCP,
    UNKNOWN
};

/* Best first. `net` is what 1.16 and 1.17 call the provider that became `tcp` in 1.18; it makes fewer system
 * calls than their own `tcp`. */
static const struct {
    const char *name;
    enum network network;
} default_providers[] = {
    {"efa", OWN_ADDRESSES},  {"cxi", OWN_ADDRESSES}, {"opx", OWN_ADDRESSES},
    {"verbs", RDMA_OVER_IP}, {"net", TCP},           {"tcp", TCP},
};

bool provider_is(const struct fi_info *info, const char *name)
{
    return strcasecmp(info->fabric_attr->prov_name, name) == 0;
}

/* Of the provider beneath any layers. */
static enum network network_of(const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name;
    size_t core = strcspn(name, ";");
    for (size_t i = 0; i < sizeof default_providers / sizeof *default_providers; i++)
        if (strlen(default_providers[i].name) == core && strncmp(name, default_providers[i].name, core) == 0)
            return default_providers[i].network;
    return UNKNOWN;
}

bool provider_uses_tcp(const struct fi_info *info)
{
    return network_of(info) == TCP;
}

bool provider_has_adapters(const struct fi_info *info)
{
    return network_of(info) == OWN_ADDRESSES || network_of(info) == RDMA_OVER_IP;
}

bool is_loopback(const struct sockaddr *route)
{
    if (route->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)route)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)route)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static socklen_t address_bytes(const struct sockaddr *route)
{
    return route->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
}

static bool set_source(struct fi_info *hints, const struct sockaddr *route)
{
    hints->src_addr = malloc(address_bytes(route));
    if (!hints->src_addr)
        return false;
    hints->src_addrlen = address_bytes(route);
    memcpy(hints->src_addr, route, hints->src_addrlen);
    if (route->sa_family == AF_INET6) {
        hints->addr_format = FI_SOCKADDR_IN6;
        ((struct sockaddr_in6 *)hints->src_addr)->sin6_port = 0;
    } else {
        hints->addr_format = FI_SOCKADDR_IN;
        ((struct sockaddr_in *)hints->src_addr)->sin_port = 0;
    }
    return true;
}

/* What the transport needs, and every mode that it can obey. */
static struct fi_info *make_hints(const char *provider, enum fi_ep_type type, const struct sockaddr *route)
{
    struct fi_info *hints = libfabric.dupinfo(NULL);
    if (!hints)
        return NULL;
    hints->caps = FI_RMA | FI_WRITE | FI_REMOTE_WRITE | FI_MSG | FI_RECV;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->ep_attr->type = type;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (type == FI_EP_RDM)
        hints->domain_attr->mr_mode |= FI_MR_ENDPOINT;
    hints->domain_attr->cq_data_size = sizeof(uint32_t);
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(provider);
    if (!hints->fabric_attr->prov_name || (route && !set_source(hints, route))) {
        libfabric.freeinfo(hints);
        return NULL;
    }
    return hints;
}

int position_in_list(const char *devices, const char *name, const char *suffixes)
{
    int position = 0;
    for (const char *item = devices; *(item += strspn(item, ", ")); item += strcspn(item, ", "), position++) {
        size_t length = strcspn(item, ":, ");
        if (strncasecmp(item, name, length) == 0 && (name[length] == '\0' || strchr(suffixes, name[length])))
            return position;
    }
    return -1;
}

bool offer_is_usable(const struct fi_info *info, const char *devices)
{
    /* Most iWARP adapters cannot write with a notification, whatever the provider reports. */
    if (info->domain_attr->cq_data_size < sizeof(uint32_t) || info->ep_attr->protocol == FI_PROTO_IWARP)
        return false;
    return !*devices || provider_uses_tcp(info) ||
           position_in_list(devices, info->domain_attr->name, "-") >= 0;
}

int list_offers(const struct fi_info *like, const struct sockaddr *source, struct fi_info **offers)
{
    struct fi_info *hints = make_hints(like->fabric_attr->prov_name, like->ep_attr->type, source);
    int error = hints ? libfabric.getinfo(libfabric.version, NULL, NULL, 0, hints, offers) : -FI_ENOMEM;
    libfabric.freeinfo(hints);
    return error;
}

static struct fi_info *query(const char *provider, enum fi_ep_type type, const struct sockaddr *route,
                             const char *devices, bool *starved)
{
    struct fi_info *hints = make_hints(provider, type, route);
    struct fi_info *offers = NULL;
    struct fi_info *chosen = NULL;
    int error = hints ? libfabric.getinfo(libfabric.version, NULL, NULL, 0, hints, &offers) : -FI_ENOMEM;
    *starved |= error == -FI_ENOMEM;
    if (!error) {
        for (const struct fi_info *offer = offers; offer && !chosen; offer = offer->next)
            if (offer_is_usable(offer, devices) && !(chosen = libfabric.dupinfo(offer)))
                *starved = true;
        libfabric.freeinfo(offers);
    }
    libfabric.freeinfo(hints);
    return chosen;
}

/* Connected endpoints come first: they are thinner, keep strangers out and report a lost peer. */
static struct fi_info *query_both_types(const char *provider, const struct sockaddr *route,
                                        const char *devices, bool *starved)
{
    bool layered = strchr(provider, ';') != NULL;
    struct fi_info *info = layered ? NULL : query(provider, FI_EP_MSG, route, devices, starved);
    return info ? info : query(provider, FI_EP_RDM, route, devices, starved);
}

static struct fi_info *find_named(const xylem_device_request *request, bool *starved)
{
    struct fi_info *info = query_both_types(request->provider, request->route, request->devices, starved);
    if (info)
        return info;
    info = query_both_types(request->provider, NULL, request->devices, starved);
    if (info && provider_uses_tcp(info)) { /* it would listen on some other interface */
        libfabric.freeinfo(info);
        return NULL;
    }
    return info;
}

static struct fi_info *find_default(const xylem_device_request *request, bool *starved)
{
    struct fi_info *info = NULL;
    for (size_t i = 0; !info && i < sizeof default_providers / sizeof *default_providers; i++) {
        enum network network = default_providers[i].network;
        if (network != TCP && is_loopback(request->route))
            continue;
        bool on_route = network == TCP || (network == RDMA_OVER_IP && !*request->devices);
        info = query(default_providers[i].name, network == OWN_ADDRESSES ? FI_EP_RDM : FI_EP_MSG,
                     on_route ? request->route : NULL, request->devices, starved);
    }
    return info;
}

xylem_status choose_provider(const xylem_device_request *request, struct fi_info **chosen)
{
    bool named = *request->provider != '\0';
    bool starved = false;
    *chosen = named ? find_named(request, &starved) : find_default(request, &starved);
    /* Whatever came after the choice that memory ran out for is not what the peers have chosen. */
    if (starved) {
        libfabric.freeinfo(*chosen);
        *chosen = NULL;
        return request->services->fail(XYLEM_ERR_RESOURCE,
                                       "libfabric: out of memory for a provider's description");
    }
    if (*chosen)
        return XYLEM_OK;

    char host[NI_MAXHOST] = "this host";
    getnameinfo(request->route, address_bytes(request->route), host, sizeof host, NULL, 0, NI_NUMERICHOST);
    const char *filter = getenv("FI_PROVIDER") ? ", and FI_PROVIDER hides the rest" : "";
    return request->services->fail(
        named ? XYLEM_ERR_TRANSPORT : XYLEM_ERR_UNSUPPORTED,
        "libfabric has no provider %s%sthat can write to remote memory from %s%s%s; `fi_info -c FI_RMA` "
        "lists the choices for XYLEM_PROVIDER%s",
        request->provider, named ? " " : "", host, *request->devices ? " on " : "", request->devices, filter);
}

/* Bytes a second, or 0 if neither the provider nor the kernel knows. */
static double link_speed(const struct fi_info *info)
{
    if (info->nic && info->nic->link_attr && info->nic->link_attr->speed)
        return (double)info->nic->link_attr->speed / 8;
    char path[128];
    char megabits[32] = "";
    (void)snprintf(path, sizeof path, "/sys/class/net/%s/speed", info->domain_attr->name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long speed = fgets(megabits, sizeof megabits, file) ? strtol(megabits, NULL, 10) : 0;
    (void)fclose(file);
    return speed > 0 ? (double)speed * 1e6 / 8 : 0;
}

/* TCP's figures were measured on loopback. The others are typical of their kind. */
static const double LOOPBACK_LATENCY = 7e-6, ETHERNET_LATENCY = 25e-6;
static const double ADAPTER_LATENCY = 2e-6, EFA_LATENCY = 15e-6;
static const double TCP_BANDWIDTH = 2.5e9, ADAPTER_BANDWIDTH = 12.5e9;
static const double TABLE_ENTRY_SECONDS = 0.2e-6, PIN_SECONDS = 16e-6, PIN_SECONDS_PER_BYTE = 0.06e-9;

void estimate_costs(const struct fi_info *info, const struct sockaddr *route, xylem_device_info *costs)
{
    double speed = link_speed(info);
    costs->pins = !provider_uses_tcp(info) && (info->domain_attr->mr_mode & FI_MR_ALLOCATED);
    if (costs->pins) {
        costs->latency = provider_is(info, "efa") ? EFA_LATENCY : ADAPTER_LATENCY;
        costs->bandwidth = speed > 0 ? speed : ADAPTER_BANDWIDTH;
        costs->register_seconds = PIN_SECONDS;
        costs->register_seconds_per_byte = PIN_SECONDS_PER_BYTE;
    } else {
        costs->latency = is_loopback(route) ? LOOPBACK_LATENCY : ETHERNET_LATENCY;
        costs->bandwidth = speed > 0 && speed < TCP_BANDWIDTH ? speed : TCP_BANDWIDTH;
        costs->register_seconds = TABLE_ENTRY_SECONDS;
    }
}
