/* Times a device's registrations, which differ a hundredfold between drivers and page sizes. */
#include "memory/pin_cost.h"

#include "memory/lock_limit.h"
#include "memory/segment.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

enum {
    TRIES = 2
};

/* An aligned buffer of this size gets the kind of pages that a large tensor would. */
static const size_t sample_bytes = 2 * MIB;

/* Under a lower limit the sample could take the room that another thread needs. */
static const size_t least_lock_limit = 4 * sample_bytes;

/* One core's copy from main memory. The sample is in the cache, so timing it can only lower this. */
static const double usual_staging_bytes_per_second = 10e9;
static _Atomic double timed_staging_bytes_per_second = INFINITY;

double staging_seconds(size_t bytes)
{
    return (double)bytes / fmin(usual_staging_bytes_per_second, timed_staging_bytes_per_second);
}

static double time_copy(uint8_t *sample)
{
    double start = clock_now();
    memcpy(sample, sample + sample_bytes / 2, sample_bytes / 2);
    return clock_now() - start;
}

static double time_registration(const struct device *device, void *memory, size_t bytes)
{
    xylem_region *region;
    xylem_remote remote;
    double start = clock_now();
    if (device->transport->register_memory(device->handle, memory, bytes, true, &region, &remote) != XYLEM_OK)
        return INFINITY;
    device->transport->deregister_memory(device->handle, region);
    return clock_now() - start;
}

static void time_sample(struct device *device, uint8_t *sample)
{
    double page = INFINITY, whole = INFINITY, copy = INFINITY;
    memset(sample, 1, sample_bytes);
    for (int i = 0; i < TRIES; i++) {
        page = fmin(page, time_registration(device, sample, page_bytes()));
        whole = fmin(whole, time_registration(device, sample, sample_bytes));
        copy = fmin(copy, time_copy(sample));
    }
    if (!isfinite(page + whole))
        return;
    device->info.register_seconds = page;
    device->info.register_seconds_per_byte = fmax(whole - page, 0) / (double)sample_bytes;
    timed_staging_bytes_per_second = (double)sample_bytes / 2 / copy;
    log_at(XYLEM_LOG_DEBUG, "%s registers a page in %s, and %s in %s", device->info.name,
           phrase_seconds(page).text, phrase_bytes(sample_bytes).text, phrase_seconds(whole).text);
}

void pin_cost_measure(struct device *device)
{
    if (!device->info.pins || lock_limit_is_exceeded_by(least_lock_limit))
        return;
    /* An exclusive device registers only for an endpoint, and serves only one. */
    uint8_t *sample = device->info.exclusive ? NULL : aligned_alloc(sample_bytes, sample_bytes);
    if (sample)
        time_sample(device, sample);
    free(sample);
}
