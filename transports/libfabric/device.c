/* The libfabric transport's table, and its device: a domain of one provider. */
#include "../common/request.h"
#include "fabric.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WRITE = 1 << 30,
    ECN_BITS = 2
};

xylem_status device_fail(const xylem_device *device, const char *action, int error)
{
    bool exhausted = error == -FI_ENOMEM || error == -FI_EMFILE || error == -FI_ENOSPC;
    return device->services->fail(exhausted ? XYLEM_ERR_RESOURCE : XYLEM_ERR_TRANSPORT,
                                  "libfabric %s: cannot %s: %s; %s", device->name, action,
                                  libfabric.strerror(-error),
                                  error == -FI_EMFILE ? "raise the limit with `ulimit -n`"
                                                      : "FI_LOG_LEVEL=warn shows the provider's reasons");
}

static void close_domain(xylem_device *device)
{
    loopback_close(device);
    CLOSE(device->domain);
    CLOSE(device->fabric);
}

static void close_device(xylem_device *device)
{
    close_domain(device);
    libfabric.freeinfo(device->info);
    pthread_mutex_destroy(&device->lock);
    pthread_mutex_destroy(&device->loopback.lock);
    free(device);
}

/* A completion must mean that the write needs no further call here. On TCP that holds once the kernel has
 * the bytes, which saves the peer's acknowledgement. */
static uint64_t completion_level(const xylem_device *device)
{
    bool early = device->over_tcp && device->connects && libfabric.unbuffered;
    return early ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE;
}

/* cxi has classes of its own, and opens no endpoint that asks for a DSCP. */
static void apply_traffic_class(xylem_device *device, int traffic_class)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (traffic_class < 0)
        return;
    if (!provider_is(device->info, "cxi"))
        device->info->tx_attr->tclass = fi_tc_dscp_set((uint8_t)(traffic_class >> ECN_BITS));
    else if (!atomic_flag_test_and_set(&warned))
        device->services->log(XYLEM_LOG_WARN, "libfabric %s: ignoring traffic-class, which cxi does not take",
                              device->name);
}

static void adopt_provider(xylem_device *device, const xylem_device_request *request)
{
    struct fi_info *info = device->info;
    const char *provider = info->fabric_attr->prov_name;
    device->connects = info->ep_attr->type == FI_EP_MSG;
    device->over_tcp = provider_uses_tcp(info);
    device->write_flags = FI_REMOTE_CQ_DATA | FI_COMPLETION | completion_level(device);
    if (!device->connects)
        info->tx_attr->op_flags = FI_COMPLETION | completion_level(device); /* for calls that take no flags */
    apply_traffic_class(device, request->traffic_class);
    efa_shrink_queues(info);

    if (device->over_tcp) {
        device->first_port = request->first_port;
        device->last_port = request->last_port;
    }
    /* Devices reach each other if they speak one protocol with one kind of address. */
    (void)snprintf((char *)device->address, sizeof device->address, "%u %u %s", info->ep_attr->protocol,
                   info->addr_format, device->over_tcp && device->connects ? "tcp" : provider);
}

static void describe(const xylem_device *device, const struct sockaddr *route, xylem_device_info *info)
{
    memcpy(info->address, device->address, sizeof info->address);
    size_t longest = device->info->ep_attr->max_msg_size;
    info->max_write = longest < MAX_WRITE ? longest : MAX_WRITE;
    estimate_costs(device->info, route, info);
    /* TCP has one lock and one set of sockets for a domain, so communicators that shared one would wake and
     * wait for each other; and its registrations are not worth sharing. */
    info->exclusive = device->over_tcp || (device->info->domain_attr->mr_mode & FI_MR_ENDPOINT);
    /* The links of a datagram endpoint are only addresses, so nothing stops one link's late writes. */
    if (!device->connects || info->size <= offsetof(xylem_device_info, retransmit_seconds))
        return;
    info->abilities = XYLEM_DEVICE_CLOSES_LINKS;
    if (provider_is(device->info, "verbs")) {
        info->abilities |= XYLEM_DEVICE_WRITTEN_IS_DELIVERED;
        info->retransmit_seconds = 1; /* rdmacm chooses it, and does not tell */
    }
}

static int start_domain(xylem_device *device, const xylem_device_request *request)
{
    adopt_provider(device, request);
    int error = libfabric.fabric(device->info->fabric_attr, &device->fabric, NULL);
    return error ? error : fi_domain(device->fabric, device->info, &device->domain, NULL);
}

/* The plain offer has chosen the adapter, so that asking for GPU memory never changes the choice. */
static bool start_for_gpu(xylem_device *device, const xylem_device_request *request)
{
    struct fi_info *plain = device->info, *offer = gpu_find_offer(device);
    if (!offer)
        return false;
    device->info = offer;
    device->reaches_gpu = true;
    if (gpu_vet_domain(device, start_domain(device, request))) {
        libfabric.freeinfo(plain);
        return true;
    }
    close_domain(device);
    libfabric.freeinfo(offer);
    device->info = plain;
    device->reaches_gpu = false;
    return false;
}

static xylem_status open_domain(xylem_device *device, const xylem_device_request *request,
                                xylem_device_info *info)
{
    xylem_status status = choose_provider(request, &device->info);
    if (status == XYLEM_OK)
        status = choose_domain(request, &device->info, info);
    if (status != XYLEM_OK)
        return status;
    memcpy(device->name, info->name, sizeof device->name);
    if (request_in_full(request).for_gpu_memory && start_for_gpu(device, request))
        return XYLEM_OK;
    int error = start_domain(device, request);
    return error ? device_fail(device, "open the domain", error) : XYLEM_OK;
}

static xylem_status load_and_open(const xylem_device_request *request, xylem_device **opened,
                                  xylem_device_info *info)
{
    xylem_status status = load_libfabric(request->services);
    if (status != XYLEM_OK)
        return status;
    xylem_device *device = calloc(1, sizeof *device);
    if (!device)
        return request->services->fail(XYLEM_ERR_RESOURCE, "libfabric: out of memory for a device");
    device->services = request->services;
    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->loopback.lock, NULL);
    status = open_domain(device, request, info);
    if (status != XYLEM_OK) {
        close_device(device);
        return status;
    }
    *opened = device;
    return XYLEM_OK;
}

static xylem_status open_device(const xylem_device_request *request, xylem_device **device,
                                xylem_device_info *info)
{
    sigset_t signals = block_signals();
    xylem_status status = load_and_open(request, device, info);
    restore_signals(&signals);
    if (status == XYLEM_OK)
        describe(*device, request->route, info);
    return status;
}

static bool reaches(xylem_device *device, const uint8_t *address)
{
    return memcmp(device->address, address, sizeof device->address) == 0;
}

const xylem_transport xylem_transport_module = {
    .size = sizeof(xylem_transport),
    .version = XYLEM_TRANSPORT_VERSION,
    .name = "libfabric",
    .open_device = open_device,
    .close_device = close_device,
    .reaches = reaches,
    .open_endpoint = endpoint_open,
    .close_endpoint = endpoint_close,
    .open_link = link_open,
    .connect = link_connect,
    .poll = endpoint_poll,
    .arm = endpoint_arm,
    .register_memory = memory_register,
    .deregister_memory = memory_deregister,
    .write = link_write,
    .close_link = link_close,
    .check_gpu_access = gpu_check_access,
    .register_gpu_memory = gpu_register_memory,
    .flush = loopback_flush,
};
