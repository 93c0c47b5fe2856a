/* Times the registration of memory with a device, and the copy that is its alternative. */
#include "check.h"

#include "util/numbers.h"

#include <math.h>
#include <string.h>

enum {
    SMALL_BYTES = 4 << 10,
    LARGE_BYTES = 16 << 20, /* several huge pages */
    BYTES_PER_BUDGET_SECOND = 1 << 20,
    LIMIT_DIVISOR = 4, /* the job's own buffers are pinned meanwhile */
    TRIES = 3
};

const enum memory_kind timed_memories[TIMED_MEMORIES] = {MEMORY_MALLOC, MEMORY_ALLOCATED};

struct subject {
    const xylem_transport *transport;
    xylem_device *device;
};

static size_t large_bytes(const struct check *check)
{
    double affordable = fmin((double)check->options.seconds * BYTES_PER_BUDGET_SECOND,
                             check->hosts[0].lockable_bytes / LIMIT_DIVISOR);
    return (size_t)fmax(fmin(affordable, LARGE_BYTES), 2.0 * SMALL_BYTES);
}

static xylem_status pin(struct subject subject, void *memory, size_t bytes, xylem_region **region)
{
    xylem_remote remote;
    return subject.transport->register_memory(subject.device, memory, bytes, true, region, &remote);
}

static double quickest_registration(struct subject subject, void *memory, size_t bytes)
{
    double seconds = INFINITY;

    for (int i = 0; i < TRIES; i++) {
        uint64_t start = now_nanoseconds();
        xylem_region *region;
        if (pin(subject, memory, bytes, &region) != XYLEM_OK)
            return NAN;
        subject.transport->deregister_memory(subject.device, region);
        seconds = fmin(seconds, seconds_since(start));
    }
    return seconds;
}

static void time_each_memory(const struct check *check, struct subject subject, struct device_record *record)
{
    size_t bytes = large_bytes(check);

    for (int i = 0; i < TIMED_MEMORIES; i++) {
        struct buffer buffer = {0};
        if (!buffer_open(&check->bench, timed_memories[i], bytes, &buffer))
            continue;
        double small = quickest_registration(subject, buffer.memory, SMALL_BYTES);
        double large = quickest_registration(subject, buffer.memory, bytes);
        if (!isnan(small + large))
            record->registration[i] =
                (struct registration){small, fmax(large - small, 0) / (double)(bytes - SMALL_BYTES)};
        buffer_close(&check->bench, &buffer);
    }
}

/* Such a device's endpoint opens before any registration, and closes before the last is undone. */
static void time_with_endpoint(const struct check *check, struct subject subject,
                               struct device_record *record)
{
    char kept[CACHE_LINE] = "";
    xylem_endpoint *endpoint;
    xylem_region *last;

    if (subject.transport->open_endpoint(subject.device, &endpoint) != XYLEM_OK)
        return;
    bool is_kept = pin(subject, kept, sizeof kept, &last) == XYLEM_OK;
    if (is_kept)
        time_each_memory(check, subject, record);
    subject.transport->close_endpoint(endpoint);
    if (is_kept)
        subject.transport->deregister_memory(subject.device, last);
}

void time_registration(const struct check *check, const xylem_transport *transport, xylem_device *device,
                       bool exclusive, struct device_record *record)
{
    for (int i = 0; i < TIMED_MEMORIES; i++)
        record->registration[i] = (struct registration){NAN, NAN};
    (exclusive ? time_with_endpoint : time_each_memory)(check, (struct subject){transport, device}, record);
}

double time_copy(const struct check *check)
{
    size_t bytes = large_bytes(check);
    struct buffer both = {0};
    double seconds = INFINITY;

    if (!buffer_open(&check->bench, MEMORY_MALLOC, 2 * bytes, &both))
        return NAN;
    for (int i = 0; i < TRIES; i++) {
        uint64_t start = now_nanoseconds();
        memcpy(both.memory + bytes, both.memory, bytes);
        seconds = fmin(seconds, seconds_since(start));
    }
    buffer_close(&check->bench, &both);
    return seconds / (double)bytes;
}
