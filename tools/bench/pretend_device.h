/* What the transports with no hardware share: a device that reaches everybody, and pins nothing. */
#ifndef XYLEM_BENCH_PRETEND_DEVICE_H
#define XYLEM_BENCH_PRETEND_DEVICE_H

#include <xylem/transport.h>

static inline bool reaches(xylem_device *device, const uint8_t *address)
{
    (void)device;
    (void)address;
    return true;
}

static inline xylem_status register_memory(xylem_device *device, void *memory, size_t bytes, bool writable,
                                           xylem_region **region, xylem_remote *remote)
{
    (void)device;
    (void)bytes;
    (void)writable;
    *region = memory;
    *remote = (xylem_remote){.address = (uintptr_t)memory};
    return XYLEM_OK;
}

static inline void deregister_memory(xylem_device *device, xylem_region *region)
{
    (void)device;
    (void)region;
}

#endif
