/* Connects a link through librdmacm, which finds the path and tells each end when the other is gone.
 * The queue pair is the link's own, because it must exist before the peer is known. */
#include "verbs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    BACKLOG = 1024,
    RESOLVE_TIMEOUT_MS = 2000,
    REJECT_NO_LISTENER = 8,
    REJECT_STALE_CONNECTION = 10, /* the peer still remembers an earlier queue pair of this number */
    REJECT_BY_CONSUMER = 28,      /* the kernel's answer, too, when the listener's backlog is full */
    TRIES_AT_A_FULL_BACKLOG = 20
};

static int create_id(xylem_endpoint *endpoint, xylem_link *link, struct rdma_cm_id **id)
{
    if (rdma_create_id(endpoint->rdmacm, id, link, RDMA_PS_TCP) != 0)
        return errno;
    /* On RoCE this also picks the Ethernet priority. If it fails, the queue pair still gets the class. */
    uint8_t traffic_class = (uint8_t)endpoint->device->traffic_class;
    if (endpoint->device->traffic_class != UNSET)
        rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class, sizeof traffic_class);
    return 0;
}

static int open_channel(xylem_endpoint *endpoint)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    if (!channel)
        return errno ? errno : ENODEV;
    int error = endpoint_watch(endpoint, channel->fd, SOURCE_RDMACM);
    if (error)
        rdma_destroy_event_channel(channel);
    else
        endpoint->rdmacm = channel;
    return error;
}

static int open_listener(xylem_endpoint *endpoint)
{
    struct rdma_cm_id *id;
    int error = create_id(endpoint, NULL, &id);
    if (error)
        return error;
    struct sockaddr_storage address = gid_to_socket_address(&endpoint->device->port.ip, 0);
    if (rdma_bind_addr(id, (struct sockaddr *)&address) != 0 || rdma_listen(id, BACKLOG) != 0) {
        error = errno;
        rdma_destroy_id(id);
        return error;
    }
    endpoint->listener = id;
    return 0;
}

int rdmacm_prepare(xylem_link *link)
{
    xylem_endpoint *endpoint = link->endpoint;
    int error = endpoint->rdmacm ? 0 : open_channel(endpoint);
    if (error || link->active)
        return error;
    error = endpoint->listener ? 0 : open_listener(endpoint);
    if (!error)
        link->own.listener_port = rdma_get_src_port(endpoint->listener);
    return error;
}

/* Destroying the identifier disconnects or rejects, whichever its state calls for. */
void rdmacm_hang_up(xylem_link *link)
{
    if (link->id)
        rdma_destroy_id(link->id);
    link->id = NULL;
}

/* librdmacm keeps each device open until it lists them again, and soft-RoCE's removal waits for that. */
void rdmacm_forget_removed_devices(void)
{
    struct ibv_context **devices = rdma_get_devices(NULL);
    if (devices)
        rdma_free_devices(devices);
}

static int start_queue_pair(xylem_link *link)
{
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT}, receiving = {.qp_state = IBV_QPS_RTR};
    int mask;
    if (rdma_init_qp_attr(link->id, &initial, &mask) != 0 ||
        rdma_init_qp_attr(link->id, &receiving, &mask) != 0)
        return errno;
    struct path path = {.vector = receiving.ah_attr, .mtu = receiving.path_mtu, .pkey_index = UNSET};
    if (port_is_ethernet(&link->endpoint->device->port))
        path.vector.static_rate = IBV_RATE_MAX; /* older kernels guess a cap from the interface's speed */
    else
        path.pkey_index = initial.pkey_index;
    return queue_pair_start(link, path);
}

static struct rdma_conn_param parameters_of(const xylem_link *link)
{
    return (struct rdma_conn_param){.retry_count = queue_pair_retries(&link->endpoint->device->port),
                                    .qp_num = link->queue_pair->qp_num};
}

static void accept_request(xylem_link *link)
{
    struct rdma_conn_param parameters = parameters_of(link);
    int error = start_queue_pair(link);
    if (!error && rdma_accept(link->id, &parameters) != 0)
        error = errno;
    if (error)
        link_fail(link, XYLEM_ERR_TRANSPORT, "cannot accept the connection: %s", strerror(error));
}

static void resolve_address(xylem_link *link)
{
    struct sockaddr_storage source = gid_to_socket_address(&link->own.ip, 0);
    struct sockaddr_storage destination = gid_to_socket_address(&link->peer.ip, link->peer.listener_port);
    int error = create_id(link->endpoint, link, &link->id);
    if (error)
        link_fail(link, XYLEM_ERR_RESOURCE, "cannot create an rdmacm identifier: %s", strerror(error));
    else if (rdma_resolve_addr(link->id, (struct sockaddr *)&source, (struct sockaddr *)&destination,
                               RESOLVE_TIMEOUT_MS) != 0)
        link_retry_later(link, "resolve the peer's address", errno);
}

