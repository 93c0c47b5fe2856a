/* A range of memory that devices may pin, each on its first use. */
#ifndef XYLEM_REGION_H
#define XYLEM_REGION_H

#include "memory/device.h"
#include "memory/segment.h"

enum region_kind {
    REGION_LIBRARY, /* slots and scratch, without which nothing works */
    REGION_USER,    /* allocated or registered by the caller */
    REGION_CALL,    /* any other buffer, for the length of one call */
    REGION_GPU      /* the CPU faults on it, so it is never staged */
};

enum {
    MOST_DEVICES_FOR_A_CALL = 2 /* that pin a REGION_CALL; what other devices carry is staged */
};

/* Constant while in use, but for `leases`, and `pins`, which has a lock of its own. */
struct region {
    uint8_t *base;
    size_t bytes;
    const struct segment *segment; /* null unless the ranks of this host can map it */
    const xylem_gpu_memory *gpu;   /* of a REGION_GPU */
    enum region_kind kind;
    bool source_only;
    bool is_worth_pinning;   /* of a REGION_CALL, as its call has decided */
    _Atomic unsigned leases; /* operations that use it */
    struct pin *pins;
};

/* What a device needs to use an address in a region. */
struct pinned {
    xylem_region *handle;
    xylem_remote remote;
};

static inline struct region region_of_segment(const struct segment *segment)
{
    return (struct region){
        .base = segment->base, .bytes = segment->bytes, .segment = segment, .kind = REGION_LIBRARY};
}

static inline bool region_is_on_gpu(const struct region *region)
{
    return region && region->kind == REGION_GPU;
}

/* False if the memory must be staged instead. For the library's own memory and a GPU's that is an error,
 * whose cause is the thread's last. Refused memory is tried again once there may be room. Adds any
 * registration that it makes to *registrations. It waits for no other thread, unless that is making the same
 * registration. */
bool region_pin(struct region *region, struct device *device, const void *address, bool as_target,
                struct pinned *pinned, uint64_t *registrations);

void region_unpin_all(struct region *region);
void device_unpin_all(struct device *device);

/* For the registry's fork handlers, since its lock comes before that of the pins. */
void pins_before_fork(void);
void pins_after_fork(bool in_child);

#endif
