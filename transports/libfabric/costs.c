/* Estimates a device's latency, bandwidth and cost of registration. */
#include "../common/pinning.h"
#include "../common/subnet.h"
#include "fabric.h"

#include <stdio.h>
#include <stdlib.h>

/* Bytes a second, or 0 if neither the provider nor the kernel knows. */
static double link_speed(const struct fi_info *info)
{
    if (info->nic && info->nic->link_attr && info->nic->link_attr->speed)
        return (double)info->nic->link_attr->speed / 8;
    char path[128];
    char megabits[32] = "";
    (void)snprintf(path, sizeof path, "/sys/class/net/%s/speed", info->domain_attr->name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long speed = fgets(megabits, sizeof megabits, file) ? strtol(megabits, NULL, 10) : 0;
    (void)fclose(file);
    return speed > 0 ? (double)speed * 1e6 / 8 : 0;
}

/* TCP's figures were measured on loopback. The others are typical of their kind. */
static const double LOOPBACK_LATENCY = 7e-6, ETHERNET_LATENCY = 25e-6;
static const double ADAPTER_LATENCY = 2e-6, EFA_LATENCY = 15e-6;
static const double TCP_BANDWIDTH = 2.5e9, ADAPTER_BANDWIDTH = 12.5e9;
static const double TABLE_ENTRY_SECONDS = 0.2e-6;

void estimate_costs(const struct fi_info *info, const struct sockaddr *route, xylem_device_info *costs)
{
    double speed = link_speed(info);
    costs->pins = !provider_uses_tcp(info) && (info->domain_attr->mr_mode & FI_MR_ALLOCATED);
    if (costs->pins || provider_has_adapters(info)) {
        costs->latency = provider_is(info, "efa") ? EFA_LATENCY : ADAPTER_LATENCY;
        costs->bandwidth = speed > 0 ? speed : ADAPTER_BANDWIDTH;
        if (costs->size > offsetof(xylem_device_info, guesses_bandwidth))
            costs->guesses_bandwidth = speed == 0;
        costs->register_seconds = PIN_SECONDS;
        costs->register_seconds_per_byte = PIN_SECONDS_PER_BYTE;
    } else {
        costs->latency = is_loopback(route) ? LOOPBACK_LATENCY : ETHERNET_LATENCY;
        costs->bandwidth = speed > 0 && speed < TCP_BANDWIDTH ? speed : TCP_BANDWIDTH;
        costs->register_seconds = TABLE_ENTRY_SECONDS;
    }
}
