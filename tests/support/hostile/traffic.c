/* The hostile transport's writes: refused, delayed and reordered at random, and checked at every stage. */
#include "hostile.h"

#include <errno.h>
#include <sys/socket.h>

/* Delays are counted in polls. Most are short, and the odd long one lets many writes overtake. */
enum {
    SHORT_DELAY = 3,
    LONG_DELAY = 64,
    LONG_DELAY_ODDS = 64,
    REFUSAL_ODDS = 8
};

static uint64_t below(xylem_endpoint *endpoint, uint64_t bound)
{
    return next_random(&endpoint->random) % bound;
}

uint64_t random_due(xylem_endpoint *endpoint)
{
    return endpoint->polls + below(endpoint, below(endpoint, LONG_DELAY_ODDS) ? SHORT_DELAY : LONG_DELAY);
}

/* Logged as well, since the user's own failure may hide the event. */
static void violation(xylem_link *link, const char *fault)
{
    link->endpoint->device->services->log(XYLEM_LOG_ERROR, "hostile: contract broken: %s", fault);
    link->incoming_count = 0;
    if (link->state == LINK_BROKEN) /* this cause outranks the peer's leaving */
        link->state = LINK_CONNECTED;
    link_break(link, fault);
}

/* A peer that has left swallows the write: its earlier writes are still to be read, and then its close. */
static bool transmit(xylem_link *link, const xylem_write *write, uint64_t accepted)
{
    struct header header = {write->target, accepted, write->notification};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)write->source, write->bytes}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
    struct wire *wire = link->endpoint->device->wire;
    if (link->astray || wire->cut) {
        if (!wire->mute)
            link_break(link, "the peer does not answer");
        return wire->mute;
    }
    if (link->full)
        return false;
    if (sendmsg(link->socket, &packet, MSG_NOSIGNAL) >= 0 || errno == EPIPE || errno == ECONNRESET) {
        wire->bytes += write->bytes;
        return true;
    }
    if (errno == EAGAIN)
        link_set_full(link, true);
    else if (errno == EFAULT)
        violation(link, "a write's source is not mapped");
    else
        link_break(link, "cannot send on the socket");
    return false;
}

static const char *check_write(xylem_link *link, const xylem_write *write, uint64_t *source_key)
{
    xylem_device *device = link->endpoint->device;
    if (link->state != LINK_CONNECTED)
        return "a write came before CONNECTED";
    if (write->bytes == 0)
        return "a write is empty";
    if (!write->context)
        return write->bytes > MAX_INLINE ? "an inline write is too long" : NULL;
    if (write->bytes > device->max_write)
        return "a write is too long";
    return check_source(device, write, source_key);
}

static bool accept_write(xylem_link *link, const xylem_write *write)
{
    xylem_endpoint *endpoint = link->endpoint;
    uint64_t source_key = 0;
    const char *fault = check_write(link, write, &source_key);
    if (fault) {
        violation(link, fault);
        return false;
    }
    /* A link that never worked is not replaced. */
    if (endpoint->device->break_odds && link->reported &&
        below(endpoint, endpoint->device->break_odds) == 0) {
        link_break(link, "it broke at random");
        return false;
    }
    if (below(endpoint, REFUSAL_ODDS) == 0) {
        endpoint->refused = true;
        return false;
    }
    if (!write->context)
        return transmit(link, write, link->accepted + 1);
    if (link->outgoing_count == SEND_QUEUE)
        return false;
    link->outgoing[link->outgoing_count++] =
        (struct outgoing){.write = *write, .source_key = source_key, .due = random_due(endpoint)};
    return true;
}

size_t link_write(xylem_link *link, const xylem_write *writes, size_t count)
{
    size_t accepted = 0;
    while (accepted < count && link->state < LINK_BROKEN && accept_write(link, &writes[accepted])) {
        accepted++;
        link->accepted++;
    }
    return accepted;
}

static void hold(xylem_link *link, struct incoming *arrival, size_t packet_bytes)
{
    arrival->bytes = packet_bytes - sizeof arrival->header;
    arrival->due = random_due(link->endpoint);
    arrival->landed = false;
    link->incoming_count++;
    if (link->state != LINK_CONNECTED)
        violation(link, "a write arrived before CONNECTED");
    else if (arrival->bytes > link->endpoint->device->max_write)
        violation(link, "a write that arrived is too long");
    else if (link->incoming_count > link->depth || arrival->header.accepted > link->reported + link->depth)
        violation(link, "more writes are on their way than the link's depth");
}

void link_receive(xylem_link *link)
{
    while (link->socket >= 0) {
        struct incoming *arrival = &link->incoming[link->incoming_count];
        struct iovec parts[] = {{&arrival->header, sizeof arrival->header},
                                {arrival->payload, link->endpoint->device->max_write}};
        struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
        ssize_t bytes = recvmsg(link->socket, &packet, MSG_TRUNC);
        if (bytes > 0)
            hold(link, arrival, (size_t)bytes);
        else if (bytes < 0 && errno == EAGAIN)
            return;
        else if (bytes == 0 || errno != ECONNRESET) /* a reset is reported ahead of the queued packets */
            link_break(link, "the peer closed the connection");
    }
}

static void advance_outgoing(xylem_link *link, size_t index, struct batch *batch)
{
    xylem_endpoint *endpoint = link->endpoint;
    struct outgoing *item = &link->outgoing[index];
    if (item->due > endpoint->polls || (endpoint->device->wire->held && !link->active))
        return;
    const char *fault = check_source(endpoint->device, &item->write, &item->source_key);
    if (fault) {
        violation(link, fault);
        return;
    }
    if (!item->sent) {
        item->sent = transmit(link, &item->write, link->accepted);
        item->due = random_due(endpoint);
    }
    if (item->sent && item->due <= endpoint->polls && batch->count < batch->capacity) {
        batch->events[batch->count++] =
            (xylem_event){.kind = XYLEM_EVENT_WRITTEN, .context = item->write.context};
        *item = link->outgoing[--link->outgoing_count];
    }
}

static void advance_incoming(xylem_link *link, size_t index, struct batch *batch)
{
    xylem_endpoint *endpoint = link->endpoint;
    struct incoming *item = &link->incoming[index];
    if (!item->landed && item->due <= endpoint->polls) {
        const char *fault = land(endpoint->device, item->header.target, item->payload, item->bytes);
        if (fault) {
            violation(link, fault);
            return;
        }
        item->landed = true;
        item->due = random_due(endpoint);
    }
    if (item->landed && item->due <= endpoint->polls && batch->count < batch->capacity) {
        batch->events[batch->count++] =
            (xylem_event){.kind = XYLEM_EVENT_NOTIFIED, .notification = (uint32_t)item->header.notification};
        link->reported++;
        struct incoming spent = *item; /* swapped, so that every place keeps a payload buffer */
        *item = link->incoming[--link->incoming_count];
        link->incoming[link->incoming_count] = spent;
    }
}

/* Newest first. A violation empties the lists in mid-walk. */
void link_advance(xylem_link *link, struct batch *batch)
{
    for (size_t i = link->incoming_count; i-- > 0 && i < link->incoming_count;)
        advance_incoming(link, i, batch);
    for (size_t i = link->outgoing_count; i-- > 0 && i < link->outgoing_count;)
        advance_outgoing(link, i, batch);
}
