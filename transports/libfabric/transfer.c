/* Posts writes, and turns their completions into events. */
#include "fabric.h"

#include <errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>

enum {
    COMPLETION_BATCH = 32
};

static void push(struct operation **list, struct operation *operation)
{
    operation->next = *list;
    *list = operation;
}

static ssize_t post_write(xylem_link *link, const xylem_write *write, struct operation *operation)
{
    const xylem_device *device = link->endpoint->device;
    void *descriptor = region_descriptor(write->region);
    /* cxi takes completion data through this call alone. It never injects, so a GPU may hold the source. */
    if (!device->connects)
        return fi_writedata(link->ep, write->source, write->bytes, descriptor, write->notification,
                            link->peer, write->target.address, write->target.key, operation);

    struct iovec source = {.iov_base = (void *)write->source, .iov_len = write->bytes};
    struct fi_rma_iov target = {.addr = write->target.address, .len = write->bytes, .key = write->target.key};
    struct fi_msg_rma message = {
        .msg_iov = &source,
        .desc = descriptor ? &descriptor : NULL,
        .iov_count = 1,
        .rma_iov = &target,
        .rma_iov_count = 1,
        .context = operation,
        .data = write->notification,
    };
    /* Inline writes complete too, unseen by the caller: that frees their place in the send queue. */
    bool inject = write->bytes <= device->info->tx_attr->inject_size;
    return fi_writemsg(link->ep, &message, device->write_flags | (inject ? FI_INJECT : 0));
}

/* TCP can fail to send while the socket still holds the peer's last writes. It reports a shutdown once it has
 * read them, and the link breaks then. */
static void on_transfer_error(xylem_link *link, const char *what, int error)
{
    const xylem_device *device = link->endpoint->device;
    int code = abs(error);
    bool hung_up = code == FI_ENOTCONN || code == FI_ECONNRESET || code == FI_ECANCELED || code == EPIPE;
    if (!(hung_up && device->over_tcp && device->connects))
        link_break(link, code == FI_ECANCELED ? "the connection broke" : what, error);
}

static size_t post_writes(xylem_link *link, const xylem_write *writes, size_t count)
{
    size_t accepted = 0;
    while (accepted < count && link->idle_writes && link->state == LINK_CONNECTED) {
        struct operation *operation = link->idle_writes;
        ssize_t error = post_write(link, &writes[accepted], operation);
        if (error) {
            link->endpoint->refused = true;
            if (error != -FI_EAGAIN)
                on_transfer_error(link, "cannot post a write", (int)error);
            break;
        }
        link->idle_writes = operation->next;
        operation->context = writes[accepted++].context;
    }
    return accepted;
}

size_t link_write(xylem_link *link, const xylem_write *writes, size_t count)
{
    /* A provider that hides its connections makes one for the first write. */
    if (!link->endpoint->reserves_always || !link->endpoint->shared)
        return post_writes(link, writes, count);
    RESERVE_STREAMS_THROUGH(link->endpoint->device->services);
    return post_writes(link, writes, count);
}

/* Under FI_RX_CQ_DATA each notification uses up a receive, which needs no buffer. */
void post_receives(xylem_endpoint *endpoint)
{
    while (endpoint->idle_receives) {
        struct operation *operation = endpoint->idle_receives;
        xylem_link *link = operation->link;
        bool is_open = link->ep && link->state != LINK_CLOSING;
        ssize_t error = is_open ? fi_recv(link->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, operation) : 0;
        if (error == -FI_EAGAIN)
            return;
        endpoint->idle_receives = operation->next;
        if (error)
            link_break(link, "cannot post a receive", (int)error);
    }
}

void link_expect_notifications(xylem_link *link)
{
    for (size_t i = 0; i < link->receive_count; i++)
        push(&link->endpoint->idle_receives, &link->operations[link->write_count + i]);
    post_receives(link->endpoint);
}

/* Returns the number of events: 0 or 1. */
static size_t on_completion(xylem_endpoint *endpoint, const struct fi_cq_data_entry *entry,
                            xylem_event *event)
{
    struct operation *operation = entry->op_context;
    /* Some providers mark the sender's completion with FI_REMOTE_CQ_DATA too, so that flag cannot decide. */
    if (entry->flags & (FI_REMOTE_WRITE | FI_RECV)) {
        if (operation && (endpoint->device->info->mode & FI_RX_CQ_DATA))
            push(&endpoint->idle_receives, operation);
        *event = (xylem_event){.kind = XYLEM_EVENT_NOTIFIED, .notification = (uint32_t)entry->data};
        return (entry->flags & FI_REMOTE_CQ_DATA) != 0;
    }
    push(&operation->link->idle_writes, operation);
    *event = (xylem_event){.kind = XYLEM_EVENT_WRITTEN, .context = operation->context};
    return operation->context && operation->link->state < LINK_FAILED;
}

/* Returns 0, or an error that dooms the whole endpoint. */
static int read_failed_completion(xylem_endpoint *endpoint)
{
    struct failed_completion failure = {0};
    ssize_t count = fi_cq_readerr(endpoint->completions, &failure.entry, 0);
    if (count < 0)
        return count == -FI_EAGAIN ? 0 : (int)count;
    const struct operation *operation = failure.entry.op_context;
    /* A peer's write that was cut short or refused: the peer hears of it, or the connection breaks. */
    if (!operation)
        return failure.entry.err == FI_EOVERRUN ? -failure.entry.err : 0;
    if (operation->receives && endpoint->shared)
        return -failure.entry.err;
    on_transfer_error(operation->link, operation->receives ? "a receive failed" : "a write failed",
                      failure.entry.err);
    return 0;
}

size_t read_completions(xylem_endpoint *endpoint, xylem_event *events, size_t capacity, bool *drained)
{
    size_t count = 0;
    while (count < capacity) {
        struct fi_cq_data_entry entries[COMPLETION_BATCH];
        size_t wanted = capacity - count < COMPLETION_BATCH ? capacity - count : COMPLETION_BATCH;
        ssize_t got = fi_cq_read(endpoint->completions, entries, wanted);
        *drained = got == -FI_EAGAIN || got == 0;
        if (*drained)
            break;
        int error = got == -FI_EAVAIL ? read_failed_completion(endpoint) : (int)got;
        if (error < 0) {
            events[count++] = endpoint_fail(endpoint, "read completions", error);
            break;
        }
        for (ssize_t i = 0; i < got; i++)
            count += on_completion(endpoint, &entries[i], &events[count]);
        /* On TCP another read is another system call. */
        if (count > 0 && !endpoint->has_news)
            break;
    }
    return count;
}
