/* Opens links and connects them: through a listener that asks for the link's secret, or by address alone. */
#include "../common/subnet.h"
#include "fabric.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

enum {
    MAX_PENDING_WRITES = 64, /* for a link; 64 chunks of 8 KiB fill 400 Gbit/s at 10 us */
    MAX_PRIVATE_DATA = 256,  /* what any provider attaches to a connection event */
    MAX_REFUSALS = 64,       /* passes at closing, so that a stream of callers cannot hold it up */
};

_Static_assert(sizeof(struct link_address) == XYLEM_LINK_ADDRESS_BYTES, "a link's address fills its field");

static void leave_open_state(xylem_link *link, enum link_state state)
{
    if (link->state == LINK_OPEN)
        link->endpoint->connecting--;
    link->state = state;
    link->endpoint->has_news = true;
}

void link_break(xylem_link *link, const char *what, int error)
{
    if (link->state >= LINK_BROKEN)
        return;
    (void)snprintf(link->cause, sizeof link->cause, "%s%s%s", what, error ? ": " : "",
                   error ? libfabric.strerror(abs(error)) : "");
    leave_open_state(link, LINK_BROKEN);
}

void link_hang_up(xylem_link *link)
{
    if (!link->endpoint->device->connects)
        return;
    /* The peer learns of it even if a forked child holds the socket too. */
    if (link->ep && link->state == LINK_CONNECTED)
        (void)fi_shutdown(link->ep, 0);
    CLOSE(link->ep);
}

/* An adapter may drop a closed endpoint's completions, so poll closes it once they have been read. */
void link_close(xylem_link *link)
{
    if (link->ep && link->state == LINK_CONNECTED)
        (void)fi_shutdown(link->ep, 0);
    leave_open_state(link, LINK_CLOSING);
}

void link_free(xylem_link *link)
{
    xylem_endpoint *endpoint = link->endpoint;
    for (struct operation **place = &endpoint->idle_receives; *place;)
        if ((*place)->link == link)
            *place = (*place)->next;
        else
            place = &(*place)->next;
    endpoint->completions_promised -= (size_t)link->write_count + link->receive_count;
    free(link);
}

/* A TCP provider's listener leaks the sockets that it has accepted but not yet handed over. One that is cut
 * off, or refused, the provider closes itself. */
void turn_callers_away(xylem_endpoint *endpoint)
{
    if (!endpoint->listener || !endpoint->device->over_tcp)
        return;
    for (xylem_link *link = endpoint->links; link; link = link->next)
        leave_open_state(link, LINK_FAILED);
    for (int pass = 0; pass < MAX_REFUSALS && sockets_cut_off_callers(endpoint->listener); pass++)
        read_connection_events(endpoint);
}

static int start_listening(xylem_endpoint *endpoint, struct fi_info *info)
{
    xylem_device *device = endpoint->device;
    int error = fi_passive_ep(device->fabric, info, &endpoint->listener, NULL);
    if (!error)
        error = fi_pep_bind(endpoint->listener, &endpoint->connection_events->fid, 0);
    if (!error)
        error = fi_listen(endpoint->listener);
    if (error)
        CLOSE(endpoint->listener);
    else if (device->over_tcp)
        sockets_guard_listener(endpoint->listener);
    return error;
}

static int make_address(xylem_endpoint *endpoint, bool active, struct link_address *address)
{
    size_t bytes = sizeof address->name;
    if (endpoint->shared)
        return fi_getname(&endpoint->shared->fid, address->name, &bytes);
    if (active)
        return 0;
    if (getrandom(address->secret, sizeof address->secret, 0) != sizeof address->secret)
        return -errno;
    int error = endpoint->listener ? 0 : listen_in_range(endpoint, start_listening);
    return error ? error : fi_getname(&endpoint->listener->fid, address->name, &bytes);
}

