/* The mock's libibverbs. */
#include "mock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#undef ibv_query_port

enum {
    MOST_COMPLETIONS = 64
};

static struct ibv_wc completions[MOST_COMPLETIONS];
static size_t completed, polled;
static struct ibv_async_event async_event;

void mock_complete(enum ibv_wc_status status, enum ibv_wc_opcode opcode)
{
    completions[completed++ % MOST_COMPLETIONS] =
        (struct ibv_wc){.wr_id = mock.work_id, .status = status, .opcode = opcode};
}

void mock_async_event(struct ibv_async_event event)
{
    async_event = event;
    mock_raise(mock.queue_pair->context->async_fd);
}

static int result_of(const char *function)
{
    return mock_refuses(function) ? mock.error : 0;
}

static int poll_cq(struct ibv_cq *cq, int capacity, struct ibv_wc *batch)
{
    (void)cq;
    int count = 0;
    while (count < capacity && polled < completed)
        batch[count++] = completions[polled++ % MOST_COMPLETIONS];
    return mock_refuses("ibv_poll_cq") ? -1 : count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    (void)cq, (void)solicited_only;
    return result_of("ibv_req_notify_cq");
}

/* The peer acknowledges a goodbye. Tests complete the writes. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    (void)qp, (void)refused;
    if (request->opcode == IBV_WR_SEND && !mock.peer_is_silent)
        mock_complete(IBV_WC_SUCCESS, IBV_WC_SEND);
    return result_of("ibv_post_send");
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    (void)qp, (void)refused;
    mock.work_id = request->wr_id;
    return result_of("ibv_post_recv");
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    (void)num_devices;
    struct ibv_device **list = mock_make(sizeof(struct ibv_device * [MOCK_ADAPTERS + 1]));
    for (size_t i = 0; i < mock.adapter_count; i++)
        list[i] = &mock.adapters[i].device;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    mock_destroy(list);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (mock_refuses(__func__))
        return NULL;
    struct ibv_context *context = mock_make(sizeof *context);
    context->device = device;
    context->async_fd = mock_open_signal();
    context->ops = (struct ibv_context_ops){
        .poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv};
    return context;
}

int ibv_close_device(struct ibv_context *context)
{
    close(context->async_fd);
    return mock_destroy(context);
}

static const struct mock_adapter *adapter_of(const struct ibv_context *context)
{
    return (const struct mock_adapter *)context->device;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    (void)context;
    *device_attr = mock.limits;
    return result_of(__func__);
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
    *(struct ibv_port_attr *)port_attr = adapter_of(context)->port;
    return port_num == 1 ? result_of(__func__) : EINVAL;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    static const uint16_t keys[] = {0xffff, 0x8001, 0x8002};
    (void)context, (void)port_num;
    *pkey = htons(keys[index]);
    return 0;
}

static struct ibv_gid_entry gid_entry(const struct mock_adapter *adapter, uint32_t index)
{
    bool is_roce = adapter->port.link_layer == IBV_LINK_LAYER_ETHERNET;
    struct ibv_gid_entry entry = {
        .gid_index = index, .port_num = 1, .gid_type = is_roce ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
    if (adapter->gids[index])
        inet_pton(AF_INET6, adapter->gids[index], entry.gid.raw);
    return entry;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    (void)port_num, (void)flags, (void)entry_size;
    *entry = gid_entry(adapter_of(context), gid_index);
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
                             uint32_t flags, size_t entry_size)
{
    (void)flags, (void)entry_size;
    uint32_t count = 0;
    for (; count < max_entries && adapter_of(context)->gids[count]; count++)
        entries[count] = gid_entry(adapter_of(context), count);
    return count;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return mock_refuses("ibv_fork_init") ? IBV_FORK_DISABLED : IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void)
{
    return result_of(__func__);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (mock_refuses(__func__))
        return NULL;
    struct ibv_pd *pd = mock_make(sizeof *pd);
    pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return mock_destroy(pd);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    (void)pd, (void)addr, (void)length, (void)iova, (void)access;
    return mock_refuses("ibv_reg_mr") ? NULL : mock_make(sizeof(struct ibv_mr));
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    mock_destroy(mr);
    return result_of(__func__);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    (void)context;
    if (mock_refuses(__func__))
        return NULL;
    struct ibv_comp_channel *channel = mock_make(sizeof *channel);
    channel->fd = mock_open_signal();
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    close(channel->fd);
    return mock_destroy(channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    (void)channel, (void)comp_vector;
    if (mock_refuses(__func__))
        return NULL;
    struct ibv_cq *cq = mock_make(sizeof *cq);
    cq->context = context;
    cq->cq_context = cq_context;
    cq->cqe = cqe;
    return cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    polled = completed;
    return mock_destroy(cq);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    errno = EINVAL;
    if (mock_refuses(__func__) || qp_init_attr->cap.max_inline_data > mock.most_inline)
        return NULL;
    struct ibv_qp *qp = mock.queue_pair = mock_make(sizeof *qp);
    qp->context = pd->context;
    qp->qp_context = qp_init_attr->qp_context;
    qp->recv_cq = qp_init_attr->recv_cq;
    return qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (attr->qp_state == IBV_QPS_RTR) {
        mock.receiving = *attr;
        if (!(attr_mask & IBV_QP_PKEY_INDEX))
            mock.receiving.pkey_index = 0;
    }
    if (attr->qp_state != IBV_QPS_ERR && mock_refuses(__func__))
        return mock.error;
    qp->state = attr->qp_state;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    return mock_destroy(qp);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (!mock_take(context->async_fd))
        return -1;
    *event = async_event;
    mock.objects++;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    (void)event;
    mock.objects--;
}
