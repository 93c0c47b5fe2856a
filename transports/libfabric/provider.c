/* Chooses a libfabric provider for a route. */
#include "../common/subnet.h"
#include "fabric.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define TOO_OLD "the %s provider needs libfabric %u.%u or later to write with a notification"

enum network {
    OWN_ADDRESSES,
    RDMA_OVER_IP,
    TCP,
    UNKNOWN
};

/* Best first. `net` is what 1.16 and 1.17 call the provider that became `tcp` in 1.18; it makes fewer system
 * calls than their own `tcp`. */
static const struct known_provider {
    const char *name;
    enum network network;
    uint32_t since; /* before this libfabric it offers completion data, but cannot send it with a write */
} default_providers[] = {
    {"efa", OWN_ADDRESSES, 0},
    {"cxi", OWN_ADDRESSES, FI_VERSION(2, 5)},
    {"opx", OWN_ADDRESSES, FI_VERSION(2, 1)},
    {"verbs", RDMA_OVER_IP, 0},
    {"net", TCP, 0},
    {"tcp", TCP, 0},
};

bool provider_is(const struct fi_info *info, const char *name)
{
    return strcasecmp(info->fabric_attr->prov_name, name) == 0;
}

/* Of the provider beneath any layers. */
static struct known_provider core_of(const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name;
    size_t core = strcspn(name, ";");
    for (size_t i = 0; i < sizeof default_providers / sizeof *default_providers; i++)
        if (strlen(default_providers[i].name) == core && strncmp(name, default_providers[i].name, core) == 0)
            return default_providers[i];
    return (struct known_provider){.network = UNKNOWN};
}

bool provider_uses_tcp(const struct fi_info *info)
{
    return core_of(info).network == TCP;
}

bool provider_has_adapters(const struct fi_info *info)
{
    return core_of(info).network == OWN_ADDRESSES || core_of(info).network == RDMA_OVER_IP;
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
    /* Otherwise EFA puts its own shared memory beside each endpoint, and registers twice. */
    if (strcasecmp(provider, "efa") == 0)
        hints->caps |= FI_REMOTE_COMM;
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
    /* EFA lists this fabric first. It passes the adapter's limits on: a receive needs a registered buffer,
     * and all peers share one queue of them. */
    if (info->fabric_attr->name && strcmp(info->fabric_attr->name, "efa-direct") == 0)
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

int list_gpu_offers(const struct fi_info *like, uint32_t version, struct fi_info **offers)
{
    struct fi_info *hints = make_hints(like->fabric_attr->prov_name, like->ep_attr->type, NULL);
    if (!hints)
        return -FI_ENOMEM;
    hints->caps |= FI_HMEM | FI_READ | FI_REMOTE_READ;
    hints->domain_attr->mr_mode |= FI_MR_HMEM;
    int error = libfabric.getinfo(version, NULL, NULL, 0, hints, offers);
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

static bool is_too_old(const struct fi_info *info)
{
    return libfabric.release < core_of(info).since;
}

static xylem_status fail_too_old(const xylem_services *services, struct fi_info **info)
{
    struct known_provider provider = core_of(*info);
    libfabric.freeinfo(*info);
    *info = NULL;
    return services->fail(XYLEM_ERR_TRANSPORT, TOO_OLD, provider.name, FI_MAJOR(provider.since),
                          FI_MINOR(provider.since));
}

static void pass_over(const xylem_services *services, struct fi_info **info)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    struct known_provider provider = core_of(*info);
    libfabric.freeinfo(*info);
    *info = NULL;
    if (!atomic_flag_test_and_set(&warned))
        services->log(XYLEM_LOG_WARN, TOO_OLD ", so its adapters go unused", provider.name,
                      FI_MAJOR(provider.since), FI_MINOR(provider.since));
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
        if (info && is_too_old(info))
            pass_over(request->services, &info);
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
        return is_too_old(*chosen) ? fail_too_old(request->services, chosen) : XYLEM_OK;

    char host[NI_MAXHOST] = "this host";
    getnameinfo(request->route, address_bytes(request->route), host, sizeof host, NULL, 0, NI_NUMERICHOST);
    const char *filter = getenv("FI_PROVIDER") ? ", and FI_PROVIDER hides the rest" : "";
    return request->services->fail(
        named ? XYLEM_ERR_TRANSPORT : XYLEM_ERR_UNSUPPORTED,
        "libfabric has no provider %s%sthat can write to remote memory from %s%s%s; `fi_info -c FI_RMA` "
        "lists the choices for XYLEM_PROVIDER%s",
        request->provider, named ? " " : "", host, *request->devices ? " on " : "", request->devices, filter);
}
