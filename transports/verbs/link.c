/* A link's life: its address, the choice of how to connect, retries, and failure. */
#include "verbs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/timerfd.h>

enum {
    PACKET_NUMBER_BITS = 0xffffff,
    RETRY_PAUSE_NS = 100000000,
    SETBACKS_BEFORE_WARNING = 5,
    GIVE_UP_SECONDS = 60,
    BLOCKING_TRIALS = 2, /* a direct attempt that gets no answer holds up the other links for a second */
    EAGER_MS = 250,      /* a link that takes longer may be one that never connects */
    /* The kernel repeats a request about every 4 s, and would say nothing for over a minute. */
    SILENCE_WARNING_MS = 5000,
    SILENCE_LIMIT_MS = 30000
};

_Static_assert(sizeof(struct link_address) <= XYLEM_LINK_ADDRESS_BYTES, "a link's address must fit");

static int make_address(xylem_link *link)
{
    const struct port *port = &link->endpoint->device->port;
    struct link_address *own = &link->own;
    /* A random first packet number keeps out stragglers meant for an earlier queue pair of this number. */
    uint32_t first_packet;
    if (getrandom(own->secret, sizeof own->secret, 0) < 0 ||
        getrandom(&first_packet, sizeof first_packet, 0) < 0)
        return errno;
    own->gid = port->gid.gid;
    own->link_local = port->link_local.gid;
    if (link->is_replacement && link->endpoint->doubts_rdmacm)
        link->endpoint->doubts_rdmacm = false;
    else if (port->uses_rdmacm)
        own->ip = port->ip;
    struct ibv_ece ece = {0};
    if (ibv_query_ece(link->queue_pair, &ece) == 0) {
        own->ece_vendor = htonl(ece.vendor_id);
        own->ece_options = htonl(ece.options);
    }
    own->queue_pair = htonl(link->queue_pair->qp_num);
    own->first_packet = htonl(first_packet & PACKET_NUMBER_BITS);
    own->lid = htons(port->attributes.lid);
    own->mtu = (uint8_t)port->attributes.active_mtu;
    own->needs_global_route = (port->attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
    own->has_other_ports = link->endpoint->device->port_count > 1;
    return 0;
}

static xylem_status prepare(xylem_link *link, uint32_t depth)
{
    const xylem_device *device = link->endpoint->device;
    xylem_status status = queue_pair_create(link, depth);
    if (status != XYLEM_OK)
        return status;
    int error = make_address(link);
    if (error)
        return device_cannot(device, "draw a link's secret", error);
    error = gid_is_routable(&link->own.ip) ? rdmacm_prepare(link) : 0;
    return error ? device_cannot(device, "set up rdmacm", error) : XYLEM_OK;
}

xylem_status link_open(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **opened,
                       xylem_link_info *info)
{
    RESERVE_STREAMS_THROUGH(endpoint->device->services);
    /* The library then closes the endpoint, and opens the device again with the addresses that it has now. */
    bool is_replacement = request->size > offsetof(xylem_link_request, epoch) && request->epoch > 0;
    const struct port *port = &endpoint->device->port;
    if (port_gid_has_moved(port) || (is_replacement && port_has_new_address(port)))
        endpoint_fail(endpoint, "its address has moved or gone");
    xylem_link *link = calloc(1, sizeof *link);
    if (!link)
        return endpoint->device->services->fail(XYLEM_ERR_RESOURCE, "out of memory for a link on %s",
                                                endpoint->device->port.name);
    link->endpoint = endpoint;
    link->context = request->context;
    link->active = request->active;
    link->is_replacement = is_replacement;
    xylem_status status = prepare(link, request->depth);
    if (status != XYLEM_OK) {
        link_free(link);
        return status;
    }
    link->next = endpoint->links;
    endpoint->links = link;
    memcpy(info->address, &link->own, sizeof link->own);
    info->max_inline = link->max_inline;
    *opened = link;
    return XYLEM_OK;
}

void link_free(xylem_link *link)
{
    queue_pair_destroy(link);
    rdmacm_hang_up(link);
    if (link->queue)
        link->queue->unreserved += link->reserved_completions;
    free(link);
}

/* Poll does the rest, since destroying a queue pair may drop the completions that it has brought. */
void link_close(xylem_link *link)
{
    /* Soft-RoCE's queue pair for connection requests breaks for good if it sends while its port is down. */
    link->endpoint->doubts_rdmacm |= link->has_route && link->endpoint->device->port.software;
    if (link->state == LINK_FAILED) {
        link->state = LINK_FAILING;
        link->endpoint->unreported++;
    }
    link_fail(link, XYLEM_ERR_TRANSPORT, "it was closed");
    link->is_closing = true;
}

/* Both ends see both addresses, so they agree. */
static bool uses_rdmacm(const xylem_link *link)
{
    return gid_is_routable(&link->own.ip) && gid_kind(&link->own.ip) == gid_kind(&link->peer.ip);
}

void link_attempt(xylem_link *link)
{
    link->awaits_retry = false;
    if (uses_rdmacm(link))
        rdmacm_attempt(link);
    else
        direct_attempt(link);
}

xylem_status link_connect(xylem_link *link, const uint8_t *address)
{
    const xylem_device *device = link->endpoint->device;
    struct link_address peer;
    memcpy(&peer, address, sizeof peer);
    if (peer.mtu < IBV_MTU_256 || peer.mtu > IBV_MTU_4096 || ntohl(peer.queue_pair) > PACKET_NUMBER_BITS)
        return device->services->fail(XYLEM_ERR_TRANSPORT, "%s: the peer's link address is malformed",
                                      device->port.name);
    /* The peer may have come and gone already, in which case poll says so. */
    if (link->state != LINK_OPEN || link->endpoint->failure)
        return XYLEM_OK;
    link->peer = peer;
    link->state = LINK_CONNECTING;
    link->endpoint->connecting++;
    link->connect_started_ms = now_ms();
    link->endpoint->eager_until_ms = link->connect_started_ms + EAGER_MS;
    link_attempt(link);
    return XYLEM_OK;
}

static struct gid_text peer_name(const xylem_link *link)
{
    if (link->peer.mtu == 0)
        return (struct gid_text){"a peer"};
    return gid_text(gid_is_routable(&link->peer.ip) ? &link->peer.ip : &link->peer.gid);
}

const char *link_silence_causes(const xylem_link *link)
{
    if (port_is_ethernet(&link->endpoint->device->port))
        return "the peer is gone, a link is down, a firewall blocks UDP port 4791, or a switch's MTU is too "
               "small";
    return "the peer is gone, a link is down, or the two ports are in different fabrics or partitions";
}

/* A running timer is left alone, or one link's setbacks could put off another's retry for ever. */
static void start_timer(const xylem_endpoint *endpoint)
{
    struct itimerspec timer = {0};
    timerfd_gettime(endpoint->retry_timer, &timer);
    if (timer.it_value.tv_nsec == 0) {
        timer.it_value.tv_nsec = RETRY_PAUSE_NS;
        timerfd_settime(endpoint->retry_timer, 0, &timer, NULL);
    }
}

/* The library tries pairs of ports that may not be joined, and links that may still be dead. It does the
 * warning. */
static bool is_trial(const xylem_link *link)
{
    return link->own.has_other_ports || link->peer.has_other_ports || link->is_replacement;
}

void link_retry_later(xylem_link *link, const char *step, int error)
{
    const xylem_device *device = link->endpoint->device;
    rdmacm_hang_up(link);
    if (now_ms() - link->connect_started_ms > (int64_t)GIVE_UP_SECONDS * 1000) {
        link_fail(link, XYLEM_ERR_TRANSPORT,
                  "could not %s in %d s (%s); check that the two ports reach each other, or name others in "
                  "XYLEM_DEVICES",
                  step, GIVE_UP_SECONDS, strerror(error));
        return;
    }
    bool has_had_its_tries = ++link->setbacks == BLOCKING_TRIALS || link->is_replacement;
    if (has_had_its_tries && is_trial(link) && !uses_rdmacm(link)) {
        link_fail(link, XYLEM_ERR_TRANSPORT, "cannot %s (%s)", step, strerror(error));
        return;
    }
    bool warns =
        link->setbacks == SETBACKS_BEFORE_WARNING && !is_trial(link) && !link->endpoint->warned_of_setbacks;
    link->endpoint->warned_of_setbacks |= warns;
    device->services->log(warns ? XYLEM_LOG_WARN : XYLEM_LOG_DEBUG,
                          "verbs: %s to %s: cannot %s (%s); still trying", device->port.name,
                          peer_name(link).text, step, strerror(error));
    link->awaits_retry = true;
    link->asked_ms = 0;
    start_timer(link->endpoint);
}

void link_await_answer(xylem_link *link)
{
    link->asked_ms = now_ms();
    start_timer(link->endpoint);
}

static void check_silence(xylem_link *link)
{
    const xylem_device *device = link->endpoint->device;
    int64_t silence_ms = now_ms() - link->asked_ms;
    if (silence_ms >= SILENCE_LIMIT_MS) {
        link_fail_unanswered(link);
        return;
    }
    if (silence_ms >= SILENCE_WARNING_MS && !is_trial(link) && !link->endpoint->warned_of_silence) {
        link->endpoint->warned_of_silence = true;
        device->services->log(XYLEM_LOG_WARN, "verbs: %s to %s: no answer yet: %s", device->port.name,
                              peer_name(link).text, link_silence_causes(link));
    }
    start_timer(link->endpoint);
}

void link_on_timer(xylem_link *link)
{
    if (link->awaits_retry)
        link_attempt(link);
    else if (link->asked_ms)
        check_silence(link);
}

void link_established(xylem_link *link)
{
    if (link->state != LINK_CONNECTING)
        return;
    link->state = LINK_UP;
    link->has_route = false;
    link->owes_connected = true;
    link->endpoint->connecting--;
    link->endpoint->unreported++;
}

/* Keeps the first cause, unless that was only a flush. */
void link_fail(xylem_link *link, xylem_status status, const char *format, ...)
{
    if (link->state == LINK_FAILED || (link->state == LINK_FAILING && !link->cause_is_vague))
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(link->cause, sizeof link->cause, format, arguments);
    va_end(arguments);
    link->status = status;
    link->cause_is_vague = false;
    if (link->state == LINK_FAILING)
        return;

    if (link->state == LINK_CONNECTING)
        link->endpoint->connecting--;
    link->state = LINK_FAILING;
    link->endpoint->unreported++;
    queue_pair_stop(link);
    rdmacm_hang_up(link);
}

void link_fail_closed(xylem_link *link)
{
    link_fail(link, XYLEM_ERR_PEER_LOST, "the peer closed the connection or died");
}

void link_fail_unanswered(xylem_link *link)
{
    link_fail(link, XYLEM_ERR_TRANSPORT, "no answer while connecting: %s", link_silence_causes(link));
}

void link_report_failure(xylem_link *link)
{
    const xylem_device *device = link->endpoint->device;
    link->state = LINK_FAILED;
    device->services->fail(link->status, "%s to %s: %s", device->port.name, peer_name(link).text,
                           link->cause);
}
