/* Opens the chosen port, applies the fabric's settings, and tells the library its limits and costs. */
#include "../common/pinning.h"
#include "../common/request.h"
#include "verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SERVICE_LEVEL = 15,
    LONGEST_WRITE = 1 << 30,
    CAUTIOUS_WRITE = 1 << 20, /* for a driver that reports no limit */
    BOND_PATHS = 2,           /* each queue pair keeps to one of a bond's ports */
    SMALLEST_MTU_BYTES = 256
};

#define BYTES_PER_GIGABIT 125e6
#define GUESSED_GIGABITS 100
#define ACK_TIMEOUT_UNIT_SECONDS 4.096e-6
#define ADAPTER_LATENCY 2e-6
#define SOFTWARE_LATENCY 30e-6
#define SOFTWARE_BANDWIDTH 1e9 /* the CPU is the limit, whatever the port's rate */

struct device_address {
    uint8_t ethernet;
    uint8_t subnet_prefix[8]; /* zero on Ethernet, where IP routes between subnets */
};

xylem_status device_cannot(const xylem_device *device, const char *action, int error)
{
    /* An adapter's queues are pinned memory too. */
    bool pinning = is_pinning_refusal(error);
    bool exhausted = pinning || error == EMFILE || error == ENFILE || error == ENOSPC;
    return device->services->fail(exhausted ? XYLEM_ERR_RESOURCE : XYLEM_ERR_TRANSPORT,
                                  "cannot %s for %s: %s%s%s", action, device->port.name, strerror(error),
                                  pinning ? "; " : "", pinning ? pinning_remedy().text : "");
}

static xylem_status find_pkey(xylem_device *device, int pkey)
{
    const struct port *port = &device->port;
    device->pkey_index = port_find_pkey(port, pkey);
    if (device->pkey_index != UNSET)
        return XYLEM_OK;
    return device->services->fail(XYLEM_ERR_ARGUMENT,
                                  "pkey is %#x, but %s is not in that partition; its keys are in "
                                  "/sys/class/infiniband/%s/ports/%u/pkeys",
                                  (unsigned)pkey, port->name, ibv_get_device_name(port->context->device),
                                  port->number);
}

static xylem_status apply_settings(xylem_device *device, const xylem_device_request *request)
{
    if (request->traffic_class > UINT8_MAX)
        return device->services->fail(XYLEM_ERR_ARGUMENT, "traffic-class is %d, but must be from 0 to %d",
                                      request->traffic_class, UINT8_MAX);
    if (request->service_level > MAX_SERVICE_LEVEL)
        return device->services->fail(XYLEM_ERR_ARGUMENT, "service-level is %d, but must be from 0 to %d",
                                      request->service_level, MAX_SERVICE_LEVEL);
    device->traffic_class = request->traffic_class;
    device->service_level = request->service_level;
    const struct port *port = &device->port;
    device->ack_timeout =
        request->ack_timeout > 0 ? (uint8_t)request->ack_timeout : queue_pair_usual_ack_timeout(port);
    device->routes_adaptively =
        request->adaptive_routing ? request->adaptive_routing > 0 : !port_is_ethernet(port);
    device->inline_bytes = UNSET;
    /* rdmacm would have joined the partition of the IPoIB interface, and a site may allow no other. */
    device->pkey_index = port->uses_rdmacm ? UNSET : port_find_pkey(port, port->ip_pkey);
    return request->pkey == UNSET ? XYLEM_OK : find_pkey(device, request->pkey);
}

static xylem_status prepare(xylem_device *device)
{
    struct ibv_context *context = device->port.context;
    int error = ibv_query_device(context, &device->limits);
    if (error)
        return device_cannot(device, "query the limits", error);
    if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return device_cannot(device, "set up asynchronous events", errno);
    device->domain = ibv_alloc_pd(context);
    if (!device->domain)
        return device_cannot(device, "allocate a protection domain", errno);

    uint32_t longest =
        device->port.attributes.max_msg_sz ? device->port.attributes.max_msg_sz : CAUTIOUS_WRITE;
    device->max_write = longest < LONGEST_WRITE ? longest : LONGEST_WRITE;
    return XYLEM_OK;
}

static struct device_address address_of(const struct port *port)
{
    struct device_address address = {.ethernet = port_is_ethernet(port)};
    if (!address.ethernet)
        memcpy(address.subnet_prefix, port->gid.gid.raw, sizeof address.subnet_prefix);
    return address;
}

