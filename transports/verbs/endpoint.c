/* Owns an endpoint's completion queues and the one descriptor that it sleeps on. */
#include "verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum {
    FIRST_QUEUE_ENTRIES = 4095, /* drivers add one and round up to a power of two */
    QUEUE_GROWTH = 4,
    CHECK_INTERVAL_MS = 10,
    LINGER_MS = 300,
    BRIEF_LINGER_MS = 20,
    LINGER_NAP_NS = 100000
};

int endpoint_watch(xylem_endpoint *endpoint, int descriptor, enum source source)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = source};
    if (fcntl(descriptor, F_SETFL, O_NONBLOCK) != 0 ||
        epoll_ctl(endpoint->epoll, EPOLL_CTL_ADD, descriptor, &event) != 0)
        return errno;
    return 0;
}

static int open_descriptors(xylem_endpoint *endpoint)
{
    struct ibv_context *context = endpoint->device->port.context;
    endpoint->epoll = kept_off_streams(epoll_create1(EPOLL_CLOEXEC));
    endpoint->alarm_descriptor = kept_off_streams(eventfd(0, EFD_CLOEXEC));
    endpoint->retry_timer = kept_off_streams(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (endpoint->epoll < 0 || endpoint->alarm_descriptor < 0 || endpoint->retry_timer < 0)
        return errno;
    endpoint->channel = ibv_create_comp_channel(context);
    if (!endpoint->channel)
        return errno;

    int error = endpoint_watch(endpoint, endpoint->channel->fd, SOURCE_COMPLETIONS);
    if (!error)
        error = endpoint_watch(endpoint, context->async_fd, SOURCE_ASYNC_EVENTS);
    if (!error)
        error = endpoint_watch(endpoint, endpoint->alarm_descriptor, SOURCE_ALARM);
    if (!error)
        error = endpoint_watch(endpoint, endpoint->retry_timer, SOURCE_RETRY_TIMER);
    return error;
}

xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened)
{
    RESERVE_STREAMS_THROUGH(device->services);
    xylem_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return device->services->fail(XYLEM_ERR_RESOURCE, "out of memory for an endpoint on %s",
                                      device->port.name);
    endpoint->device = device;
    int error = open_descriptors(endpoint);
    if (error) {
        endpoint_close(endpoint);
        return device_cannot(device, "open an endpoint", error);
    }
    async_events_subscribe(endpoint);
    *opened = endpoint;
    return XYLEM_OK;
}

/* Not every adapter can resize a queue, and all limit its size, so a full one gets a larger neighbour. */
static int add_queue(xylem_endpoint *endpoint, uint32_t needed)
{
    const xylem_device *device = endpoint->device;
    int64_t entries = FIRST_QUEUE_ENTRIES;
    if (endpoint->queues)
        entries = ((int64_t)endpoint->queues->cq->cqe + 1) * QUEUE_GROWTH - 1;
    if (entries < needed)
        entries = needed;
    if (entries > device->limits.max_cqe)
        entries = device->limits.max_cqe;
    if (entries < needed)
        return ENOSPC;

    struct completion_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return ENOMEM;
    /* The ranks of a host spread their interrupts over the adapter's vectors. */
    struct ibv_context *context = device->port.context;
    int vector = context->num_comp_vectors > 0 ? getpid() % context->num_comp_vectors : 0;
    queue->cq = ibv_create_cq(context, (int)entries, endpoint, endpoint->channel, vector);
    if (!queue->cq) {
        int error = errno;
        free(queue);
        return error ? error : ENOMEM;
    }
    queue->unreserved = (uint32_t)entries;
    queue->next = endpoint->queues;
    endpoint->queues = endpoint->next_polled = queue;
    return 0;
}

/* Every work request has its own entry, since an error completes them all. So no queue can overrun. */
int endpoint_reserve_completions(xylem_endpoint *endpoint, uint32_t entries, struct completion_queue **queue)
{
    struct completion_queue *roomy = endpoint->queues;
    while (roomy && roomy->unreserved < entries)
        roomy = roomy->next;
    int error = roomy ? 0 : add_queue(endpoint, entries);
    if (error)
        return error;
    *queue = roomy ? roomy : endpoint->queues;
    (*queue)->unreserved -= entries;
    return 0;
}

