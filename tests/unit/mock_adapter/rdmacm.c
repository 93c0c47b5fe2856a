/* The mock's librdmacm. It makes no event of its own accord: tests play the network, one event at a time. */
#include "mock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static struct rdma_cm_event pending;

static struct rdma_cm_id *make_id(struct rdma_event_channel *channel, void *context)
{
    mock.id = mock_make(sizeof *mock.id);
    mock.id->channel = channel;
    mock.id->context = context;
    return mock.id;
}

void mock_rdmacm_event(enum rdma_cm_event_type type, int status)
{
    if (!mock.id)
        abort();
    pending = (struct rdma_cm_event){.id = mock.id, .event = type, .status = status};
    mock_raise(mock.id->channel->fd);
}

void mock_rdmacm_request(const void *secret, uint8_t bytes)
{
    make_id(mock.id->channel, NULL);
    mock_rdmacm_event(RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    pending.param.conn = (struct rdma_conn_param){.private_data = secret, .private_data_len = bytes};
}

static int result_of(const char *function)
{
    return mock_refuses(function) ? -1 : 0;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    if (mock_refuses(__func__))
        return NULL;
    struct rdma_event_channel *channel = mock_make(sizeof *channel);
    channel->fd = mock_open_signal();
    return channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    close(channel->fd);
    mock_destroy(channel);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    (void)ps;
    if (mock_refuses(__func__))
        return -1;
    *id = make_id(channel, context);
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    if (id == mock.id)
        mock.id = NULL;
    return mock_destroy(id);
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    static struct ibv_context context;
    for (size_t i = 0; i < mock.adapter_count; i++) {
        const char *ip = mock.adapters[i].ip;
        if (ip && mock_address(ip).sin_addr.s_addr == ((struct sockaddr_in *)addr)->sin_addr.s_addr) {
            context.device = &mock.adapters[i].device;
            id->verbs = &context;
            id->port_num = 1;
            id->route.addr.addr.ibaddr.pkey = htons(MOCK_IPOIB_PKEY);
            return result_of(__func__);
        }
    }
    errno = EADDRNOTAVAIL;
    return -1;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    (void)id, (void)backlog;
    return result_of(__func__);
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
    (void)id, (void)src_addr, (void)dst_addr, (void)timeout_ms;
    mock.resolutions++;
    return result_of(__func__);
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    (void)id, (void)timeout_ms;
    return result_of(__func__);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    (void)id, (void)conn_param;
    return result_of(__func__);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    (void)id, (void)conn_param;
    return result_of(__func__);
}

int rdma_establish(struct rdma_cm_id *id)
{
    (void)id;
    return result_of(__func__);
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    (void)id;
    *qp_attr_mask = 0;
    qp_attr->pkey_index = MOCK_PATH_PKEY_INDEX;
    qp_attr->path_mtu = IBV_MTU_2048;
    qp_attr->ah_attr.dlid = MOCK_PATH_LID;
    return result_of(__func__);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    if (!mock_take(channel->fd))
        return -1;
    *event = mock_make(sizeof **event);
    **event = pending;
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    return mock_destroy(event);
}

/* No device stays open on the mock's behalf. */
struct ibv_context **rdma_get_devices(int *num_devices)
{
    if (num_devices)
        *num_devices = 0;
    return NULL;
}

void rdma_free_devices(struct ibv_context **list)
{
    (void)list;
}
