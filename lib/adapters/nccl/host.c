/* Reads the settings and NCCL's variables, and chooses this host's address and transport. */
#include "host.h"

#include "abi.h"
#include "control/interfaces.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/streams.h"
#include "util/system.h"

#include <net/if.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A link counts as silent if one write is long in arriving, so a long message goes in several. */
static const uint64_t longest_write = MIB;

/* NCCL's own form: a comma list of prefixes, or of whole names after "=". A leading "^" inverts it. */
static bool is_listed(const char *interface, const char *list)
{
    bool inverted = *list == '^';
    list += inverted;
    bool whole = *list == '=';
    for (list += whole; *(list += strspn(list, ", ")); list += strcspn(list, ", ")) {
        size_t length = strcspn(list, ":, ");
        if (strncmp(interface, list, length) == 0 && !(whole && interface[length]))
            return !inverted;
    }
    return inverted;
}

/* 0 if it cannot serve. */
static int merit(const struct ifaddrs *entry)
{
    if (!(entry->ifa_flags & IFF_UP) || !address_is_routable(entry->ifa_addr))
        return 0;
    return 1 + (entry->ifa_addr->sa_family == AF_INET) + 2 * address_leaves_host(entry->ifa_addr);
}

static xylem_status address_on(const char *interfaces, union address *address)
{
    struct ifaddrs *entries;
    TRY(interfaces_read(&entries));
    int best = 0;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        if (merit(entry) > best && is_listed(entry->ifa_name, interfaces)) {
            best = merit(entry);
            *address = address_from(entry->ifa_addr);
        }
    freeifaddrs(entries);
    if (!best)
        return fail(XYLEM_ERR_ARGUMENT,
                    "NCCL_SOCKET_IFNAME is \"%.200s\", and no such interface is up with an address; see "
                    "`ip address`",
                    interfaces);
    return XYLEM_OK;
}

static xylem_status choose_address(struct host *host)
{
    const char *interfaces = getenv("NCCL_SOCKET_IFNAME"), *master = getenv("MASTER_ADDR");
    if (interfaces && *interfaces)
        return address_on(interfaces, &host->address);
    struct addresses own;
    TRY(interfaces_list(host->settings.root.host[0] || !master ? host->settings.root.host : master, &own));
    host->address = own.count ? own.items[0] : address_loopback(AF_INET);
    address_set_port(&host->address, 0);
    return XYLEM_OK;
}

static xylem_status open_devices(struct host *host, const char *name)
{
    const xylem_transport *transport;
    TRY(transport_load(name, &transport));
    if (transport_maps(transport))
        return fail(XYLEM_ERR_UNSUPPORTED, "it does not reach other hosts");
    struct device_choice choice;
    device_choose(&choice, transport, &host->settings);
    choice.for_gpu_memory = true;
    memcpy(&choice.route, &host->address, sizeof host->address);
    return route_open_all(&host->route, &choice);
}

static xylem_status choose_transport(struct host *host)
{
    static const struct transport_list automatic = {2, {"verbs", "libfabric"}};
    const struct transport_list *list =
        host->settings.transport.count ? &host->settings.transport : &automatic;
    char causes[ERROR_TEXT_BYTES] = "";
    for (size_t i = 0; i < list->count; i++) {
        xylem_status status = open_devices(host, list->items[i]);
        if (status == XYLEM_OK)
            return XYLEM_OK;
        text_append(causes, sizeof causes, "; %s: %s", list->items[i], error_latest());
        log_at(status == XYLEM_ERR_UNSUPPORTED ? XYLEM_LOG_INFO : XYLEM_LOG_WARN, "cannot use %s: %s",
               list->items[i], error_latest());
    }
    return fail(XYLEM_ERR_UNSUPPORTED, "no transport works%s", causes);
}

static void describe_adapter(struct adapter *adapter, const struct device *device)
{
    /* NCCL reads the bus address from the end of the path, and fails if the folder is missing. */
    adapter->pci_path = realpath(device->info.sysfs_path, NULL);

    /* NCCL assumes that devices with one GUID share their bandwidth, even on different hosts of an NVLink
     * domain. */
    char boot[64] = "";
    read_first_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    struct phrase identity = phrase("%s %s", boot, host_name().text);
    adapter->guid = hash_bytes(hash_bytes(HASH_START, identity.text, strlen(identity.text)),
                               device->info.name, strlen(device->info.name));

    adapter->memory_kinds = NCCL_HOST_MEMORY;
    if (device_reaches_gpu(device, XYLEM_GPU_BY_DMA_BUF))
        adapter->memory_kinds |= NCCL_DMA_BUF;
    else
        adapter->why_no_dma_buf = error_copy();
    if (device_reaches_gpu(device, XYLEM_GPU_BY_ADDRESS))
        adapter->memory_kinds |= NCCL_GPU_MEMORY;
    else
        adapter->why_no_peer_memory = error_copy();
}

void host_make_route(const struct host *host, int chosen, struct route *route)
{
    *route = (struct route){.queue_pairs = 1, .stands_by = true};
    int kinds = host->adapters[chosen].memory_kinds;
    bool can_move = device_can(host->route.devices[chosen], XYLEM_DEVICE_CLOSES_LINKS);
    for (int i = 0; i < (int)host->route.device_count; i++)
        if (i == chosen || (can_move && (host->adapters[i].memory_kinds & kinds) == kinds)) {
            route->spare_devices |= (uint32_t)(i != chosen) << route->device_count;
            route->devices[route->device_count++] = host->route.devices[i];
        }
    route_read_limits(route);
    route->multi_link = can_move; /* so even a lone link is probed, and has worked before NCCL uses it */
    route->rails = route->own_rails = 1;
    route->max_write = smaller(route->max_write, longest_write);
}

static xylem_status discover(struct host *host)
{
    RESERVE_STANDARD_STREAMS();
    TRY(settings_resolve(NULL, &host->settings));
    settings_apply_log_level(&host->settings);
    settings_warn_of_strays();
    TRY(choose_address(host));
    TRY(choose_transport(host));
    for (uint32_t i = 0; i < host->route.device_count; i++)
        describe_adapter(&host->adapters[i], host->route.devices[i]);
    return XYLEM_OK;
}

xylem_status host_open(const struct host **host)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct host only;
    pthread_mutex_lock(&lock);
    xylem_status status = only.route.device_count ? XYLEM_OK : discover(&only);
    pthread_mutex_unlock(&lock);
    *host = &only;
    return status;
}
