/* Turns work completions and changes of a link's state into events, and arms the endpoint for sleep. */
#include "verbs.h"

#include <arpa/inet.h>
#include <string.h>

struct output {
    xylem_event *events;
    size_t capacity;
    size_t count;
};

static bool has_room(const struct output *output)
{
    return output->count < output->capacity;
}

static void emit(struct output *output, xylem_event_kind kind, uint32_t notification, void *context)
{
    output->events[output->count++] = (xylem_event){kind, notification, context};
}

/* Whether a completion waits in `fetched`. The queues take turns, so that a busy one starves no other. */
static bool fetch(xylem_endpoint *endpoint)
{
    if (endpoint->fetched_used < endpoint->fetched_count)
        return true;
    const struct completion_queue *first = endpoint->next_polled;
    if (!first)
        return false;
    int count;
    do {
        const struct completion_queue *queue = endpoint->next_polled;
        endpoint->next_polled = queue->next ? queue->next : endpoint->queues;
        count = ibv_poll_cq(queue->cq, COMPLETION_BATCH, endpoint->fetched);
    } while (count == 0 && endpoint->next_polled != first);
    if (count < 0)
        endpoint_fail(endpoint, "a completion queue cannot be read; see dmesg");
    endpoint->fetched_used = 0;
    endpoint->fetched_count = count;
    return count > 0;
}

static const char *likely_cause(const xylem_link *link, enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return link_silence_causes(link);
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return "more writes were on their way than the peer allowed";
    case IBV_WC_REM_ACCESS_ERR:
        return "the target is not in the peer's registered, writable memory";
    case IBV_WC_LOC_PROT_ERR:
        return "the source is not in registered memory";
    default:
        return "see dmesg on both hosts";
    }
}

static void handle_error(xylem_link *link, const struct ibv_wc *completion)
{
    if (link->state == LINK_LEFT) {
        link_fail_closed(link);
    } else if (completion->status != IBV_WC_WR_FLUSH_ERR) {
        link_fail(link, XYLEM_ERR_TRANSPORT, "%s (vendor code %#x): %s",
                  ibv_wc_status_str(completion->status), completion->vendor_err,
                  likely_cause(link, completion->status));
    } else if (link->state < LINK_FAILING) {
        /* A flush is only an effect. Its cause may follow, as a completion or an asynchronous event. */
        link_fail(link, XYLEM_ERR_TRANSPORT, "the adapter stopped the queue pair; see the peer's error");
        link->cause_is_vague = true;
        endpoint_check_descriptors(link->endpoint);
    }
}

/* Frees the slots up to the signalled one. False if the output filled up first. */
static bool retire_sends(xylem_link *link, struct output *output)
{
    while (has_room(output)) {
        struct send_slot slot = link->slots[link->retired++ % SEND_SLOTS];
        if (slot.context) {
            emit(output, XYLEM_EVENT_WRITTEN, 0, slot.context);
            link->owed_written--;
        }
        if (slot.signalled)
            return true;
    }
    return false;
}

static void replace_receive(xylem_link *link)
{
    if (++link->used_receives < RECEIVE_CHAIN || link->state >= LINK_FAILING)
        return;
    link->used_receives = 0;
    int error = post_receives(link, RECEIVE_CHAIN);
    if (error)
        link_fail(link, XYLEM_ERR_TRANSPORT, "the adapter refused a receive: %s", strerror(error));
}

/* False if the completion has more events to give. */
static bool handle_completion(const struct ibv_wc *completion, struct output *output)
{
    xylem_link *link = (xylem_link *)(uintptr_t)completion->wr_id; /* NOLINT(performance-no-int-to-ptr) */
    if (link->state == LINK_FAILED)
        return true;
    if (completion->status != IBV_WC_SUCCESS) {
        handle_error(link, completion);
    } else if (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
        emit(output, XYLEM_EVENT_NOTIFIED, ntohl(completion->imm_data), link->context);
        replace_receive(link);
    } else if (completion->opcode == IBV_WC_RECV) {
        link_established(link); /* the goodbye can overtake rdmacm's last message */
        if (link->state == LINK_UP)
            link->state = LINK_LEFT;
    } else if (!retire_sends(link, output)) {
        return false;
    }
    if (link->state == LINK_LEFT && link->owed_written == 0)
        link_fail_closed(link);
    return true;
}

