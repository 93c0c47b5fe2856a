/* Hands a device's asynchronous events to the endpoints they concern, whichever thread happens to read them.
 */
#include "verbs.h"

#include <sys/eventfd.h>

void async_events_subscribe(xylem_endpoint *endpoint)
{
    xylem_device *device = endpoint->device;
    pthread_mutex_lock(&device->lock);
    endpoint->next = device->endpoints;
    device->endpoints = endpoint;
    pthread_mutex_unlock(&device->lock);
}

void async_events_unsubscribe(xylem_endpoint *endpoint)
{
    xylem_device *device = endpoint->device;
    pthread_mutex_lock(&device->lock);
    xylem_endpoint **place = &device->endpoints;
    while (*place && *place != endpoint)
        place = &(*place)->next;
    if (*place)
        *place = endpoint->next;
    pthread_mutex_unlock(&device->lock);
}

static void alarm_endpoint(xylem_endpoint *endpoint, const char *cause)
{
    if (!endpoint)
        return;
    atomic_store(&endpoint->alarm, cause);
    eventfd_write(endpoint->alarm_descriptor, 1);
}

static void alarm_link(xylem_link *link, const char *cause)
{
    if (!link)
        return;
    atomic_store(&link->alarm, cause);
    eventfd_write(link->endpoint->alarm_descriptor, 1);
}

/* The link or endpoint is alive: destroying a queue waits until its events are acknowledged. The loopback's
 * queues have neither, and its next read finds their fault. */
static void dispatch(xylem_device *device, const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_QP_ACCESS_ERR:
        alarm_link(event->element.qp->qp_context, "the peer wrote to memory that is not registered for it");
        break;
    case IBV_EVENT_QP_REQ_ERR:
        alarm_link(event->element.qp->qp_context, "the peer sent an invalid request");
        break;
    case IBV_EVENT_QP_FATAL:
        alarm_link(event->element.qp->qp_context, "the adapter gave up the queue pair; see dmesg");
        break;
    case IBV_EVENT_CQ_ERR:
        alarm_endpoint(event->element.cq->cq_context, "a completion queue broke; see dmesg");
        break;
    case IBV_EVENT_DEVICE_FATAL:
        for (xylem_endpoint *endpoint = device->endpoints; endpoint; endpoint = endpoint->next)
            alarm_endpoint(endpoint, "the adapter failed or was removed; see dmesg");
        break;
    case IBV_EVENT_PORT_ERR:
        /* Retransmission outlasts a short outage, and the library warns of a long one. */
        if (event->element.port_num == device->port.number)
            device->services->log(XYLEM_LOG_INFO, "verbs: the link of %s went down", device->port.name);
        break;
    default:
        device->services->log(XYLEM_LOG_DEBUG, "verbs: %s: %s", device->port.name,
                              ibv_event_type_str(event->event_type));
    }
}

void async_events_dispatch(xylem_device *device)
{
    struct ibv_async_event event;
    pthread_mutex_lock(&device->lock);
    while (ibv_get_async_event(device->port.context, &event) == 0) {
        dispatch(device, &event);
        ibv_ack_async_event(&event);
    }
    pthread_mutex_unlock(&device->lock);
}
