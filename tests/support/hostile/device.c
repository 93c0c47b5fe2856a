/* The hostile transport's table, and its device: limits, and registrations that every access is held to. */
#include "hostile.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A write is one packet, which must fit a Unix socket's default buffer. */
enum {
    LEAST_MAX_WRITE = 256,
    DEFAULT_MAX_WRITE = 4096,
    GREATEST_MAX_WRITE = 128 * 1024
};

struct wire hostile_wires[WIRES];

/* Knuth's 64-bit congruential step, with the strong bits folded onto the weak ones. No value repeats. */
uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 32;
}

static bool read_number(const char *name, uint64_t *number)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return true;
    char *end;
    *number = strtoull(text, &end, 0);
    return *end == '\0';
}

static void plug_in(xylem_device *device, const xylem_device_request *request, xylem_device_info *info)
{
    const char *letters = request->devices, *sysfs = getenv("HOSTILE_SYSFS");
    size_t count = strspn(letters, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    device->wire = hostile_wires;
    if (count == 0 || letters[count])
        return;
    unsigned char letter = (unsigned char)letters[request->index];
    device->wire += tolower(letter) - 'a';
    info->count = (uint32_t)count;
    info->network = isupper(letter) ? letter : 0;
    info->bandwidth /= device->wire->slow ? 100 : 1;
    (void)snprintf(info->name, sizeof info->name, "hostile-%c", letter);
    if (sysfs)
        (void)snprintf(info->sysfs_path, sizeof info->sysfs_path, "%s/%c", sysfs, letter);
}

static xylem_status open_device(const xylem_device_request *request, xylem_device **opened,
                                xylem_device_info *info)
{
    uint64_t seed = 1;
    uint64_t rank = 0;
    uint64_t break_odds = 0;
    uint64_t max_write = DEFAULT_MAX_WRITE;
    (void)read_number("XYLEM_RANK", &rank); /* only so that ranks draw different numbers */
    if (!read_number("HOSTILE_SEED", &seed) || !read_number("HOSTILE_BREAK_ODDS", &break_odds))
        return request->services->fail(XYLEM_ERR_ARGUMENT,
                                       "HOSTILE_SEED must be a number, and so must HOSTILE_BREAK_ODDS");
    if (!read_number("HOSTILE_MAX_WRITE", &max_write) || max_write < LEAST_MAX_WRITE ||
        max_write > GREATEST_MAX_WRITE)
        return request->services->fail(XYLEM_ERR_ARGUMENT, "HOSTILE_MAX_WRITE must be from %d to %d (bytes)",
                                       LEAST_MAX_WRITE, GREATEST_MAX_WRITE);
    xylem_device *device = calloc(1, sizeof *device);
    if (!device)
        return request->services->fail(XYLEM_ERR_RESOURCE, "hostile: out of memory");
    device->services = request->services;
    device->max_write = max_write;
    device->break_odds = break_odds;
    device->random = next_random(&seed) + rank;
    pthread_mutex_init(&device->lock, NULL);

    /* The costs of an adapter, so that the library takes the paths that it would take on one. */
    *info = (xylem_device_info){
        .size = info->size,
        .name = "hostile",
        .max_write = max_write,
        .latency = 2e-6,
        .bandwidth = 12.5e9,
        .register_seconds = 16e-6,
        .register_seconds_per_byte = 0.06e-9,
        .pins = true,
        .abilities = break_odds ? XYLEM_DEVICE_CLOSES_LINKS : 0,
    };
    plug_in(device, request, info);
    *opened = device;
    return XYLEM_OK;
}

static void close_device(xylem_device *device)
{
    if (device->regions)
        device->services->log(XYLEM_LOG_ERROR, "hostile: a device was closed with memory still registered");
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static bool reaches(xylem_device *device, const uint8_t *address)
{
    (void)device;
    (void)address;
    return true;
}

static xylem_status register_memory(xylem_device *device, void *memory, size_t bytes, bool writable,
                                    xylem_region **registered, xylem_remote *remote)
{
    if (bytes == 0)
        return device->services->fail(XYLEM_ERR_ARGUMENT, "hostile: like soft-RoCE, cannot register 0 bytes");
    xylem_region *region = malloc(sizeof *region);
    if (!region)
        return device->services->fail(XYLEM_ERR_RESOURCE, "hostile: out of memory");
    pthread_mutex_lock(&device->lock);
    *region = (xylem_region){device->regions, memory, bytes, next_random(&device->random), writable};
    device->regions = region;
    pthread_mutex_unlock(&device->lock);
    *registered = region;
    *remote = (xylem_remote){.address = 0, .key = region->key};
    return XYLEM_OK;
}

static xylem_region **find_region(xylem_device *device, const xylem_region *region)
{
    xylem_region **place = &device->regions;
    while (*place && *place != region)
        place = &(*place)->next;
    return place;
}

static void deregister_memory(xylem_device *device, xylem_region *region)
{
    pthread_mutex_lock(&device->lock);
    xylem_region **place = find_region(device, region);
    if (*place) {
        *place = region->next;
        free(region);
    } else {
        device->services->log(XYLEM_LOG_ERROR, "hostile: memory was deregistered twice");
    }
    pthread_mutex_unlock(&device->lock);
}

static bool holds(const xylem_region *region, uint64_t offset, uint64_t bytes)
{
    return offset <= region->bytes && bytes <= region->bytes - offset;
}

/* The first check notes the region's key, by which the second tells it from a newer one at its address. */
const char *check_source(xylem_device *device, const xylem_write *write, uint64_t *key)
{
    const char *fault = NULL;
    pthread_mutex_lock(&device->lock);
    const xylem_region *region = *find_region(device, write->region);
    if (!region || (*key && *key != region->key))
        fault = "a write's source is not registered";
    else if (!holds(region, (uintptr_t)write->source - (uintptr_t)region->memory, write->bytes))
        fault = "a write's source is outside its region";
    else
        *key = region->key;
    pthread_mutex_unlock(&device->lock);
    return fault;
}

const char *land(xylem_device *device, xylem_remote target, const void *payload, uint64_t bytes)
{
    const char *fault = NULL;
    pthread_mutex_lock(&device->lock);
    const xylem_region *region = device->regions;
    while (region && region->key != target.key)
        region = region->next;
    if (!region)
        fault = "a write has a bad key";
    else if (!holds(region, target.address, bytes))
        fault = "a write's target is out of bounds";
    else if (!region->writable)
        fault = "a write's target is not writable";
    else
        memcpy(region->memory + target.address, payload, bytes);
    pthread_mutex_unlock(&device->lock);
    return fault;
}

const xylem_transport xylem_transport_module = {
    .size = sizeof(xylem_transport),
    .version = XYLEM_TRANSPORT_VERSION,
    .name = "hostile",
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
    .close_link = link_close,
};
