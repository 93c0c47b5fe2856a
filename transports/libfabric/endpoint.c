/* An endpoint's queues: opening them, turning them into events, and sleeping on them. */
#include "fabric.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* libfabric 2 deprecates wait sets, which only the `net` provider of 1.x needs. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum {
    TCP_COMPLETIONS = 256, /* TCP's queue spills into a list */
    /* Reading the connection queue costs a system call, and once all links are up it only tells of losses. */
    POLLS_PER_CONNECTION_CHECK = 128,
    EAGER_POLLS = 4096, /* a link that takes longer may be one that never connects */
};

/* The `net` provider's fi_trywait does nothing, so its descriptors stay readable for ever. Waiting on a wait
 * set does clear them. */
static int open_wait_set(xylem_endpoint *endpoint)
{
    struct fi_wait_attr attributes = {.wait_obj = FI_WAIT_FD};
    struct fid_fabric *fabric = endpoint->device->fabric;
    if (!provider_is(endpoint->device->info, "net"))
        return 0;
    return fi_wait_open(fabric, &attributes, &endpoint->wait_set);
}

/* A provider with no descriptor for one of its queues has to be polled. */
static void give_up_sleeping(xylem_endpoint *endpoint)
{
    if (endpoint->descriptor >= 0)
        close(endpoint->descriptor);
    endpoint->descriptor = -1;
}

static void watch(xylem_endpoint *endpoint, struct fid *queue)
{
    int descriptor = -1;
    struct epoll_event readable = {.events = EPOLLIN};
    if (endpoint->wait_set)
        queue = &endpoint->wait_set->fid;
    if (fi_control(queue, FI_GETWAIT, &descriptor) != 0 ||
        (epoll_ctl(endpoint->descriptor, EPOLL_CTL_ADD, descriptor, &readable) != 0 && errno != EEXIST))
        give_up_sleeping(endpoint);
}

static int open_completions(xylem_endpoint *endpoint)
{
    xylem_device *device = endpoint->device;
    struct fi_cq_attr attributes = {
        .size = device->over_tcp ? TCP_COMPLETIONS : ADAPTER_COMPLETIONS,
        .format = FI_CQ_FORMAT_DATA,
        .wait_obj = endpoint->wait_set ? FI_WAIT_SET : FI_WAIT_FD,
        .wait_set = endpoint->wait_set,
    };
    /* EFA's fi_trywait does not clear its descriptor, so a sleep on that would be a spin. */
    int error = provider_is(device->info, "efa")
                    ? -FI_ENOSYS
                    : fi_cq_open(device->domain, &attributes, &endpoint->completions, NULL);
    if (!error) {
        watch(endpoint, &endpoint->completions->fid);
        return 0;
    }
    if (error != -FI_ENOSYS && error != -FI_EINVAL && error != -FI_EOPNOTSUPP)
        return error;
    give_up_sleeping(endpoint);
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(device->domain, &attributes, &endpoint->completions, NULL);
}

static int open_connection_events(xylem_endpoint *endpoint)
{
    struct fi_eq_attr attributes = {
        .wait_obj = endpoint->wait_set ? FI_WAIT_SET : FI_WAIT_FD,
        .wait_set = endpoint->wait_set,
    };
    int error = fi_eq_open(endpoint->device->fabric, &attributes, &endpoint->connection_events, NULL);
    if (!error)
        watch(endpoint, &endpoint->connection_events->fid);
    return error;
}

/* The companion is the connection queue or the address vector, whichever this type of endpoint needs. */
int endpoint_enable(xylem_endpoint *endpoint, struct fid_ep *ep, struct fid *companion)
{
    int error = fi_ep_bind(ep, companion, 0);
    if (!error)
        error = fi_ep_bind(ep, &endpoint->completions->fid, FI_TRANSMIT | FI_RECV);
    if (!error)
        error = gpu_forbid_copies(endpoint->device, ep);
    return error ? error : fi_enable(ep);
}

