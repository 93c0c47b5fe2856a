/* The libfabric transport's table, and its device: a domain with its registrations. */
#include "fabric.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>

enum {
    MAX_WRITE = 1 << 30,
    ECN_BITS = 2
};

/* A region is the provider's fid_mr, or this one for a source that the provider need not know of. */
static struct fid_mr unregistered;

xylem_status device_fail(const xylem_device *device, const char *action, int error)
{
    bool exhausted = error == -FI_ENOMEM || error == -FI_EMFILE || error == -FI_ENOSPC;
    return device->services->fail(exhausted ? XYLEM_ERR_RESOURCE : XYLEM_ERR_TRANSPORT,
                                  "libfabric %s: cannot %s: %s; %s", device->name, action,
                                  libfabric.strerror(-error),
                                  error == -FI_EMFILE ? "raise the limit with `ulimit -n`"
                                                      : "FI_LOG_LEVEL=warn shows the provider's reasons");
}

static void close_device(xylem_device *device)
{
    CLOSE(device->domain);
    CLOSE(device->fabric);
    libfabric.freeinfo(device->info);
    pthread_mutex_destroy(&device->key_lock);
    free(device);
}

/* A completion must mean that the write needs no further call here. On TCP that holds once the kernel has
 * the bytes, which saves the peer's acknowledgement. */
static uint64_t completion_level(const xylem_device *device)
{
    bool early = device->over_tcp && device->connects && libfabric.unbuffered;
    return early ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE;
}

static void adopt_provider(xylem_device *device, const xylem_device_request *request)
{
    struct fi_info *info = device->info;
    const char *provider = info->fabric_attr->prov_name;
    device->connects = info->ep_attr->type == FI_EP_MSG;
    device->over_tcp = provider_uses_tcp(info);
    device->write_flags = FI_REMOTE_CQ_DATA | FI_COMPLETION | completion_level(device);
    if (request->traffic_class >= 0)
        info->tx_attr->tclass = fi_tc_dscp_set((uint8_t)(request->traffic_class >> ECN_BITS));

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
    adopt_provider(device, request);
    int error = libfabric.fabric(device->info->fabric_attr, &device->fabric, NULL);
    if (!error)
        error = fi_domain(device->fabric, device->info, &device->domain, NULL);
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
    pthread_mutex_init(&device->key_lock, NULL);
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

static int draw_key(xylem_device *device, uint64_t *key)
{
    int error = 0;
    pthread_mutex_lock(&device->key_lock);
    if (device->keys_left == 0 && getrandom(device->keys, sizeof device->keys, 0) == sizeof device->keys)
        device->keys_left = KEY_BATCH;
    if (device->keys_left > 0)
        *key = device->keys[--device->keys_left];
    else
        error = -errno;
    pthread_mutex_unlock(&device->key_lock);

    size_t key_bytes = device->info->domain_attr->mr_key_size;
    if (key_bytes < sizeof *key)
        *key &= (UINT64_C(1) << key_bytes * CHAR_BIT) - 1;
    return error;
}

static int create_region(xylem_device *device, void *memory, size_t bytes, bool writable, struct fid_mr **mr)
{
    enum {
        KEY_ATTEMPTS = 8
    }; /* short keys can collide */
    int mode = device->info->domain_attr->mr_mode;
    uint64_t access = writable ? FI_WRITE | FI_REMOTE_WRITE : FI_WRITE;
    int error = -FI_ENOKEY;
    for (int attempt = 0; error == -FI_ENOKEY && attempt < KEY_ATTEMPTS; attempt++) {
        uint64_t key = 0;
        error = mode & FI_MR_PROV_KEY ? 0 : draw_key(device, &key);
        if (!error)
            error = fi_mr_reg(device->domain, memory, bytes, access, 0, key, 0, mr, NULL);
    }
    if (error || !(mode & FI_MR_ENDPOINT))
        return error;

    error = device->region_owner ? fi_mr_bind(*mr, &device->region_owner->fid, 0) : -FI_EOPBADSTATE;
    if (!error)
        error = fi_mr_enable(*mr);
    if (error)
        CLOSE(*mr);
    return error;
}

static xylem_status fail_to_register(const xylem_device *device, size_t bytes, int error)
{
    struct rlimit limit;
    if (!device->over_tcp && (error == -FI_ENOMEM || error == -EPERM) &&
        getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return device->services->fail(XYLEM_ERR_RESOURCE,
                                      "cannot pin %zu bytes for libfabric %s: the locked-memory limit is "
                                      "%ju KiB; raise it with `ulimit -l`",
                                      bytes, device->name, (uintmax_t)limit.rlim_cur / 1024);
    return device_fail(device, "register memory", error);
}

static xylem_status register_memory(xylem_device *device, void *memory, size_t bytes, bool writable,
                                    xylem_region **region, xylem_remote *remote)
{
    int mode = device->info->domain_attr->mr_mode;
    struct fid_mr *mr = &unregistered;
    if (writable || (mode & FI_MR_LOCAL)) {
        int error = create_region(device, memory, bytes, writable, &mr);
        if (error)
            return fail_to_register(device, bytes, error);
    }
    *region = (xylem_region *)mr;
    *remote = (xylem_remote){.address = mode & FI_MR_VIRT_ADDR ? (uintptr_t)memory : 0, .key = fi_mr_key(mr)};
    return XYLEM_OK;
}

static void deregister_memory(xylem_device *device, xylem_region *region)
{
    struct fid_mr *mr = (struct fid_mr *)region;
    int error = mr == &unregistered ? 0 : fi_close(&mr->fid);
    if (error)
        device->services->log(XYLEM_LOG_WARN, "libfabric %s: cannot deregister memory: %s", device->name,
                              libfabric.strerror(-error));
}

void *region_descriptor(xylem_region *region)
{
    return region ? fi_mr_desc((struct fid_mr *)region) : NULL;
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
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .write = link_write,
};