void endpoint_fail(xylem_endpoint *endpoint, const char *cause)
{
    if (endpoint->failure)
        return;
    endpoint->failure = cause;
    endpoint->unreported++;
    /* No write may be acknowledged after the last completion has been read. */
    for (xylem_link *link = endpoint->links; link; link = link->next)
        if (link->state < LINK_FAILING)
            queue_pair_stop(link);
}

static void take_wakeup(xylem_endpoint *endpoint)
{
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(endpoint->channel, &cq, &context) != 0)
        return;
    ibv_ack_cq_events(cq, 1);
    for (struct completion_queue *queue = endpoint->queues; queue; queue = queue->next)
        if (queue->cq == cq)
            queue->armed = false;
}

static bool take_count(int descriptor)
{
    uint64_t count;
    return read(descriptor, &count, sizeof count) > 0;
}

static void take_alarms(xylem_endpoint *endpoint)
{
    if (!take_count(endpoint->alarm_descriptor))
        return;
    const char *cause = atomic_load(&endpoint->alarm);
    if (cause)
        endpoint_fail(endpoint, cause);
    for (xylem_link *link = endpoint->links; link; link = link->next) {
        cause = atomic_load(&link->alarm);
        if (cause)
            link_fail(link, XYLEM_ERR_TRANSPORT, "%s", cause);
    }
}

static void retry_links(xylem_endpoint *endpoint)
{
    if (!take_count(endpoint->retry_timer))
        return;
    for (xylem_link *link = endpoint->links; link; link = link->next)
        if (link->state == LINK_CONNECTING)
            link_on_timer(link);
}

void endpoint_check_descriptors(xylem_endpoint *endpoint)
{
    struct epoll_event ready[SOURCE_COUNT];
    int count = epoll_wait(endpoint->epoll, ready, SOURCE_COUNT, 0);
    for (int i = 0; i < count; i++) {
        switch (ready[i].data.u32) {
        case SOURCE_COMPLETIONS:
            take_wakeup(endpoint);
            break;
        case SOURCE_RDMACM:
            rdmacm_handle_events(endpoint);
            break;
        case SOURCE_ASYNC_EVENTS:
            async_events_dispatch(endpoint->device);
            take_alarms(endpoint);
            break;
        case SOURCE_ALARM:
            take_alarms(endpoint);
            break;
        default:
            retry_links(endpoint);
        }
    }
    endpoint->next_check_ms = now_ms() + CHECK_INTERVAL_MS;
}

static bool is_sending(const xylem_endpoint *endpoint)
{
    for (const xylem_link *link = endpoint->links; link; link = link->next)
        if (link->state == LINK_UP && link->posted != link->retired)
            return true;
    return false;
}

/* Destroying a queue pair drops what it has not yet sent. A goodbye's acknowledgement proves that the writes
 * before it arrived, and the goodbye itself is how a directly connected peer learns of the close. */
static void say_goodbye(xylem_endpoint *endpoint)
{
    /* A host's adapters close one after the other, and a dead peer is silent on all. So after a wait
     * that ran out, this thread's next ones are brief. */
    static _Thread_local int64_t brief_until;
    completion_discard(endpoint);
    for (xylem_link *link = endpoint->links; link; link = link->next)
        if (link->state == LINK_UP)
            post_goodbye(link);
    int64_t deadline = now_ms() + (now_ms() < brief_until ? BRIEF_LINGER_MS : LINGER_MS);
    while (is_sending(endpoint) && !endpoint->failure && now_ms() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = LINGER_NAP_NS}, NULL);
        completion_discard(endpoint);
    }
    if (now_ms() >= deadline)
        brief_until = now_ms() + LINGER_MS;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

void endpoint_close(xylem_endpoint *endpoint)
{
    if (endpoint->links)
        say_goodbye(endpoint);
    while (endpoint->links) {
        xylem_link *link = endpoint->links;
        endpoint->links = link->next;
        link_free(link);
    }
    while (endpoint->queues) {
        struct completion_queue *queue = endpoint->queues;
        endpoint->queues = queue->next;
        ibv_destroy_cq(queue->cq);
        free(queue);
    }
    async_events_unsubscribe(endpoint);
    if (endpoint->listener)
        rdma_destroy_id(endpoint->listener);
    if (endpoint->rdmacm)
        rdma_destroy_event_channel(endpoint->rdmacm);
    if (endpoint->channel)
        ibv_destroy_comp_channel(endpoint->channel);
    close_if_open(endpoint->retry_timer);
    close_if_open(endpoint->alarm_descriptor);
    close_if_open(endpoint->epoll);
    free(endpoint);
}