void rdmacm_attempt(xylem_link *link)
{
    RESERVE_STREAMS_THROUGH(link->endpoint->device->services);
    if (link->active)
        resolve_address(link);
    else if (link->id)
        accept_request(link);
}

static void send_request(xylem_link *link)
{
    struct rdma_conn_param parameters = parameters_of(link);
    parameters.private_data = link->peer.secret;
    parameters.private_data_len = SECRET_BYTES;
    if (rdma_connect(link->id, &parameters) != 0)
        link_retry_later(link, "send the connection request", errno);
    else
        link_await_answer(link);
}

static void finish_connecting(xylem_link *link)
{
    int error = start_queue_pair(link);
    if (!error && rdma_establish(link->id) != 0)
        error = errno;
    if (error)
        link_fail(link, XYLEM_ERR_TRANSPORT, "cannot complete the connection: %s", strerror(error));
    else
        link_established(link);
}

static void handle_rejection(xylem_link *link, int reason)
{
    if (link->state != LINK_CONNECTING || !link->active)
        link_fail_closed(link);
    else if (reason == REJECT_STALE_CONNECTION)
        link_retry_later(link, "replace an earlier connection", EADDRINUSE);
    else if (reason == REJECT_BY_CONSUMER && link->setbacks < TRIES_AT_A_FULL_BACKLOG)
        link_retry_later(link, "get past the peer's backlog", ECONNREFUSED);
    else if (reason == REJECT_NO_LISTENER && link->peer.has_other_ports)
        link_fail(link, XYLEM_ERR_PEER_LOST,
                  "the peer refused the connection; it has exited, or another of its ports answered ARP for "
                  "this one (set arp_ignore=1 there)");
    else
        link_fail(link, XYLEM_ERR_PEER_LOST,
                  "the peer refused the connection (reason %d); it has probably exited", reason);
}

static void handle_link_event(xylem_link *link, enum rdma_cm_event_type type, int status)
{
    switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(link->id, RESOLVE_TIMEOUT_MS) != 0)
            link_retry_later(link, "resolve the route", errno);
        break;
    case RDMA_CM_EVENT_ADDR_ERROR:
        link_retry_later(link, "resolve the peer's address", abs(status));
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        link->has_route = true;
        send_request(link);
        break;
    case RDMA_CM_EVENT_ROUTE_ERROR:
        link_retry_later(link, "resolve the route", abs(status));
        break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        finish_connecting(link);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        link_established(link);
        break;
    case RDMA_CM_EVENT_REJECTED:
        handle_rejection(link, status);
        break;
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
        link_fail_unanswered(link);
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
        link_fail_closed(link);
        break;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
        link_fail(link, XYLEM_ERR_TRANSPORT, "the adapter was removed");
        break;
    default:
        break;
    }
}

static xylem_link *find_invited(const xylem_endpoint *endpoint, const struct rdma_conn_param *request)
{
    if (!request->private_data || request->private_data_len < SECRET_BYTES)
        return NULL;
    for (xylem_link *link = endpoint->links; link; link = link->next)
        if (!link->active && !link->id && link->state <= LINK_CONNECTING &&
            secrets_match(link->own.secret, request->private_data))
            return link;
    return NULL;
}

/* A request that comes before the link knows its peer waits for rdmacm_attempt. */
static void handle_request(xylem_endpoint *endpoint, struct rdma_cm_id *id, xylem_link *link)
{
    if (!link) {
        endpoint->device->services->log(XYLEM_LOG_INFO,
                                        "verbs: %s rejected a request without a link's secret",
                                        endpoint->device->port.name);
        rdma_reject(id, NULL, 0);
        rdma_destroy_id(id);
        return;
    }
    id->context = link;
    link->id = id;
    if (link->state == LINK_CONNECTING)
        accept_request(link);
}

void rdmacm_handle_events(xylem_endpoint *endpoint)
{
    RESERVE_STREAMS_THROUGH(endpoint->device->services);
    struct rdma_cm_event *event;
    while (rdma_get_cm_event(endpoint->rdmacm, &event) == 0) {
        struct rdma_cm_id *id = event->id;
        enum rdma_cm_event_type type = event->event;
        int status = event->status;
        bool is_request = type == RDMA_CM_EVENT_CONNECT_REQUEST;
        xylem_link *link = is_request ? find_invited(endpoint, &event->param.conn) : id->context;
        /* First, because destroying an identifier waits for this. */
        rdma_ack_cm_event(event);

        if (type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
            endpoint->device->is_removed = true;
            endpoint_fail(endpoint, "the adapter was removed");
        }
        if (is_request)
            handle_request(endpoint, id, link);
        else if (link)
            handle_link_event(link, type, status);
    }
}
