/* Tells what kind of port this is and how fast, where the drivers' own answers mislead. */
#include "verbs.h"

#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SOFT_ROCE_VENDOR = 0xffffff,
    SLOWEST_SPEED_BIT = 1
};

struct file_name {
    char text[IBV_SYSFS_PATH_MAX + sizeof "/parent"];
};

/* Older kernels give 0 as the vendor of soft-RoCE, but also of MANA. Only the former has a parent. */
bool adapter_is_software(const struct ibv_device *device, const struct ibv_device_attr *limits)
{
    struct file_name parent;
    (void)snprintf(parent.text, sizeof parent.text, "%s/parent", device->ibdev_path);
    return limits->vendor_id == SOFT_ROCE_VENDOR ||
           (limits->vendor_id == 0 && access(parent.text, F_OK) == 0);
}

static struct file_name interface_file(const struct port *port, const char *file)
{
    struct file_name path = {""};
    char interface[IF_NAMESIZE];
    if (port_is_ethernet(port) && if_indextoname(port->gid.ndev_ifindex, interface))
        (void)snprintf(path.text, sizeof path.text, "/sys/class/net/%s/%s", interface, file);
    return path;
}

/* A container sees the name, though not the host's interface. */
bool port_is_bond(const struct port *port)
{
    return !port->software &&
           (strstr(port->name, "_bond_") || access(interface_file(port, "bonding").text, F_OK) == 0);
}

/* The old field has no bit for XDR, and shows it as NDR. */
static uint32_t speed_bit(const struct ibv_port_attr *attributes)
{
#ifdef HAS_ACTIVE_SPEED_EX
    if (attributes->active_speed_ex)
        return attributes->active_speed_ex;
#endif
    return attributes->active_speed;
}

/* A bit that is newer than the table counts as its last. */
static double value_of_bit(uint32_t bit, const double *values, size_t count)
{
    size_t index = bit ? (size_t)__builtin_ctz(bit) : 0;
    return values[index < count ? index : count - 1];
}

static double reported_gigabits(const struct port *port)
{
    static const double lanes[] = {1, 4, 8, 12, 2};
    static const double lane_gigabits[] = {2.5, 5, 10, 10, 14, 25, 50, 100, 200};
    return value_of_bit(port->attributes.active_width, lanes, sizeof lanes / sizeof *lanes) *
           value_of_bit(speed_bit(&port->attributes), lane_gigabits,
                        sizeof lane_gigabits / sizeof *lane_gigabits);
}

static double interface_gigabits(const struct port *port)
{
    char megabits[32] = "";
    FILE *file = fopen(interface_file(port, "speed").text, "re");
    if (!file)
        return 0;
    long speed = fgets(megabits, sizeof megabits, file) ? strtol(megabits, NULL, 10) : 0;
    (void)fclose(file);
    return speed > 0 ? (double)speed / 1000 : 0;
}

/* On Ethernet the kernel reports the slowest lanes for any speed that it cannot express. */
double port_find_gigabits(const struct port *port)
{
    bool is_in_doubt =
        port_is_ethernet(port) && !port->software && speed_bit(&port->attributes) <= SLOWEST_SPEED_BIT;
    return is_in_doubt ? interface_gigabits(port) : reported_gigabits(port);
}
