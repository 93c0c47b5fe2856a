/* Creates a link's reliable-connection queue pair and moves it through its states. */
#include "verbs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

enum {
    WANTED_INLINE = 256,
    LEAST_INLINE = 16,
    ABSURD_INLINE = 16384,
    /* The wait for an acknowledgement is 4.096 us << this. With the retries, soft-RoCE, which loses packets
     * often, outlasts an outage of 1.9 s, and an adapter, which a congested fabric can pause, one of 34 s. */
    SOFTWARE_ACK_TIMEOUT = 16,
    ADAPTER_ACK_TIMEOUT = 20,
    SOFTWARE_RETRIES = 6, /* it takes 7 as "for ever", which would turn a dead peer into a hang */
    ADAPTER_RETRIES = 7,
    /* Credits guarantee a receive for every write, so on soft-RoCE a retry could only hide a fault. An
     * adapter may also answer "not ready" for a passing want of its own. 7 would mean for ever. */
    SOFTWARE_RNR_RETRIES = 0,
    ADAPTER_RNR_RETRIES = 6,
    RNR_TIMER_640_US = 12
};

static struct ibv_qp *create(xylem_link *link, struct ibv_qp_cap *capacities)
{
    struct ibv_qp_init_attr attributes = {.qp_context = link,
                                          .send_cq = link->queue->cq,
                                          .recv_cq = link->queue->cq,
                                          .cap = *capacities,
                                          .qp_type = IBV_QPT_RC};
    attributes.cap.max_send_sge = attributes.cap.max_recv_sge = 1;
    struct ibv_qp *queue_pair = ibv_create_qp(link->endpoint->device->domain, &attributes);
    *capacities = attributes.cap;
    return queue_pair;
}

/* MANA's driver grants any amount, and then ignores the flag and faults on the source's missing key. */
static bool ignores_inline(xylem_link *link)
{
    struct ibv_qp_cap capacities = {.max_send_wr = 1, .max_recv_wr = 1, .max_inline_data = ABSURD_INLINE};
    struct ibv_qp *trial = create(link, &capacities);
    if (trial)
        ibv_destroy_qp(trial);
    return trial && capacities.max_inline_data >= ABSURD_INLINE;
}

/* No query gives the inline limit: an adapter just refuses too much. */
static int create_with_most_inline(xylem_link *link, uint32_t sends, uint32_t receives)
{
    xylem_device *device = link->endpoint->device;
    int known = device->inline_bytes;
    uint32_t bytes = known != UNSET ? (uint32_t)known : ignores_inline(link) ? 0 : WANTED_INLINE;
    for (;; bytes = bytes > LEAST_INLINE ? bytes - LEAST_INLINE : 0) {
        struct ibv_qp_cap capacities = {
            .max_send_wr = sends, .max_recv_wr = receives, .max_inline_data = bytes};
        if ((link->queue_pair = create(link, &capacities))) {
            link->max_inline = capacities.max_inline_data;
            device->inline_bytes = (int)bytes;
            return 0;
        }
        if (bytes == 0)
            return errno ? errno : ENOMEM;
    }
}

