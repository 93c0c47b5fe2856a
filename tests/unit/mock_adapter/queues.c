/* The mock's libibverbs: completion queues and queue pairs. */
#include "mock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Its descriptor is a pipe, which carries pointers to the queues that have news. */
struct channel {
    struct ibv_comp_channel channel;
    int writing_end;
};

struct queue {
    struct ibv_cq cq;
    bool is_armed;
    size_t pushed, polled;
    struct ibv_wc entries[];
};

void mock_push_completion(struct ibv_cq *cq, struct ibv_wc completion)
{
    struct queue *queue = (struct queue *)cq;
    if (queue->pushed - queue->polled == (size_t)cq->cqe)
        abort();
    queue->entries[queue->pushed++ % (size_t)cq->cqe] = completion;
    if (queue->is_armed &&
        write(((struct channel *)cq->channel)->writing_end, (void *)&cq, sizeof(void *)) < 0)
        abort();
    queue->is_armed = false;
}

static int poll_cq(struct ibv_cq *cq, int capacity, struct ibv_wc *batch)
{
    struct queue *queue = (struct queue *)cq;
    int count = 0;
    pthread_mutex_lock(&mock_lock);
    while (count < capacity && queue->polled < queue->pushed)
        batch[count++] = queue->entries[queue->polled++ % (size_t)cq->cqe];
    pthread_mutex_unlock(&mock_lock);
    return mock_refuses("ibv_poll_cq") ? -1 : count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    (void)solicited_only;
    pthread_mutex_lock(&mock_lock);
    ((struct queue *)cq)->is_armed = true;
    pthread_mutex_unlock(&mock_lock);
    return mock_result("ibv_req_notify_cq");
}

static enum ibv_wc_status judge_read(const struct mock_queue_pair *queue_pair,
                                     const struct ibv_send_wr *request)
{
    const struct ibv_qp *qp = &queue_pair->qp;
    const struct ibv_qp_attr *path = &queue_pair->receiving;
    const struct ibv_port_attr *port = &mock_adapter_of(qp->context)->port;
    const struct ibv_sge *piece = request->sg_list;
    bool is_addressed = port->link_layer == IBV_LINK_LAYER_ETHERNET ? path->ah_attr.is_global
                                                                    : path->ah_attr.dlid == port->lid;
    if (qp->state != IBV_QPS_RTS || path->dest_qp_num != qp->qp_num || !is_addressed)
        return IBV_WC_RETRY_EXC_ERR;
    if (!path->max_dest_rd_atomic || !queue_pair->sending.max_rd_atomic ||
        !(queue_pair->access & IBV_ACCESS_REMOTE_READ))
        return IBV_WC_REM_INV_REQ_ERR;
    if (!mock_find_memory(qp->pd, request->wr.rdma.rkey, request->wr.rdma.remote_addr, piece->length,
                          IBV_ACCESS_REMOTE_READ))
        return IBV_WC_REM_ACCESS_ERR;
    if (!mock_find_memory(qp->pd, piece->lkey, piece->addr, piece->length, IBV_ACCESS_LOCAL_WRITE))
        return IBV_WC_LOC_PROT_ERR;
    return IBV_WC_SUCCESS;
}

/* Only a queue pair that is connected to itself can read, and no byte moves. */
static void read_from_itself(struct mock_queue_pair *queue_pair, const struct ibv_send_wr *request)
{
    pthread_mutex_lock(&mock_lock);
    mock.reads++;
    enum ibv_wc_status status = judge_read(queue_pair, request);
    if (!queue_pair->is_stuck && (status != IBV_WC_SUCCESS || request->send_flags & IBV_SEND_SIGNALED))
        mock_push_completion(
            queue_pair->qp.send_cq,
            (struct ibv_wc){.wr_id = request->wr_id, .status = status, .opcode = IBV_WC_RDMA_READ});
    queue_pair->is_stuck |= status != IBV_WC_SUCCESS;
    pthread_mutex_unlock(&mock_lock);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    (void)refused;
    for (; request; request = request->next) {
        mock.inline_writes += (request->send_flags & IBV_SEND_INLINE) != 0;
        if (request->opcode == IBV_WR_RDMA_READ)
            read_from_itself((struct mock_queue_pair *)qp, request);
        else
            mock.transmit((struct mock_queue_pair *)qp, request);
    }
    return mock_result("ibv_post_send");
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    struct mock_queue_pair *queue_pair = (struct mock_queue_pair *)qp;
    (void)refused;
    pthread_mutex_lock(&mock_lock);
    queue_pair->receive_id = request->wr_id;
    for (; request; request = request->next)
        queue_pair->receives++;
    pthread_mutex_unlock(&mock_lock);
    return mock_result("ibv_post_recv");
}

