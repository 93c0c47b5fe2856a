/* Pins regions with devices, where that pays and the locked-memory limit allows. */
#include "memory/region.h"

#include "util/clock.h"
#include "util/fork.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/text.h"

#include <linux/capability.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What one core copies into a buffer that an adapter then reads. */
static const double staging_bytes_per_second = 10e9;

/* The caller's memory can be staged and the library's cannot, so this much of the limit is kept back. */
static const size_t library_reserve = 3 * MIB;

/* Room may also come back unseen, from other processes or a raised limit. A refusal can cost as much as
 * pinning the region, so the pause before the next try doubles between these. */
static const double first_pause_seconds = 1, longest_pause_seconds = 64;

struct refusal {
    size_t bytes_locked;
    double time, pause;
};

/* One region's registration with one device, or the record that it was refused. */
struct pin {
    struct list node; /* among all pins */
    struct pin *next; /* in the region, or among the spares */
    struct region *region;
    struct device *device;
    struct pinned start;
    struct refusal refusal; /* the latest, while it is not held */
    unsigned fork_depth;    /* of the process that made it */
    bool held, writable;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list pins = {&pins, &pins};
static struct pin *spare_pins;
static size_t bytes_locked;
static atomic_flag warned_of_staging = ATOMIC_FLAG_INIT;

/* The root of a rootless container has the capability, but the kernel honours it only outside. */
static bool in_user_namespace(void)
{
    const ino_t initial_namespace = 0xeffffffd;
    struct stat own;
    return stat("/proc/self/ns/user", &own) == 0 && own.st_ino != initial_namespace;
}

static bool may_lock_any_amount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct granted[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, granted) == 0 && granted[0].effective >> CAP_IPC_LOCK & 1 &&
           !in_user_namespace();
}

static uint64_t lockable_bytes(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

uint64_t locked_memory_limit(void)
{
    return may_lock_any_amount() ? UINT64_MAX : lockable_bytes();
}

static uint64_t need_with(const struct region *region)
{
    return bytes_locked + region->bytes + library_reserve;
}

static bool exceeds_limit(const struct region *region, const struct device *device)
{
    return device->info.pins && need_with(region) > lockable_bytes() && !may_lock_any_amount();
}

static xylem_status register_pin(struct pin *pin)
{
    const struct region *region = pin->region;
    const struct device *device = pin->device;
    if (region->kind != REGION_LIBRARY && exceeds_limit(region, device))
        return fail(XYLEM_ERR_RESOURCE,
                    "cannot pin %s more: the locked-memory limit is %s; raise it with `ulimit -l`",
                    phrase_bytes(region->bytes).text, phrase_bytes(lockable_bytes()).text);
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

static bool is_held_here(const struct pin *pin)
{
    return pin->held && pin->fork_depth == fork_depth;
}

/* A child shares the device's descriptor, so it would undo its parent's registration. */
static void remove_pin(struct pin *pin)
{
    if (is_held_here(pin)) {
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

/* From every device, since the limit is the process's. */
static bool unpin_idle_user_memory(void)
{
    bool any = false;
    list_each_safe(struct pin, pin, &pins)
        if (is_held_here(pin) && pin->device->info.pins && pin->region->kind == REGION_USER &&
            pin->region->leases == 0) {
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
    list_append(&pins, &pin->node);
    return pin;
}

static bool is_worth_trying(const struct pin *pin)
{
    const struct refusal *refusal = &pin->refusal;
    return !pin->held &&
           (refusal->pause == 0 || pin->region->kind == REGION_LIBRARY ||
            bytes_locked < refusal->bytes_locked || clock_now() >= refusal->time + refusal->pause);
}

static void try_pin(struct pin *pin)
{
    const struct region *region = pin->region;
    pin->fork_depth = fork_depth;
    xylem_status status = register_pin(pin);
    if (status != XYLEM_OK && region->kind == REGION_LIBRARY && unpin_idle_user_memory())
        status = register_pin(pin);
    if (status != XYLEM_OK && region->kind == REGION_LIBRARY && exceeds_limit(region, pin->device))
        error_set("%s; xylem needs about %s", error_latest(),
                  phrase_bytes(round_up(need_with(region), MIB)).text);
    if (status != XYLEM_OK)
        pin->refusal =
            (struct refusal){bytes_locked, clock_now(),
                             fmin(fmax(2 * pin->refusal.pause, first_pause_seconds), longest_pause_seconds)};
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
    bool refused = false;
    if (!pin)
        pin = add_pin(region, device);
    if (pin && is_worth_trying(pin)) {
        try_pin(pin);
        *registrations += pin->held;
        refused = !pin->held;
    }
    bool usable = pin && pin->held && (pin->writable || !as_target);
    if (usable) {
        *pinned = pin->start;
        pinned->remote.address += (uint64_t)((const uint8_t *)address - region->base);
    }
    pthread_mutex_unlock(&lock);
    /* Not under the lock, which a fork waits for while it may hold one that the caller's log needs. */
    if (refused && region->kind != REGION_LIBRARY && !atomic_flag_test_and_set(&warned_of_staging))
        log_at(XYLEM_LOG_WARN, "%s; such memory is copied through the library's own, which is slower",
               error_latest());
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
    list_each_safe(struct pin, pin, &pins)
        if (pin->device == device)
            remove_pin(pin);
    for (struct pin *spare; (spare = spare_pins); free(spare))
        spare_pins = spare->next;
    pthread_mutex_unlock(&lock);
}

void pins_before_fork(void)
{
    pthread_mutex_lock(&lock);
}

void pins_after_fork(bool in_child)
{
    if (in_child)
        bytes_locked = 0;
    pthread_mutex_unlock(&lock);
}