static int initialize(xylem_link *link)
{
    const xylem_device *device = link->endpoint->device;
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = device->pkey_index == UNSET ? 0 : (uint16_t)device->pkey_index,
        .port_num = device->port.number,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
    };
    return ibv_modify_qp(link->queue_pair, &attributes,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

xylem_status queue_pair_create(xylem_link *link, uint32_t depth)
{
    const xylem_device *device = link->endpoint->device;
    uint32_t most = (uint32_t)device->limits.max_qp_wr;
    if ((uint64_t)depth + RECEIVE_CHAIN > most)
        return device->services->fail(XYLEM_ERR_RESOURCE, "%s cannot queue %u receives; its limit is %u",
                                      device->port.name, depth + RECEIVE_CHAIN, most);
    /* Up to a chain less one wait to be replaced, which leaves `depth` and one for the peer's goodbye. */
    uint32_t receives = depth + RECEIVE_CHAIN;
    uint32_t sends = most < SEND_SLOTS ? most : SEND_SLOTS;
    link->send_capacity = sends - 1; /* and one for our own goodbye */

    link->reserved_completions = sends + receives;
    int error = endpoint_reserve_completions(link->endpoint, link->reserved_completions, &link->queue);
    if (error)
        return device_cannot(device, "create a completion queue", error);
    error = create_with_most_inline(link, sends, receives);
    if (!error)
        error = initialize(link);
    if (!error)
        error = post_receives(link, receives);
    if (!error)
        return XYLEM_OK;
    char action[CAUSE_BYTES];
    (void)snprintf(action, sizeof action, "create a queue pair (the adapter allows %d in all)",
                   device->limits.max_qp);
    return device_cannot(device, action, error);
}

static enum ibv_mtu smaller_mtu(enum ibv_mtu a, enum ibv_mtu b)
{
    return a < b ? a : b;
}

static int ready_to_receive(xylem_link *link, struct path path)
{
    const xylem_device *device = link->endpoint->device;
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = path.vector,
        .path_mtu = smaller_mtu(path.mtu, smaller_mtu(link->own.mtu, link->peer.mtu)),
        .dest_qp_num = ntohl(link->peer.queue_pair),
        .rq_psn = ntohl(link->peer.first_packet),
        .min_rnr_timer = RNR_TIMER_640_US,
    };
    int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    if (device->service_level != UNSET)
        attributes.ah_attr.sl = (uint8_t)device->service_level;
    if (device->traffic_class != UNSET)
        attributes.ah_attr.grh.traffic_class = (uint8_t)device->traffic_class;
    if (device->pkey_index == UNSET && path.pkey_index != UNSET) {
        attributes.pkey_index = (uint16_t)path.pkey_index;
        mask |= IBV_QP_PKEY_INDEX;
    }
    return ibv_modify_qp(link->queue_pair, &attributes, mask);
}

uint8_t queue_pair_usual_ack_timeout(const struct port *port)
{
    return port->software ? SOFTWARE_ACK_TIMEOUT : ADAPTER_ACK_TIMEOUT;
}

uint8_t queue_pair_retries(const struct port *port)
{
    return port->software ? SOFTWARE_RETRIES : ADAPTER_RETRIES;
}

static int ready_to_send(xylem_link *link)
{
    bool software = link->endpoint->device->port.software;
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = ntohl(link->own.first_packet),
        .timeout = link->endpoint->device->ack_timeout,
        .retry_cnt = queue_pair_retries(&link->endpoint->device->port),
        .rnr_retry = software ? SOFTWARE_RNR_RETRIES : ADAPTER_RNR_RETRIES,
    };
    return ibv_modify_qp(link->queue_pair, &attributes,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_MAX_QP_RD_ATOMIC);
}

/* The options are the vendor's secret, so only equal offers are sure to suit both ends. Both see both. */
static int enhance(xylem_link *link)
{
    const struct link_address *own = &link->own, *peer = &link->peer;
    if (!own->ece_options || own->ece_options != peer->ece_options || own->ece_vendor != peer->ece_vendor)
        return 0;
    return ibv_set_ece(link->queue_pair, &(struct ibv_ece){.vendor_id = ntohl(own->ece_vendor),
                                                           .options = ntohl(own->ece_options)});
}

int queue_pair_start(xylem_link *link, struct path path)
{
    int error = enhance(link);
    if (!error)
        error = ready_to_receive(link, path);
    return error ? error : ready_to_send(link);
}

/* This fails only on a dead adapter, which has stopped the queue pair anyway. */
void queue_pair_stop(xylem_link *link)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(link->queue_pair, &attributes, IBV_QP_STATE);
}

void queue_pair_destroy(xylem_link *link)
{
    if (link->queue_pair)
        ibv_destroy_qp(link->queue_pair);
    link->queue_pair = NULL;
}
