/* A way to reach peers: a device, and the limits that all ranks agree to use with it. */
#ifndef XYLEM_ROUTE_H
#define XYLEM_ROUTE_H

#include "memory/device.h"

struct route {
    struct device *device; /* null if this rank has none */
    uint64_t max_write;
    double latency, bandwidth;
    bool maps, pins;
    bool needed;          /* two members or more can talk through it */
    uint32_t slots;       /* in each direction of a link; a power of two */
    uint32_t eager_limit; /* the longest payload that travels in a slot */
};

/* Derives the last two fields from the others. */
void route_size_slots(struct route *route);

#endif