const struct ibv_context_ops mock_queue_calls = {
    .poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send, .post_recv = post_recv};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int ends[2];
    if (mock_refuses(__func__) || pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    struct channel *channel = mock_make(sizeof *channel);
    *channel = (struct channel){{.context = context, .fd = ends[0]}, ends[1]};
    return &channel->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    close(channel->fd);
    close(((struct channel *)channel)->writing_end);
    return mock_destroy(channel);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    if (read(channel->fd, (void *)cq, sizeof(void *)) < 0)
        return -1;
    *cq_context = (*cq)->cq_context;
    mock.objects++;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    (void)cq;
    mock.objects -= (int)nevents;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    (void)comp_vector;
    if (mock_refuses(__func__))
        return NULL;
    struct queue *queue = mock_make(sizeof *queue + (size_t)cqe * sizeof *queue->entries);
    queue->cq = (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    return mock_destroy(cq);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    errno = EINVAL;
    if (mock_refuses(__func__) ||
        (qp_init_attr->cap.max_inline_data > mock.most_inline && !mock.ignores_inline))
        return NULL;
    struct mock_queue_pair *queue_pair = mock_make(sizeof *queue_pair);
    pthread_mutex_lock(&mock_lock);
    queue_pair->qp = (struct ibv_qp){.context = pd->context,
                                     .qp_context = qp_init_attr->qp_context,
                                     .pd = pd,
                                     .send_cq = qp_init_attr->send_cq,
                                     .recv_cq = qp_init_attr->recv_cq,
                                     .qp_num = ++mock.last_queue_pair_number};
    queue_pair->next = mock.queue_pairs;
    mock.queue_pairs = queue_pair;
    pthread_mutex_unlock(&mock_lock);
    mock_adapter_of(pd->context)->queue_pairs++;
    return &queue_pair->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    struct mock_queue_pair *queue_pair = (struct mock_queue_pair *)qp;
    if (attr->qp_state != IBV_QPS_ERR && mock_refuses(__func__))
        return mock.error;
    pthread_mutex_lock(&mock_lock);
    if (attr_mask & IBV_QP_PKEY_INDEX)
        queue_pair->pkey_index = attr->pkey_index;
    if (attr_mask & IBV_QP_ACCESS_FLAGS)
        queue_pair->access = attr->qp_access_flags;
    if (attr->qp_state == IBV_QPS_RTR)
        queue_pair->receiving = *attr;
    if (attr->qp_state == IBV_QPS_RTS)
        queue_pair->sending = *attr;
    qp->state = attr->qp_state;
    pthread_mutex_unlock(&mock_lock);
    return 0;
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
    (void)qp;
    *ece = (struct ibv_ece){.vendor_id = mock.limits.vendor_id, .options = mock.ece_options};
    return mock.ece_options ? 0 : EOPNOTSUPP;
}

/* The driver passes the options on with the next change of state, so later is too late. */
int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
    if (qp->state == IBV_QPS_INIT)
        ((struct mock_queue_pair *)qp)->ece_options = ece->options;
    return mock.ece_options && ece->vendor_id == mock.limits.vendor_id ? 0 : EINVAL;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    pthread_mutex_lock(&mock_lock);
    struct mock_queue_pair **place = &mock.queue_pairs;
    while (&(*place)->qp != qp)
        place = &(*place)->next;
    *place = (*place)->next;
    pthread_mutex_unlock(&mock_lock);
    return mock_destroy(qp);
}