static xylem_link *add_link(xylem_endpoint *endpoint, uint32_t write_count, uint32_t receive_count)
{
    size_t total = (size_t)write_count + receive_count;
    xylem_link *link = calloc(1, sizeof *link + total * sizeof *link->operations);
    if (!link)
        return NULL;
    link->endpoint = endpoint;
    link->ep = endpoint->shared;
    link->write_count = write_count;
    link->receive_count = receive_count;
    for (size_t i = 0; i < total; i++)
        link->operations[i] = (struct operation){.link = link, .receives = i >= write_count};
    for (size_t i = 0; i < write_count; i++) {
        link->operations[i].next = link->idle_writes;
        link->idle_writes = &link->operations[i];
    }
    link->next = endpoint->links;
    endpoint->links = link;
    endpoint->connecting++;
    endpoint->completions_promised += total;
    return link;
}

/* Where the depth exceeds the provider's queue, a write that finds no receive is retried until one is posted.
 */
static uint32_t receives_for(const struct fi_info *info, uint32_t depth)
{
    if (!(info->mode & FI_RX_CQ_DATA))
        return 0;
    return depth < info->rx_attr->size ? depth : (uint32_t)info->rx_attr->size;
}

xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info)
{
    RESERVE_STREAMS_THROUGH(endpoint->device->services);
    xylem_device *device = endpoint->device;
    bool by_adapter = device->connects && provider_is(device->info, "verbs");
    uint32_t receive_count = receives_for(device->info, request->depth);
    if (by_adapter &&
        endpoint->completions_promised + MAX_PENDING_WRITES + receive_count > ADAPTER_COMPLETIONS)
        return device->services->fail(XYLEM_ERR_RESOURCE,
                                      "libfabric %s: more peers than one completion queue serves; use "
                                      "XYLEM_TRANSPORT=verbs",
                                      device->name);

    struct link_address address = {0};
    int error = make_address(endpoint, request->active, &address);
    if (error)
        return fail_to_listen(device, "listen", error);
    xylem_link *link = add_link(endpoint, MAX_PENDING_WRITES, receive_count);
    if (!link)
        return device_fail(device, "open a link", -FI_ENOMEM);
    link->context = request->context;
    link->active = request->active;
    memcpy(link->secret, address.secret, sizeof link->secret);
    memcpy(info->address, &address, sizeof address);
    /* Anything but an adapter's own send queue may hold a write back until the next call. */
    info->max_inline = by_adapter ? (uint32_t)device->info->tx_attr->inject_size : 0;
    *opened = link;
    return XYLEM_OK;
}

static int create_connection(xylem_link *link, struct fi_info *info)
{
    xylem_endpoint *endpoint = link->endpoint;
    info->tx_attr->size = link->write_count;
    if (link->receive_count)
        info->rx_attr->size = link->receive_count;
    int error = fi_endpoint(endpoint->device->domain, info, &link->ep, link);
    if (!error)
        error = endpoint_enable(endpoint, link->ep, &endpoint->connection_events->fid);
    if (!error)
        link_expect_notifications(link);
    return error;
}

static int dial(xylem_link *link, const struct link_address *peer)
{
    struct fi_info *info = libfabric.dupinfo(link->endpoint->device->info);
    if (!info)
        return -FI_ENOMEM;
    /* verbs resolves the route as it creates the endpoint. */
    free(info->dest_addr);
    info->dest_addr = malloc(sizeof peer->name);
    info->dest_addrlen = info->src_addrlen;
    int error = -FI_ENOMEM;
    if (info->dest_addr) {
        memcpy(info->dest_addr, peer->name, sizeof peer->name);
        error = create_connection(link, info);
    }
    if (!error)
        error = fi_connect(link->ep, info->dest_addr, peer->secret, sizeof peer->secret);
    libfabric.freeinfo(info);
    return error;
}

static int insert_peer(xylem_link *link, const struct link_address *peer)
{
    int inserted = fi_av_insert(link->endpoint->peers, peer->name, 1, &link->peer, 0, NULL);
    if (inserted != 1)
        return inserted < 0 ? inserted : -FI_EADDRNOTAVAIL;
    link_expect_notifications(link);
    if (link->state == LINK_OPEN)
        leave_open_state(link, LINK_ESTABLISHED);
    return 0;
}

/* A link-local address comes with the peer's number for its interface, which means nothing here. */
static void take_own_scope(const xylem_device *device, struct link_address *peer)
{
    const struct sockaddr *own = ip_address_of(device->info);
    size_t scope = offsetof(struct sockaddr_in6, sin6_scope_id);
    if (own && is_link_local(own))
        memcpy(peer->name + scope, (const uint8_t *)own + scope, sizeof(uint32_t));
}

