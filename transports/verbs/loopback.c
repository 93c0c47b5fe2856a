/* Flushes writes to a GPU. The adapter reads a byte back from it, and on PCIe a read passes no write. */
#include "verbs.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

enum {
    ACK_TIMEOUT_67_MS = 14, /* nothing crosses a wire */
    RETRIES = 6,
    SCRAP_BYTES = 2, /* the first is read into, and a trial reads the second */
    LONGEST_READ_MS = 5000,
    POLLS_BEFORE_YIELDING = 1000 /* soft-RoCE reads on the CPU */
};

/* Links that rdmacm connects join the partition of the IPoIB interface. The port may be only a limited member
 * of the default one, and those cannot talk even to themselves. */
static uint16_t partition_index(const xylem_device *device)
{
    int index = device->pkey_index;
    if (index == UNSET)
        index = port_find_pkey(&device->port, device->port.ip_pkey);
    return index == UNSET ? 0 : (uint16_t)index;
}

static int connect_to_itself(const xylem_device *device, struct ibv_qp *queue_pair)
{
    const struct port *port = &device->port;
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = partition_index(device),
        .port_num = port->number,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ,
        .ah_attr = direct_vector_to_itself(port),
        .path_mtu = port->attributes.active_mtu,
        .dest_qp_num = queue_pair->qp_num,
        .max_dest_rd_atomic = 1,
        .max_rd_atomic = 1,
        .timeout = ACK_TIMEOUT_67_MS,
        .retry_cnt = RETRIES,
    };
    int error = ibv_modify_qp(queue_pair, &attributes,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    attributes.qp_state = IBV_QPS_RTR;
    if (!error)
        error = ibv_modify_qp(queue_pair, &attributes,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    attributes.qp_state = IBV_QPS_RTS;
    if (!error)
        error = ibv_modify_qp(queue_pair, &attributes,
                              IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    return error;
}

/* On a page of its own, because after ibv_fork_init a child lacks the pages that are registered. */
static struct ibv_mr *make_scrap(struct ibv_pd *domain)
{
    void *page = mmap(NULL, SCRAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    struct ibv_mr *registration = ibv_reg_mr_iova2(domain, page, SCRAP_BYTES, (uintptr_t)page,
                                                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    if (!registration)
        munmap(page, SCRAP_BYTES);
    return registration;
}

static void destroy_scrap(struct ibv_mr *registration)
{
    void *page = registration->addr;
    ibv_dereg_mr(registration);
    munmap(page, SCRAP_BYTES);
}

static int latest_error(void)
{
    int error = errno;
    return error ? error : ENOMEM;
}

static int open_loopback(xylem_device *device)
{
    struct loopback *loopback = &device->loopback;
    loopback->registration = make_scrap(device->domain);
    if (!loopback->registration || !(loopback->cq = ibv_create_cq(device->port.context, 2, NULL, NULL, 0)))
        return latest_error();
    struct ibv_qp_init_attr attributes = {
        .send_cq = loopback->cq,
        .recv_cq = loopback->cq,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC};
    if (!(loopback->queue_pair = ibv_create_qp(device->domain, &attributes)))
        return latest_error();
    return connect_to_itself(device, loopback->queue_pair);
}

void loopback_close(xylem_device *device)
{
    struct loopback *loopback = &device->loopback;
    if (loopback->queue_pair)
        ibv_destroy_qp(loopback->queue_pair);
    if (loopback->cq)
        ibv_destroy_cq(loopback->cq);
    if (loopback->registration)
        destroy_scrap(loopback->registration);
    loopback->queue_pair = NULL;
    loopback->cq = NULL;
    loopback->registration = NULL;
}

/* Returns the cause of a failure, or null. */
static const char *read_byte(struct loopback *loopback, xylem_remote place)
{
    struct ibv_sge piece = {(uintptr_t)loopback->registration->addr, 1, loopback->registration->lkey};
    struct ibv_send_wr *refused, request = {.sg_list = &piece,
                                            .num_sge = 1,
                                            .opcode = IBV_WR_RDMA_READ,
                                            .send_flags = IBV_SEND_SIGNALED,
                                            .wr.rdma = {place.address, (uint32_t)place.key}};
    int error = ibv_post_send(loopback->queue_pair, &request, &refused);
    if (error)
        return strerror(error);
    struct ibv_wc completion;
    int64_t deadline = now_ms() + LONGEST_READ_MS;
    for (uint64_t polls = 0;; polls++) {
        bool is_late = now_ms() > deadline;
        int count = ibv_poll_cq(loopback->cq, 1, &completion);
        if (count > 0)
            return completion.status == IBV_WC_SUCCESS ? NULL : ibv_wc_status_str(completion.status);
        if (count < 0 || is_late)
            return "the adapter does not answer";
        if (polls > POLLS_BEFORE_YIELDING)
            sched_yield();
    }
}

/* With no place, it reads its own memory. */
static xylem_status read_back(xylem_device *device, const xylem_remote *place)
{
    struct loopback *loopback = &device->loopback;
    pthread_mutex_lock(&loopback->lock);
    int error = loopback->queue_pair ? 0 : open_loopback(device);
    const char *cause = NULL;
    if (error)
        cause = strerror(error);
    else if (place)
        cause = read_byte(loopback, *place);
    else
        cause = read_byte(loopback, (xylem_remote){(uintptr_t)loopback->registration->addr + 1,
                                                   loopback->registration->rkey});
    if (cause)
        loopback_close(device);
    pthread_mutex_unlock(&loopback->lock);
    if (!cause)
        return XYLEM_OK;
    return device->services->fail(XYLEM_ERR_TRANSPORT,
                                  "%s cannot flush writes to a GPU, since a read from itself fails: %s",
                                  device->port.name, cause);
}

xylem_status loopback_flush(xylem_device *device, xylem_region *region, xylem_remote place)
{
    (void)region;
    return read_back(device, &place);
}

xylem_status loopback_try(xylem_device *device)
{
    return read_back(device, NULL);
}