static void take_completions(xylem_endpoint *endpoint, struct output *output)
{
    while (has_room(output) && fetch(endpoint))
        if (handle_completion(&endpoint->fetched[endpoint->fetched_used], output))
            endpoint->fetched_used++;
}

static void report_connections(xylem_endpoint *endpoint, struct output *output)
{
    for (xylem_link *link = endpoint->links; link && has_room(output); link = link->next) {
        if (link->owes_connected) {
            link->owes_connected = false;
            endpoint->unreported--;
            emit(output, XYLEM_EVENT_CONNECTED, 0, link->context);
        }
    }
}

/* The queues are empty. A stopped queue pair may still finish a write, and a destroyed one may leave
 * completions that point to its link, so this takes two turns. */
static void go_on_closing(xylem_link **place, struct output *output)
{
    xylem_link *link = *place;
    if (link->queue_pair) {
        queue_pair_destroy(link);
        return;
    }
    link->endpoint->unreported -= 1U + link->owes_connected;
    emit(output, XYLEM_EVENT_CLOSED, 0, link->context);
    *place = link->next;
    link_free(link);
}

/* A failing link's queue pair is stopped, so empty queues prove that its last notification is out. */
static void report_one_ending(xylem_endpoint *endpoint, struct output *output)
{
    if (!has_room(output) || fetch(endpoint))
        return;
    if (endpoint->failure && !endpoint->failure_reported) {
        const xylem_device *device = endpoint->device;
        device->services->fail(XYLEM_ERR_TRANSPORT, "%s: %s", device->port.name, endpoint->failure);
        endpoint->failure_reported = true;
        endpoint->unreported--;
        emit(output, XYLEM_EVENT_FAILED, 0, NULL);
        return;
    }
    for (xylem_link **place = &endpoint->links, *link; (link = *place); place = &link->next) {
        if (link->is_closing) {
            go_on_closing(place, output);
            return;
        }
        if (link->state == LINK_FAILING) {
            link_report_failure(link);
            endpoint->unreported--;
            emit(output, XYLEM_EVENT_FAILED, 0, link->context);
            return;
        }
    }
}

static bool is_time_to_check(const xylem_endpoint *endpoint, bool idle)
{
    if (endpoint->connecting > 0)
        return now_ms() < endpoint->eager_until_ms || now_ms() >= endpoint->next_check_ms;
    return idle && now_ms() >= endpoint->next_check_ms;
}

size_t completion_poll(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    struct output output = {events, capacity, 0};
    take_completions(endpoint, &output);
    if (is_time_to_check(endpoint, output.count == 0))
        endpoint_check_descriptors(endpoint);
    if (endpoint->unreported > 0) {
        report_connections(endpoint, &output);
        report_one_ending(endpoint, &output);
    }
    return output.count;
}

bool completion_arm(xylem_endpoint *endpoint, int *descriptor)
{
    endpoint_check_descriptors(endpoint);
    for (struct completion_queue *queue = endpoint->queues; queue; queue = queue->next) {
        if (!queue->armed && ibv_req_notify_cq(queue->cq, 0) != 0)
            endpoint_fail(endpoint, "a completion queue cannot be armed; see dmesg");
        queue->armed = true;
    }
    /* If the sleep ends with no completion, the next poll must look at what else ended it. */
    endpoint->next_check_ms = 0;
    *descriptor = endpoint->epoll;
    /* A completion that came before the arming wakes nobody. */
    return !fetch(endpoint) && endpoint->unreported == 0;
}

/* Makes progress for an endpoint that is closing, and leaves the thread's last error as it is. */
void completion_discard(xylem_endpoint *endpoint)
{
    xylem_event events[COMPLETION_BATCH];
    struct output output;
    do {
        output = (struct output){events, COMPLETION_BATCH, 0};
        take_completions(endpoint, &output);
    } while (!has_room(&output));
    endpoint_check_descriptors(endpoint);
}
