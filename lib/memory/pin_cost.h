/* What it costs to pin memory for a device, and to copy it instead. */
#ifndef XYLEM_PIN_COST_H
#define XYLEM_PIN_COST_H

#include "memory/device.h"

/* Replaces the estimates of a device that pins with timings. It keeps them if it cannot register. */
void pin_cost_measure(struct device *device);

/* To register and deregister once. */
static inline double pin_seconds(const xylem_device_info *device, size_t bytes)
{
    return device->register_seconds + (double)bytes * device->register_seconds_per_byte;
}

double staging_seconds(size_t bytes);

#endif
