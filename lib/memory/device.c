/* The process's open devices, shared by all communicators that ask for the same one. */
#include "memory/device.h"

#include "memory/pin_cost.h"
#include "memory/region.h"
#include "util/log.h"
#include "util/streams.h"
#include "util/system.h"
#include "util/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list devices = {&devices, &devices};

/* An open device does not work across a fork, so a child opens its own. */
static void forget_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    devices = (struct list){&devices, &devices};
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static PRINTF_LIKE(2) xylem_status fail_for_transport(xylem_status status, const char *format, ...)
{
    char text[ERROR_TEXT_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    text_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    return fail(status, "%s", text);
}

static const xylem_services services = {sizeof services, fail_for_transport, log_at, streams_reserve,
                                        streams_release};

static int find_numa_node(const char *sysfs_path)
{
    char path[XYLEM_DEVICE_PATH_BYTES + sizeof "/numa_node"] = "", text[16];
    long long node;
    text_append(path, sizeof path, "%s/numa_node", sysfs_path);
    bool known = sysfs_path[0] && read_first_line(path, text, sizeof text) && parse_integer(text, &node);
    return known && node >= 0 && node <= INT16_MAX ? (int)node : -1;
}

/* The function's folder is named like 0000:18:00.1, and those digits read as one number keep their order. */
static uint64_t find_pci_address(const char *sysfs_path)
{
    char *real = sysfs_path[0] ? realpath(sysfs_path, NULL) : NULL;
    uint64_t address = 0;
    char *field = real ? basename(real) : NULL;
    for (const char *ending = "::."; field; ending++) {
        char *end;
        address = address << 8 | strtoul(field, &end, 16);
        if (end == field || *end != *ending)
            address = 0;
        field = *end && *end == *ending ? end + 1 : NULL;
    }
    free(real);
    return address;
}

static xylem_status device_open(const struct device_choice *choice, const char *name, struct device **out)
{
    RESERVE_STANDARD_STREAMS();
    struct device *device = calloc(1, sizeof *device);
    if (!device)
        return fail_no_memory("a device");
    xylem_device_request request = {.size = sizeof request,
                                    .services = &services,
                                    .route = (const struct sockaddr *)&choice->route,
                                    .devices = choice->devices,
                                    .provider = choice->provider,
                                    .traffic_class = choice->traffic_class,
                                    .service_level = choice->service_level,
                                    .pkey = choice->pkey,
                                    .first_port = choice->ports.first,
                                    .last_port = choice->ports.last,
                                    .index = choice->index,
                                    .name = name,
                                    .gid = choice->gid,
                                    .ack_timeout = choice->ack_timeout,
                                    .adaptive_routing = choice->adaptive_routing,
                                    .for_gpu_memory = choice->for_gpu_memory != 0};
    device->info.size = sizeof device->info;
    xylem_status status = choice->transport->open_device(&request, &device->handle, &device->info);
    if (status != XYLEM_OK) {
        free(device);
        return status;
    }
    device->info.name[sizeof device->info.name - 1] = '\0';
    device->info.sysfs_path[sizeof device->info.sysfs_path - 1] = '\0';
    device->info.count += device->info.count == 0;
    device->transport = choice->transport;
    if (device->transport->size <= offsetof(xylem_transport, close_link) || !device->transport->close_link)
        device->info.abilities &= ~(uint64_t)XYLEM_DEVICE_CLOSES_LINKS;
    memcpy(&device->choice, choice, sizeof *choice);
    device->numa_node = find_numa_node(device->info.sysfs_path);
    device->pci_address = find_pci_address(device->info.sysfs_path);
    pin_cost_measure(device);
    list_append(&devices, &device->node);
    *out = device;
    return XYLEM_OK;
}

void device_choose(struct device_choice *choice, const xylem_transport *transport,
                   const struct settings *settings)
{
    memset(choice, 0, sizeof *choice);
    choice->transport = transport;
    text_copy(choice->devices, sizeof choice->devices, settings->devices);
    text_copy(choice->provider, sizeof choice->provider, settings->provider);
    choice->ports = settings->ports;
    choice->traffic_class = settings->traffic_class;
    choice->service_level = settings->service_level;
    choice->pkey = settings->pkey;
    text_copy(choice->gid, sizeof choice->gid, settings->gid);
    choice->ack_timeout = settings->ack_timeout;
    choice->adaptive_routing = settings->adaptive_routing;
}

bool device_choice_is_listed(const struct device_choice *choice)
{
    size_t length = strcspn(choice->devices, "/ ");
    return length > 0 && (length != strlen("auto") || strncasecmp(choice->devices, "auto", length) != 0);
}

static bool same_choice(const struct device_choice *a, const struct device_choice *b)
{
    return memcmp(a, b, offsetof(struct device_choice, pkey) + sizeof a->pkey) == 0;
}

static xylem_status acquire(const struct device_choice *choice, const char *name, bool for_endpoint,
                            struct device **device)
{
    *device = NULL;
    pthread_mutex_lock(&lock);
    list_each(struct device, open, &devices)
        if (!open->info.exclusive && !open->is_retired && same_choice(&open->choice, choice) &&
            (!*name || strcmp(open->info.name, name) == 0))
            *device = open;
    xylem_status status = *device ? XYLEM_OK : device_open(choice, name, device);
    if (status == XYLEM_OK) {
        (*device)->users++;
        (*device)->endpoints += for_endpoint;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

xylem_status device_acquire(const struct device_choice *choice, struct device **device)
{
    return acquire(choice, "", false, device);
}

xylem_status device_attach(const struct device *like, struct device **device)
{
    return acquire(&like->choice, like->info.name, true, device);
}

static void close_handle(struct device *device)
{
    device_unpin_all(device);
    device->transport->close_device(device->handle);
}

void device_detach(struct device *device, bool has_failed)
{
    pthread_mutex_lock(&lock);
    device->is_retired |= has_failed;
    bool closes = device->is_closed = --device->endpoints == 0 && device->is_retired;
    pthread_mutex_unlock(&lock);
    if (closes)
        close_handle(device);
    device_release(device);
}

bool device_might_reach(const struct device *device, const uint8_t *address)
{
    pthread_mutex_lock(&lock);
    bool reaches = device->is_closed || device->transport->reaches(device->handle, address);
    pthread_mutex_unlock(&lock);
    return reaches;
}

bool device_reaches_gpu(const struct device *device, xylem_gpu_access access)
{
    const xylem_transport *transport = device->transport;
    if (transport->size <= offsetof(xylem_transport, flush) || !transport->check_gpu_access ||
        !transport->register_gpu_memory || !transport->flush)
        return fail(false, "the %s transport has no way to GPU memory", transport->name);
    return transport->check_gpu_access(device->handle, access) == XYLEM_OK;
}

void device_release(struct device *device)
{
    if (!device)
        return;
    pthread_mutex_lock(&lock);
    bool last = --device->users == 0;
    if (last)
        list_remove(&device->node);
    pthread_mutex_unlock(&lock);
    if (!last)
        return;
    if (!device->is_closed)
        close_handle(device);
    free(device);
}
