/* The module's table, and its device: who it can reach, what it costs, and the memory that peers may write.
 */
#include "packet.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A socket's name means something only to one running kernel, and in one network namespace. */
static bool name_this_host(uint8_t address[XYLEM_DEVICE_ADDRESS_BYTES])
{
    char boot[37];
    struct stat network;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file)
        return false;
    bool known = fgets(boot, sizeof boot, file) && stat("/proc/self/ns/net", &network) == 0;
    (void)fclose(file);
    if (known)
        (void)snprintf((char *)address, XYLEM_DEVICE_ADDRESS_BYTES, "%s %ju", boot,
                       (uintmax_t)network.st_ino);
    return known;
}

static xylem_status open_device(const xylem_device_request *request, xylem_device **opened,
                                xylem_device_info *info)
{
    if (!name_this_host(info->address))
        return request->services->fail(XYLEM_ERR_UNSUPPORTED, "cannot identify this host; mount /proc");
    xylem_device *device = calloc(1, sizeof *device);
    if (!device)
        return request->services->fail(XYLEM_ERR_RESOURCE, "no memory for a device");
    device->services = request->services;
    memcpy(device->address, info->address, sizeof device->address);
    pthread_mutex_init(&device->lock, NULL);

    (void)snprintf(info->name, sizeof info->name, "unix");
    info->max_write = MAX_WRITE;
    /* Rough costs are enough for the library to pick algorithms by. */
    info->latency = 5e-6;
    info->bandwidth = 3e9;
    *opened = device;
    return XYLEM_OK;
}

static void close_device(xylem_device *device)
{
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static bool reaches(xylem_device *device, const uint8_t *address)
{
    return memcmp(device->address, address, sizeof device->address) == 0;
}

static xylem_status register_memory(xylem_device *device, void *memory, size_t bytes, bool writable,
                                    xylem_region **registered, xylem_remote *remote)
{
    xylem_region *region = malloc(sizeof *region);
    if (!region)
        return device->services->fail(XYLEM_ERR_RESOURCE, "no memory for a registration");
    pthread_mutex_lock(&device->lock);
    *region = (xylem_region){device->regions, memory, bytes, ++device->last_key, writable};
    device->regions = region;
    pthread_mutex_unlock(&device->lock);
    /* Peers add offsets to the address, so from 0 they send plain offsets. */
    *remote = (xylem_remote){.address = 0, .key = region->key};
    *registered = region;
    return XYLEM_OK;
}

static void deregister_memory(xylem_device *device, xylem_region *region)
{
    pthread_mutex_lock(&device->lock);
    xylem_region **place = &device->regions;
    while (*place != region)
        place = &(*place)->next;
    *place = region->next;
    pthread_mutex_unlock(&device->lock);
    free(region);
}

void *find_target(xylem_device *device, xylem_remote target, size_t bytes)
{
    pthread_mutex_lock(&device->lock);
    const xylem_region *region = device->regions;
    while (region && region->key != target.key)
        region = region->next;
    bool allowed = region && region->writable && target.address <= region->bytes &&
                   bytes <= region->bytes - target.address;
    void *memory = allowed ? region->memory + target.address : NULL;
    pthread_mutex_unlock(&device->lock);
    return memory;
}

const xylem_transport xylem_transport_module = {
    .size = sizeof(xylem_transport),
    .version = XYLEM_TRANSPORT_VERSION,
    .name = "packet",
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
