/* The mock's host: its adapters, interfaces and clock, and the count of what the transport holds. */
#include "../../faults/injection/injection.h"
#include "mock.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

enum {
    WIDTH_4X = 2,
    SPEED_25_GIGABITS = 32,
    MELLANOX = 0x2c9
};

struct mock mock;

static int64_t milliseconds;
static int timer = -1;
static bool timer_runs;

void mock_reset(void)
{
    mock = (struct mock){
        .limits = {.vendor_id = MELLANOX, .phys_port_cnt = 1, .max_qp_wr = 1024, .max_cqe = 8191},
        .most_inline = 1024,
    };
    timer_runs = false;
}

struct mock_adapter *mock_add_infiniband(const char *name, const char *gid)
{
    struct mock_adapter *adapter = &mock.adapters[mock.adapter_count++];
    *adapter = (struct mock_adapter){
        .device.transport_type = IBV_TRANSPORT_IB,
        .port = {.state = IBV_PORT_ACTIVE,
                 .link_layer = IBV_LINK_LAYER_INFINIBAND,
                 .active_mtu = IBV_MTU_4096,
                 .active_width = WIDTH_4X,
                 .active_speed = SPEED_25_GIGABITS,
                 .max_msg_sz = 1 << 30,
                 .gid_tbl_len = 2,
                 .pkey_tbl_len = 3,
                 .lid = MOCK_LID},
        .gids = {gid},
    };
    (void)snprintf(adapter->device.name, sizeof adapter->device.name, "%s", name);
    return adapter;
}

struct mock_adapter *mock_add_roce(const char *name, const char *gid)
{
    struct mock_adapter *adapter = mock_add_infiniband(name, gid);
    adapter->port.link_layer = IBV_LINK_LAYER_ETHERNET;
    return adapter;
}

struct sockaddr_in mock_address(const char *ip)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(ip)};
}

bool mock_refuses(const char *function)
{
    if (!mock.refused || strcmp(mock.refused, function) != 0)
        return false;
    errno = mock.error;
    return true;
}

void *mock_make(size_t bytes)
{
    void *object = calloc(1, bytes);
    if (!object)
        abort();
    mock.objects++;
    return object;
}

int mock_destroy(void *object)
{
    mock.objects--;
    free(object);
    return 0;
}

int mock_open_signal(void)
{
    return eventfd(0, EFD_NONBLOCK);
}

void mock_raise(int signal)
{
    eventfd_write(signal, 1);
}

bool mock_take(int signal)
{
    eventfd_t count;
    return eventfd_read(signal, &count) == 0;
}

void mock_pass_seconds(int seconds)
{
    milliseconds += seconds * 1000;
    if (timer_runs)
        mock_raise(timer);
    timer_runs = false;
}

/* Each reading takes a millisecond, so that a bounded wait ends. */
WRAP(int, clock_gettime, (clockid_t clock, struct timespec *time))
{
    (void)clock;
    milliseconds++;
    *time = (struct timespec){.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1000000};
    return 0;
}

WRAP(int, timerfd_create, (int clock, int flags))
{
    (void)clock, (void)flags;
    return timer = mock_open_signal();
}

WRAP(int, timerfd_settime, (int descriptor, int flags, const void *value, void *old))
{
    (void)descriptor, (void)flags, (void)value, (void)old;
    timer_runs = true;
    return 0;
}

/* Hides this machine's own RDMA devices. */
WRAP(DIR *, opendir, (const char *path))
{
    (void)path;
    errno = ENOENT;
    return NULL;
}

WRAP(int, getifaddrs, (struct ifaddrs * *first))
{
    static struct ifaddrs interfaces[MOCK_ADAPTERS];
    static struct sockaddr_in addresses[MOCK_ADAPTERS], mask;
    mask = mock_address("255.255.255.0");
    *first = NULL;
    for (size_t i = 0; i < mock.adapter_count; i++) {
        if (!mock.adapters[i].ip)
            continue;
        addresses[i] = mock_address(mock.adapters[i].ip);
        interfaces[i] = (struct ifaddrs){.ifa_next = *first,
                                         .ifa_name = mock.adapters[i].device.name,
                                         .ifa_addr = (struct sockaddr *)&addresses[i],
                                         .ifa_netmask = (struct sockaddr *)&mask};
        *first = &interfaces[i];
    }
    mock.objects++;
    return 0;
}

WRAP(void, freeifaddrs, (struct ifaddrs * first))
{
    (void)first;
    mock.objects--;
}
