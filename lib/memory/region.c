/* Pins regions with devices, where that pays and the locked-memory limit allows.
 *
 * A registration can take a second, so the lock guards only the records, and is never held over one. */
#include "memory/region.h"

#include "memory/lock_limit.h"
#include "memory/pin_cost.h"
#include "util/clock.h"
#include "util/fork.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/text.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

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
    struct pin *next; /* in the region, among those to be undone, or among the spares */
    struct region *region;
    struct device *device;
    struct pinned start;
    size_t locked;          /* its part of `bytes_locked` */
    struct refusal refusal; /* the latest, while it is not held */
    unsigned fork_depth;    /* of the process that made it */
    bool held, writable;
    bool is_being_made;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER; /* a registration has been made or undone */
static struct list pins = {&pins, &pins};
static struct pin *spare_pins;
static size_t bytes_locked;
static uint64_t undos_begun, undos_ended;
static atomic_flag warned_of_staging = ATOMIC_FLAG_INIT;

static uint64_t need_with(const struct region *region)
{
    return bytes_locked + region->bytes + library_reserve;
}

static bool counts_as_locked(const struct region *region, const struct device *device)
{
    return device->info.pins && region->kind != REGION_GPU;
}

static bool can_be_staged(const struct region *region)
{
    return region->kind == REGION_USER || region->kind == REGION_CALL;
}

static bool exceeds_limit(const struct region *region, const struct device *device)
{
    return counts_as_locked(region, device) && lock_limit_is_exceeded_by(need_with(region));
}

static xylem_status ask_device(const struct region *region, const struct device *device, bool *writable,
                               struct pinned *start)
{
    *writable = !region->source_only;
    if (region->kind == REGION_GPU)
        return device->transport->register_gpu_memory(device->handle, region->gpu, &start->handle,
                                                      &start->remote);
    xylem_status status = device->transport->register_memory(device->handle, region->base, region->bytes,
                                                             *writable, &start->handle, &start->remote);
    if (status == XYLEM_OK || region->kind != REGION_USER)
        return status;
    *writable = false; /* the pages may be read-only */
    return device->transport->register_memory(device->handle, region->base, region->bytes, false,
                                              &start->handle, &start->remote);
}

/* Lets go of the lock meanwhile. */
static xylem_status register_pin(struct pin *pin)
{
    const struct region *region = pin->region;
    if (region->kind != REGION_LIBRARY && exceeds_limit(region, pin->device))
        return fail(XYLEM_ERR_RESOURCE,
                    "cannot pin %s more: the locked-memory limit is %s; raise it with `ulimit -l`",
                    phrase_bytes(region->bytes).text, phrase_bytes(lockable_bytes()).text);
    pin->locked = counts_as_locked(region, pin->device) ? region->bytes : 0;
    bytes_locked += pin->locked;
    pthread_mutex_unlock(&lock);
    xylem_status status = ask_device(region, pin->device, &pin->writable, &pin->start);
    pthread_mutex_lock(&lock);
    pin->held = status == XYLEM_OK;
    if (!pin->held)
        bytes_locked -= pin->locked;
    return status;
}

static bool is_held_here(const struct pin *pin)
{
    return pin->held && pin->fork_depth == fork_depth;
}

static void keep_as_spare(struct pin *pin)
{
    pin->next = spare_pins;
    spare_pins = pin;
}

/* A child shares the device's descriptor, so it would undo its parent's registration. */
static void detach(struct pin *pin, struct pin **to_undo)
{
    struct pin **link = &pin->region->pins;
    while (*link != pin)
        link = &(*link)->next;
    *link = pin->next;
    list_remove(&pin->node);
    if (!is_held_here(pin)) {
        keep_as_spare(pin);
        return;
    }
    pin->device->unpinning++;
    undos_begun++;
    pin->next = *to_undo;
    *to_undo = pin;
}

/* Lets go of the lock meanwhile. */
static void undo(struct pin *detached)
{
    for (struct pin *pin; (pin = detached); keep_as_spare(pin)) {
        detached = pin->next;
        pthread_mutex_unlock(&lock);
        pin->device->transport->deregister_memory(pin->device->handle, pin->start.handle);
        pthread_mutex_lock(&lock);
        bytes_locked -= pin->locked;
        pin->device->unpinning--;
        undos_ended++;
        pthread_cond_broadcast(&changed);
    }
}

