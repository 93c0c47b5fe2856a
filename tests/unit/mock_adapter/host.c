/* The mock's host: its adapters, and the count of what the transport holds. */
#include "mock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

enum {
    WIDTH_4X = 2,
    SPEED_25_GIGABITS = 32,
    MELLANOX = 0x2c9
};

struct mock mock;
pthread_mutex_t mock_lock = PTHREAD_MUTEX_INITIALIZER;

void mock_reset(void)
{
    mock = (struct mock){
        .limits = {.vendor_id = MELLANOX, .phys_port_cnt = 1, .max_qp_wr = 1024, .max_cqe = 8191},
        .most_inline = 1024,
    };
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
                 .gid_tbl_len = MOCK_GIDS,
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