xylem_status link_connect(xylem_link *link, const uint8_t *address)
{
    RESERVE_STREAMS_THROUGH(link->endpoint->device->services);
    xylem_endpoint *endpoint = link->endpoint;
    _Alignas(struct sockaddr_storage) struct link_address peer;
    memcpy(&peer, address, sizeof peer);
    take_own_scope(endpoint->device, &peer);
    endpoint_note_streams(endpoint, &reservation);
    link->knows_peer = true;
    endpoint->has_news = true;
    endpoint->polls = 0;
    int error = 0;
    if (endpoint->shared)
        error = insert_peer(link, &peer);
    else if (link->active)
        error = dial(link, &peer);
    return error ? device_fail(endpoint->device, "connect", error) : XYLEM_OK;
}

static xylem_link *link_awaiting(xylem_endpoint *endpoint, const uint8_t *secret)
{
    for (xylem_link *link = endpoint->links; link; link = link->next)
        if (!link->active && !link->ep && link->state == LINK_OPEN && secrets_match(link->secret, secret))
            return link;
    return NULL;
}

static void answer(xylem_endpoint *endpoint, const struct fi_eq_cm_entry *call, size_t data_bytes)
{
    xylem_link *link = data_bytes >= SECRET_BYTES ? link_awaiting(endpoint, call->data) : NULL;
    if (link) {
        int error = create_connection(link, call->info);
        if (!error)
            error = fi_accept(link->ep, NULL, 0);
        if (error)
            link_break(link, "cannot accept the peer's connection", error);
    } else {
        (void)fi_reject(endpoint->listener, call->info->handle, NULL, 0);
        endpoint->device->services->log(XYLEM_LOG_DEBUG, "libfabric %s: refused a stranger's connection",
                                        endpoint->device->name);
    }
    libfabric.freeinfo(call->info);
}

/* Searches, since an event may name the listener or an endpoint that has been closed. */
static xylem_link *link_of(xylem_endpoint *endpoint, const struct fid *fid)
{
    for (xylem_link *link = endpoint->links; link; link = link->next)
        if (link->ep && &link->ep->fid == fid)
            return link;
    return NULL;
}

static void on_connection_event(xylem_endpoint *endpoint, uint32_t kind, const struct fi_eq_cm_entry *event,
                                size_t bytes)
{
    if (kind == FI_CONNREQ) {
        answer(endpoint, event, bytes - sizeof *event);
        return;
    }
    xylem_link *link = link_of(endpoint, event->fid);
    if (link && kind == FI_CONNECTED && link->state == LINK_OPEN)
        leave_open_state(link, LINK_ESTABLISHED);
    else if (link && kind == FI_SHUTDOWN)
        link_break(link, "the peer closed the connection", 0);
}

static bool read_connection_error(xylem_endpoint *endpoint)
{
    struct fi_eq_err_entry failure = {0};
    if (fi_eq_readerr(endpoint->connection_events, &failure, 0) < 0)
        return false;
    xylem_link *link = link_of(endpoint, failure.fid);
    if (link)
        link_break(link,
                   link->state == LINK_OPEN ? "cannot connect (is the peer up, and no firewall between?)"
                                            : "the connection broke",
                   failure.err);
    return true;
}

void read_connection_events(xylem_endpoint *endpoint)
{
    _Alignas(struct fi_eq_cm_entry) uint8_t event[sizeof(struct fi_eq_cm_entry) + MAX_PRIVATE_DATA];
    for (bool more = endpoint->connection_events != NULL; more;) {
        uint32_t kind = 0;
        ssize_t bytes = fi_eq_read(endpoint->connection_events, &kind, event, sizeof event, 0);
        more = bytes >= (ssize_t)sizeof(struct fi_eq_cm_entry);
        if (more)
            on_connection_event(endpoint, kind, (const struct fi_eq_cm_entry *)event, (size_t)bytes);
        else if (bytes == -FI_EAVAIL)
            more = read_connection_error(endpoint);
    }
}