static int start_shared(xylem_endpoint *endpoint, struct fi_info *info)
{
    int error = fi_endpoint(endpoint->device->domain, info, &endpoint->shared, NULL);
    if (!error && endpoint->errors && fi_ep_bind(endpoint->shared, &endpoint->errors->fid, 0) != 0)
        CLOSE(endpoint->errors);
    if (!error)
        error = endpoint_enable(endpoint, endpoint->shared, &endpoint->peers->fid);
    if (error)
        CLOSE(endpoint->shared);
    return error;
}

static int open_shared(xylem_endpoint *endpoint)
{
    xylem_device *device = endpoint->device;
    /* EFA aborts the process if an error has no event queue to go to. Others need none, and may refuse one.
     */
    if (fi_eq_open(device->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE}, &endpoint->errors, NULL) !=
        0)
        endpoint->errors = NULL;
    struct fi_av_attr attributes = {.type = device->info->domain_attr->av_type};
    int error = fi_av_open(device->domain, &attributes, &endpoint->peers, NULL);
    if (!error)
        error = listen_in_range(endpoint, start_shared);
    if (error)
        return error;
    memory_set_owner(device, endpoint->shared);
    efa_check_rdma(endpoint);
    return 0;
}

static int open_queues(xylem_endpoint *endpoint)
{
    endpoint->descriptor = kept_off_streams(epoll_create1(EPOLL_CLOEXEC));
    int error = endpoint->descriptor < 0 ? -errno : open_wait_set(endpoint);
    if (!error)
        error = open_completions(endpoint);
    if (!error)
        error = endpoint->device->connects ? open_connection_events(endpoint) : open_shared(endpoint);
    return error;
}

xylem_status endpoint_open(xylem_device *device, xylem_endpoint **opened)
{
    RESERVE_STREAMS_THROUGH(device->services);
    xylem_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return device_fail(device, "open an endpoint", -FI_ENOMEM);
    endpoint->device = device;
    sigset_t signals = block_signals();
    int error = open_queues(endpoint);
    restore_signals(&signals);
    if (error) {
        endpoint_close(endpoint);
        return fail_to_listen(device, "open an endpoint", error);
    }
    *opened = endpoint;
    return XYLEM_OK;
}

void endpoint_close(xylem_endpoint *endpoint)
{
    RESERVE_STREAMS_THROUGH(endpoint->device->services);
    for (xylem_link *link = endpoint->links; link; link = link->next)
        link_hang_up(link);
    turn_callers_away(endpoint);
    if (endpoint->shared)
        memory_set_owner(endpoint->device, NULL);
    int error = endpoint->shared ? fi_close(&endpoint->shared->fid) : 0;
    if (error) {
        /* The provider still owns the links' operations, so they must outlive this call. */
        endpoint->device->services->log(
            XYLEM_LOG_ERROR, "libfabric %s: cannot close an endpoint, so a late write may still land: %s",
            endpoint->device->name, libfabric.strerror(-error));
        return;
    }
    CLOSE(endpoint->peers);
    CLOSE(endpoint->listener);
    CLOSE(endpoint->completions);
    CLOSE(endpoint->connection_events);
    CLOSE(endpoint->errors);
    CLOSE(endpoint->wait_set);
    give_up_sleeping(endpoint);
    while (endpoint->links) {
        xylem_link *link = endpoint->links;
        endpoint->links = link->next;
        free(link);
    }
    free(endpoint);
}

static xylem_event report_failure(xylem_link *link)
{
    const xylem_device *device = link->endpoint->device;
    link->state = LINK_FAILED;
    link_hang_up(link);
    device->services->fail(XYLEM_ERR_TRANSPORT, "libfabric %s: %s", device->name, link->cause);
    return (xylem_event){.kind = XYLEM_EVENT_FAILED, .context = link->context};
}

/* The queue is drained. Closing may add completions that point to the link, so this takes two turns. Returns
 * the number of events. */
static size_t go_on_closing(xylem_link **place, xylem_event *event)
{
    xylem_link *link = *place;
    if (link->ep) {
        link_hang_up(link);
        return 0;
    }
    *event = (xylem_event){.kind = XYLEM_EVENT_CLOSED, .context = link->context};
    *place = link->next;
    link_free(link);
    return 1;
}