/* From every device, since the limit is the process's. Other threads may have begun to do the same. */
static void unpin_idle_user_memory(void)
{
    struct pin *idle = NULL;
    list_each_safe(struct pin, pin, &pins)
        if (is_held_here(pin) && pin->device->info.pins && pin->region->kind == REGION_USER &&
            pin->region->leases == 0)
            detach(pin, &idle);
    undo(idle);
    for (uint64_t begun = undos_begun; undos_ended < begun;)
        pthread_cond_wait(&changed, &lock);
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
           (refusal->pause == 0 || !can_be_staged(pin->region) || bytes_locked < refusal->bytes_locked ||
            clock_now() >= refusal->time + refusal->pause);
}

static void try_pin(struct pin *pin)
{
    const struct region *region = pin->region;
    pin->fork_depth = fork_depth;
    pin->is_being_made = true;
    uint64_t undone = undos_ended;
    xylem_status status = register_pin(pin);
    if (status != XYLEM_OK && region->kind == REGION_LIBRARY) {
        unpin_idle_user_memory();
        status = undos_ended > undone ? register_pin(pin) : status;
    }
    if (status != XYLEM_OK && region->kind == REGION_LIBRARY && exceeds_limit(region, pin->device))
        error_set("%s; xylem needs about %s", error_latest(),
                  phrase_bytes(round_up(need_with(region), MIB)).text);
    if (status != XYLEM_OK)
        pin->refusal =
            (struct refusal){bytes_locked, clock_now(),
                             fmin(fmax(2 * pin->refusal.pause, first_pause_seconds), longest_pause_seconds)};
    pin->is_being_made = false;
    pthread_cond_broadcast(&changed);
}

/* Null if the region is not to have one for this device. */
static struct pin *find_or_add_pin(struct region *region, struct device *device)
{
    unsigned pinning = 0;
    for (struct pin *pin = region->pins; pin; pin = pin->next) {
        if (pin->device == device)
            return pin;
        pinning += pin->device->info.pins;
    }
    bool is_full = region->kind == REGION_CALL && device->info.pins && pinning >= MOST_DEVICES_FOR_A_CALL;
    return is_full ? NULL : add_pin(region, device);
}

static bool is_better_staged(const struct region *region, const struct device *device)
{
    if (region->kind != REGION_CALL)
        return false;
    return device->info.pins ? !region->is_worth_pinning
                             : pin_seconds(&device->info, region->bytes) >= staging_seconds(region->bytes);
}

bool region_pin(struct region *region, struct device *device, const void *address, bool as_target,
                struct pinned *pinned, uint64_t *registrations)
{
    if (is_better_staged(region, device))
        return false;
    pthread_mutex_lock(&lock);
    struct pin *pin = find_or_add_pin(region, device);
    while (pin && pin->is_being_made && pin->fork_depth == fork_depth)
        pthread_cond_wait(&changed, &lock);
    bool refused = false;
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
    if (refused && can_be_staged(region) && !atomic_flag_test_and_set(&warned_of_staging))
        log_at(XYLEM_LOG_WARN, "%s; such memory is copied through the library's own, which is slower",
               error_latest());
    return usable;
}

void region_unpin_all(struct region *region)
{
    struct pin *all = NULL;
    pthread_mutex_lock(&lock);
    while (region->pins)
        detach(region->pins, &all);
    undo(all);
    pthread_mutex_unlock(&lock);
}

void device_unpin_all(struct device *device)
{
    struct pin *all = NULL;
    pthread_mutex_lock(&lock);
    list_each_safe(struct pin, pin, &pins)
        if (pin->device == device)
            detach(pin, &all);
    undo(all);
    while (device->unpinning > 0)
        pthread_cond_wait(&changed, &lock);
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
    if (in_child) {
        bytes_locked = 0;
        undos_ended = undos_begun;
        pthread_cond_init(&changed, NULL);
    }
    pthread_mutex_unlock(&lock);
}
