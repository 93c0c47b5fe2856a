/* Pins regions with devices, where that pays and the locked-memory limit allows. */
#include "memory/region.h"

#include "util/log.h"
#include "util/numbers.h"
#include "util/text.h"

#include <linux/capability.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What one core copies into a buffer that an adapter then reads. */
static const double staging_bytes_per_second = 10e9;

/* The caller's memory can be staged and the library's cannot, so the caller's leaves this much of the limit.
 */
static const size_t library_reserve = 3 * MIB;

/* One region's registration with one device, or the record that it was refused. */
struct pin {
    struct list node; /* in the device */
    struct pin *next; /* in the region, or among the spares */
    struct region *region;
    struct device *device;
    struct pinned start;
    bool held, writable;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pin *spare_pins;
static size_t bytes_locked;
static bool warned_of_staging;

static bool may_lock_any_amount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct granted[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, granted) == 0 && granted[0].effective >> CAP_IPC_LOCK & 1;
}

static xylem_status check_limit(const struct region *region)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
        bytes_locked + region->bytes + library_reserve <= limit.rlim_cur || may_lock_any_amount())
        return XYLEM_OK;
    return fail(XYLEM_ERR_RESOURCE,
                "cannot pin %s more: the locked-memory limit is %s; raise it with `ulimit -l`",
                phrase_bytes(region->bytes).text, phrase_bytes(limit.rlim_cur).text);
}

static xylem_status register_pin(struct pin *pin)
{
    const struct region *region = pin->region;
    const struct device *device = pin->device;
    if (device->info.pins && region->kind != REGION_LIBRARY)
        TRY(check_limit(region));
    pin->writable = !region->source_only;
    xylem_status status = device->transport->register_memory(
        device->handle, region->base, region->bytes, pin->writable, &pin->start.handle, &pin->start.remote);
    if (status != XYLEM_OK && region->kind == REGION_USER) {
        pin->writable = false; /* the pages may be read-only */
        status = device->transport->register_memory(device->handle, region->base, region->bytes, false,
                                                    &pin->start.handle, &pin->start.remote);
    }
    pin->held = status == XYLEM_OK;
    if (pin->held && pin->device->info.pins)
        bytes_locked += region->bytes;
    return status;
}

static void remove_pin(struct pin *pin)
{
    if (pin->held) {
        pin->device->transport->deregister_memory(pin->device->handle, pin->start.handle);
        if (pin->device->info.pins)
            bytes_locked -= pin->region->bytes;
    }
    struct pin **link = &pin->region->pins;
    while (*link != pin)
        link = &(*link)->next;
    *link = pin->next;
    list_remove(&pin->node);
    pin->next = spare_pins;
    spare_pins = pin;
}

static bool unpin_idle_user_memory(struct device *device)
{
    bool any = false;
    list_each_safe(struct pin, pin, &device->pins)
        if (pin->held && pin->region->kind == REGION_USER && pin->region->leases == 0) {
            remove_pin(pin);
            any = true;
        }
    return any;
}

static struct pin *add_pin(struct region *region, struct device *device)
{
    struct pin *pin = spare_pins;
    if (pin)
        spare_pins = pin->next;
    else if (!(pin = malloc(sizeof *pin)))
        return fail(NULL, "out of memory for a registration");
    *pin = (struct pin){.next = region->pins, .region = region, .device = device};
    region->pins = pin;
    list_append(&device->pins, &pin->node);
    xylem_status status = register_pin(pin);
    if (status != XYLEM_OK && region->kind == REGION_LIBRARY && unpin_idle_user_memory(device))
        status = register_pin(pin);
    if (status != XYLEM_OK && region->kind == REGION_USER && !warned_of_staging) {
        warned_of_staging = true;
        log_at(XYLEM_LOG_WARN, "%s; such memory is copied through the library's own, which is slower",
               xylem_last_error());
    }
    return pin;
}

static bool cheaper_than_staging(const struct region *region, const xylem_device_info *device)
{
    double bytes = (double)region->bytes;
    return device->register_seconds + bytes * device->register_seconds_per_byte <
           bytes / staging_bytes_per_second;
}

bool region_pin(struct region *region, struct device *device, const void *address, bool as_target,
                struct pinned *pinned, uint64_t *registrations)
{
    if (region->kind == REGION_CALL && !cheaper_than_staging(region, &device->info))
        return false;
    pthread_mutex_lock(&lock);
    struct pin *pin = region->pins;
    while (pin && pin->device != device)
        pin = pin->next;
    if (!pin && (pin = add_pin(region, device)))
        *registrations += pin->held;
    bool usable = pin && pin->held && (pin->writable || !as_target);
    if (usable) {
        *pinned = pin->start;
        pinned->remote.address += (uint64_t)((const uint8_t *)address - region->base);
    }
    pthread_mutex_unlock(&lock);
    return usable;
}

void region_unpin_all(struct region *region)
{
    pthread_mutex_lock(&lock);
    while (region->pins)
        remove_pin(region->pins);
    pthread_mutex_unlock(&lock);
}

void device_unpin_all(struct device *device)
{
    pthread_mutex_lock(&lock);
    list_each_safe(struct pin, pin, &device->pins)
        remove_pin(pin);
    for (struct pin *spare; (spare = spare_pins); free(spare))
        spare_pins = spare->next;
    pthread_mutex_unlock(&lock);
}