/* A failure waits until the completion queue is drained of what its link brought. */
static size_t report_links(xylem_endpoint *endpoint, xylem_event *events, size_t capacity, bool drained)
{
    const xylem_device *device = endpoint->device;
    size_t count = 0;
    xylem_link **ending = NULL;
    for (xylem_link **place = &endpoint->links, *link; (link = *place) && count < capacity;
         place = &link->next) {
        if (link->state == LINK_ESTABLISHED && link->knows_peer) {
            link->state = LINK_CONNECTED;
            link->has_new_socket = true;
            events[count++] = (xylem_event){.kind = XYLEM_EVENT_CONNECTED, .context = link->context};
        } else if (link->state == LINK_BROKEN || link->state == LINK_CLOSING) {
            ending = place;
        }
    }
    if (count > 0 && device->over_tcp && device->connects)
        sockets_close_on_exec(endpoint);
    endpoint->has_news = ending || count == capacity;
    if (!ending || !drained || count == capacity)
        return count;
    if ((*ending)->state == LINK_CLOSING)
        return count + go_on_closing(ending, &events[count]);
    events[count] = report_failure(*ending);
    return count + 1;
}

xylem_event endpoint_fail(xylem_endpoint *endpoint, const char *action, int error)
{
    endpoint->failed = true;
    device_fail(endpoint->device, action, error);
    return (xylem_event){.kind = XYLEM_EVENT_FAILED};
}

/* Keeps an error that belongs to no operation until poll reports it. */
static void check_for_error(xylem_endpoint *endpoint)
{
    struct fi_eq_err_entry failure = {0};
    uint32_t kind;
    if (endpoint->errors && !endpoint->error &&
        fi_eq_read(endpoint->errors, &kind, &failure, sizeof failure, 0) == -FI_EAVAIL &&
        fi_eq_readerr(endpoint->errors, &failure, 0) > 0)
        endpoint->error = failure.err ? -abs(failure.err) : -FI_EOTHER;
}

static size_t collect_events(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    bool drained = false;
    size_t count = read_completions(endpoint, events, capacity, &drained);
    if (endpoint->failed)
        return count;
    if (endpoint->error && drained && count < capacity) {
        events[count] = endpoint_fail(endpoint, "go on", endpoint->error);
        return count + 1;
    }
    post_receives(endpoint);
    if (endpoint->has_news)
        count += report_links(endpoint, events + count, capacity - count, drained);
    return count;
}

size_t endpoint_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    if (endpoint->failed)
        return 0;
    endpoint->polls++;
    bool checks_connections = (endpoint->connecting && endpoint->polls < EAGER_POLLS) ||
                              endpoint->polls % POLLS_PER_CONNECTION_CHECK == 0;
    if (!checks_connections && !endpoint->connecting && !endpoint->reserves_always)
        return collect_events(endpoint, events, capacity);

    RESERVE_STREAMS_THROUGH(endpoint->device->services);
    endpoint_note_streams(endpoint, &reservation);
    if (checks_connections) {
        read_connection_events(endpoint);
        check_for_error(endpoint);
    }
    return collect_events(endpoint, events, capacity);
}

static bool provider_is_idle(xylem_endpoint *endpoint)
{
    if (endpoint->wait_set)
        return fi_wait(endpoint->wait_set, 0) == -FI_ETIMEDOUT;
    struct fid *queues[2] = {&endpoint->completions->fid};
    int count = 1;
    if (endpoint->connection_events)
        queues[count++] = &endpoint->connection_events->fid;
    int error = fi_trywait(endpoint->device->fabric, queues, count);
    if (error == -FI_ENOSYS)
        give_up_sleeping(endpoint);
    return error == 0;
}

bool endpoint_arm(xylem_endpoint *endpoint, int *descriptor)
{
    RESERVE_STREAMS_THROUGH(endpoint->device->services);
    *descriptor = -1;
    if (endpoint->failed)
        return true;
    bool must_poll = endpoint->descriptor < 0 || endpoint->refused || endpoint->idle_receives;
    endpoint->refused = false;
    bool idle = must_poll || provider_is_idle(endpoint);
    /* Afterwards, because TCP clears its signal without looking into this queue. */
    read_connection_events(endpoint);
    check_for_error(endpoint);
    if (!must_poll)
        *descriptor = endpoint->descriptor;
    return idle && !endpoint->has_news && !endpoint->error;
}
