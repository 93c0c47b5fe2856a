/* How the devices that the check has listed are named in the library's settings. */
#ifndef PERF_DEVICES_H
#define PERF_DEVICES_H

#include "check.h"
#include "variables.h"

/* The value of `transport` for a device of this host. */
struct value transport_setting(const struct device_record *device);

/* Its entry in `devices`. */
struct phrase device_setting(const struct device_record *device);

bool is_tcp(const struct device_record *device);

#endif