static double gigabits_of(const struct port *port)
{
    return port->gigabits > 0 ? port->gigabits : GUESSED_GIGABITS;
}

static void describe(const xylem_device *device, xylem_device_info *info)
{
    struct device_address address = address_of(&device->port);
    memcpy(info->name, device->port.name, sizeof info->name);
    memcpy(info->address, &address, sizeof address);
    info->max_write = device->max_write;
    info->latency = device->port.software ? SOFTWARE_LATENCY : ADAPTER_LATENCY;
    info->bandwidth = gigabits_of(&device->port) * BYTES_PER_GIGABIT;
    if (device->port.software && info->bandwidth > SOFTWARE_BANDWIDTH)
        info->bandwidth = SOFTWARE_BANDWIDTH;
    info->register_seconds = PIN_SECONDS;
    info->register_seconds_per_byte = PIN_SECONDS_PER_BYTE;
    info->pins = true;
    if (info->size > offsetof(xylem_device_info, retransmit_seconds)) {
        info->abilities = XYLEM_DEVICE_CLOSES_LINKS | XYLEM_DEVICE_WRITTEN_IS_DELIVERED;
        info->retransmit_seconds = ACK_TIMEOUT_UNIT_SECONDS * (double)(UINT64_C(1) << device->ack_timeout);
    }
    if (info->size > offsetof(xylem_device_info, guesses_bandwidth)) {
        info->paths = port_is_bond(&device->port) ? BOND_PATHS : 1;
        info->guesses_bandwidth = device->port.gigabits == 0;
    }
    info->count = device->port_count;
    info->network = port_network(&device->port);
    (void)snprintf(info->sysfs_path, sizeof info->sysfs_path, "%.240s/device",
                   device->port.context->device->ibdev_path);
}

static void log_choice(const xylem_device *device)
{
    const struct port *port = &device->port;
    const char *roce = port->gid.gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "RoCE v1";
    device->services->log(
        XYLEM_LOG_INFO, "verbs: %s%s, %s, GID %u (%s), MTU %d, %g Gbit/s%s, connects %s", port->name,
        port->on_route ? " (on the route)" : "", port_is_ethernet(port) ? roce : "InfiniBand",
        port->gid.gid_index, gid_text(&port->gid.gid).text,
        SMALLEST_MTU_BYTES << (port->attributes.active_mtu - IBV_MTU_256), gigabits_of(port),
        port->gigabits > 0 ? "" : " at a guess", port->uses_rdmacm ? "through rdmacm" : "directly");
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (strncmp(port->name, "hfi1_", strlen("hfi1_")) == 0 && !port->named &&
        !atomic_flag_test_and_set(&warned))
        device->services->log(XYLEM_LOG_WARN,
                              "verbs: %s is Omni-Path, whose verbs run in the kernel; with libfabric 2.1 or "
                              "later, XYLEM_TRANSPORT=shm,libfabric should be faster",
                              port->name);
}

xylem_status device_open(const xylem_device_request *request, xylem_device **opened, xylem_device_info *info)
{
    xylem_device *device = calloc(1, sizeof *device);
    if (!device)
        return request->services->fail(XYLEM_ERR_RESOURCE, "out of memory while opening an RDMA device");
    device->services = request->services;
    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->loopback.lock, NULL);

    xylem_device_request full = request_in_full(request);
    xylem_status status = port_choose(&full, &device->port, &device->port_count);
    if (status == XYLEM_OK)
        status = apply_settings(device, &full);
    if (status == XYLEM_OK)
        status = prepare(device);
    if (status != XYLEM_OK) {
        device_close(device);
        return status;
    }
    describe(device, info);
    log_choice(device);
    *opened = device;
    return XYLEM_OK;
}

void device_close(xylem_device *device)
{
    loopback_close(device);
    if (device->domain)
        ibv_dealloc_pd(device->domain);
    if (device->port.context)
        ibv_close_device(device->port.context);
    if (device->is_removed)
        rdmacm_forget_removed_devices();
    pthread_mutex_destroy(&device->lock);
    pthread_mutex_destroy(&device->loopback.lock);
    free(device);
}

bool device_reaches(xylem_device *device, const uint8_t *address)
{
    struct device_address own = address_of(&device->port);
    return memcmp(&own, address, sizeof own) == 0;
}
