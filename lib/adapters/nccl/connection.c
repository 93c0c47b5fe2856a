/* A connection's life, its progress and its failure. */
#include "connection.h"

#include "caretaker.h"
#include "registration.h"
#include "util/clock.h"
#include "util/numbers.h"
#include "util/system.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long after its last traffic a connection is still polled for the peer's sake. */
static const double linger_seconds = 1;

/* A close waits this long after the last traffic for the peer to confirm it. Counting from the traffic keeps
 * the waits of many connections to a stopped peer from adding up. */
static const double farewell_seconds = 5, shortest_farewell_seconds = 0.05;

/* The line is probed every few seconds, and traffic on the link proves as much. */
static const double longest_silence_seconds = 60;

struct terms terms_of(struct origin origin)
{
    const struct device *device = origin_device(origin);
    struct route route;
    host_make_route(origin.host, origin.device, &route);
    struct terms terms = {.limits = route_limits_of(&route),
                          .pid = (uint32_t)getpid(),
                          .memory_kinds = (uint32_t)origin.host->adapters[origin.device].memory_kinds};
    text_copy(terms.host, sizeof terms.host, host_name().text);
    text_copy(terms.transport, sizeof terms.transport, device->transport->name);
    text_copy(terms.device, sizeof terms.device, device->info.name);
    memcpy(terms.address, device->info.address, sizeof terms.address);
    return terms;
}

static xylem_status agree_on_route(struct route *route, struct origin origin, const struct terms *theirs)
{
    const struct device *device = origin_device(origin);
    const xylem_transport *transport = device->transport;
    if (strncmp(theirs->transport, transport->name, sizeof theirs->transport - 1) != 0 ||
        !device_might_reach(device, theirs->address))
        return fail(XYLEM_ERR_TRANSPORT,
                    "%s (%s) here does not reach %s (%s) there; choose with XYLEM_TRANSPORT, XYLEM_PROVIDER "
                    "and XYLEM_DEVICES",
                    device->info.name, transport->name, theirs->device, theirs->transport);
    if (!route_limits_are_possible(theirs->limits) || theirs->limits.maps)
        return fail(XYLEM_ERR_TRANSPORT, "its device %s reports impossible limits", theirs->device);
    host_make_route(origin.host, origin.device, route);
    route_take_limits(route, theirs->limits);
    return XYLEM_OK;
}

static struct phrase name_end(void *context, int rank)
{
    const struct connection *connection = context;
    return rank == peer_rank(connection) ? connection->peer_name : phrase("this process");
}

static void carry_note(void *context, int peer, const struct link_note *note)
{
    (void)peer;
    struct connection *connection = context;
    line_send(&connection->line, note, sizeof *note);
}

static xylem_status open_channel(struct connection *connection)
{
    static const uint8_t only_route[2] = {0, 0};
    TRY(channel_create(
        &(struct channel_owner){.self = !peer_rank(connection),
                                .peer_count = 2,
                                .routes = &connection->route,
                                .route_of_peer = only_route,
                                .failure = &connection->failure,
                                .stats = &connection->stats,
                                .demand = &connection->demand,
                                .carry = carry_note,
                                .context = connection,
                                .name = name_end,
                                .keeper = &connection_keeper,
                                .link_timeout = connection->origin.host->settings.link_timeout},
        &connection->channel));
    channel_connect(connection->channel, peer_rank(connection));
    return XYLEM_OK;
}

/* Afterwards no write can land, and the peer learns that this end is gone. */
static void hang_up(struct connection *connection)
{
    channel_destroy(connection->channel);
    connection->channel = NULL;
    failover_forget(connection);
    if (connection->line.socket >= 0)
        shutdown(connection->line.socket, SHUT_RDWR);
}

static void destroy(struct connection *connection)
{
    hang_up(connection);
    registration_release_all(&connection->leases);
    line_close(&connection->line);
    pthread_mutex_destroy(&connection->lock);
    free(connection);
}

/* Makes the connection's failure, if it has one, the calling thread's. */
static xylem_status outcome(const struct connection *connection)
{
    if (connection->failure.status == XYLEM_OK)
        return XYLEM_OK;
    return fail(connection->failure.status, "%s %s: %s", connection->sends ? "sending to" : "receiving from",
                connection->peer_name.text, connection->failure.text);
}

xylem_status connection_create(struct line line, struct origin origin, struct terms theirs, bool sends,
                               struct connection **out)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        line_close(&line);
        return fail_no_memory("a connection");
    }
    theirs.host[sizeof theirs.host - 1] = theirs.device[sizeof theirs.device - 1] = '\0';
    theirs.transport[sizeof theirs.transport - 1] = '\0';
    *connection = (struct connection){.origin = origin,
                                      .socket = line.socket,
                                      .has_news = true,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .sends = sends,
                                      .line = line,
                                      .peer_name = phrase("%s (pid %u)", theirs.host, theirs.pid),
                                      .peer_takes_gpu_memory = theirs.memory_kinds != NCCL_HOST_MEMORY,
                                      .last_moved = clock_awake(),
                                      .last_heard = clock_awake()};
    keyed_init(&connection->leases);
    list_init(&connection->unfinished);
    list_init(&connection->spare);
    for (size_t i = 0; i < NCCL_MOST_REQUESTS; i++)
        list_append(&connection->spare, &connection->requests[i].node);

    xylem_status status = agree_on_route(&connection->route, origin, &theirs);
    if (status == XYLEM_OK)
        status = open_channel(connection);
    if (status == XYLEM_OK)
        status = caretaker_add(connection);
    if (status == XYLEM_OK) {
        *out = connection;
        return XYLEM_OK;
    }
    connection_fail(connection, status);
    outcome(connection);
    destroy(connection);
    return status;
}

static bool read_notes(struct connection *connection)
{
    struct link_note note;
    bool any = false;
    for (; line_receive(&connection->line, &note, sizeof note); any = true) {
        channel_take_note(connection->channel, peer_rank(connection), &note);
        /* The peer's end may have come up first, and be done already. */
        connection->opened |= channel_has_had_goodbye(connection->channel, peer_rank(connection));
    }
    if (connection->line.error)
        channel_peer_gone(connection->channel, peer_rank(connection));
    return any;
}

/* A message may wait for its other half for ever. Only what both ends have begun has a deadline. */
static void check_liveness(struct connection *connection, double now)
{
    bool setting_up = !connection->opened;
    double timeout = connection->origin.host->settings.timeout;
    if (setting_up && connection->line.error)
        connection_fail(connection, fail(XYLEM_ERR_PEER_LOST, "it left before the link was up"));
    else if (now - connection->last_moved > timeout && (setting_up || requests_are_arriving(connection)))
        connection_fail(connection,
                        fail(XYLEM_ERR_TIMEOUT, "%s over %s for %s (XYLEM_TIMEOUT)",
                             setting_up ? "no link has come up" : "a message has made no progress",
                             origin_device(connection->origin)->info.name, phrase_seconds(timeout).text));
    else if (now - connection->last_heard > longest_silence_seconds && !list_empty(&connection->unfinished) &&
             line_seconds_of_silence(&connection->line) > longest_silence_seconds)
        connection_fail(connection,
                        fail(XYLEM_ERR_PEER_LOST, "its host has not answered on any network for %s",
                             phrase_seconds(longest_silence_seconds).text));
}

/* The transport's account of a lost peer says little, and the line knows whether the peer itself is gone. */
static void explain_loss(struct connection *connection)
{
    struct channel_failure *failure = &connection->failure;
    int error = connection->line.error;
    if (!error || (failure->status != XYLEM_ERR_PEER_LOST && failure->status != XYLEM_ERR_TRANSPORT))
        return;
    failure->status = XYLEM_ERR_PEER_LOST;
    text_append(failure->text, sizeof failure->text, "; %s",
                error == EPIPE || error == ECONNRESET
                    ? "that process has died or given up, so read its own log"
                    : "its host no longer answers");
}

static void make_progress(struct connection *connection)
{
    if (!connection->channel)
        return;
    line_flush(&connection->line);
    struct channel *channel = connection->channel;
    uint32_t taken = channel_position(channel, peer_rank(connection)).taken;
    bool moved = false;
    if (!connection->opened || atomic_exchange(&connection->has_news, false))
        moved = read_notes(connection);
    moved |= channel_progress(channel);
    connection->opened |= channel_is_connected(channel, peer_rank(connection));
    moved |= requests_advance(connection);
    double now = clock_awake();
    channel_watch_links(channel, now);
    channel_flush(channel);

    if (moved)
        connection->last_moved = now;
    if (taken != channel_position(channel, peer_rank(connection)).taken)
        connection->last_heard = now;
    check_liveness(connection, now);
    if (connection->failure.status != XYLEM_OK) {
        for (struct link_note unread; line_receive(&connection->line, &unread, sizeof unread);)
            continue;
        explain_loss(connection);
        hang_up(connection);
    }
}

static void mark_attended(struct connection *connection)
{
    atomic_store_explicit(&connection->attended, true, memory_order_relaxed);
    if (!connection->unsettled) {
        connection->unsettled = true;
        caretaker_wake();
    }
}

static void attend(struct connection *connection)
{
    make_progress(connection);
    mark_attended(connection);
}

void connection_look_after(struct connection *connection)
{
    if (atomic_exchange(&connection->attended, false) || pthread_mutex_trylock(&connection->lock) != 0)
        return;
    make_progress(connection);
    connection->unsettled =
        connection->channel && (channel_has_work(connection->channel) || requests_are_arriving(connection) ||
                                clock_awake() - connection->last_moved < linger_seconds);
    pthread_mutex_unlock(&connection->lock);
}

xylem_status connection_check_open(struct connection *connection, bool *open)
{
    pthread_mutex_lock(&connection->lock);
    attend(connection);
    *open = connection->opened;
    xylem_status status = *open ? XYLEM_OK : outcome(connection);
    pthread_mutex_unlock(&connection->lock);
    return status;
}

static bool covers(const struct region *region, const void *data, size_t bytes)
{
    size_t offset = (uintptr_t)data - (uintptr_t)region->base;
    return offset <= region->bytes && bytes <= region->bytes - offset;
}

/* Host memory outside its registration can be staged. */
static xylem_status check_covered(const struct region *region, const void *data, size_t bytes)
{
    if (!region_is_on_gpu(region) || covers(region, data, bytes))
        return XYLEM_OK;
    return fail(XYLEM_ERR_ARGUMENT, "%zu bytes at %p lie outside the GPU memory that was registered for them",
                bytes, data);
}

xylem_status connection_post(struct connection *connection, void *data, size_t bytes, struct region *region,
                             struct request **request)
{
    *request = NULL;
    pthread_mutex_lock(&connection->lock);
    xylem_status status = outcome(connection);
    if (status == XYLEM_OK && bytes)
        status = check_covered(region, data, bytes);
    if (status == XYLEM_OK && !list_empty(&connection->spare)) {
        *request = list_first(&connection->spare, struct request);
        list_remove(&(*request)->node);
        **request = (struct request){.connection = connection,
                                     .data = data,
                                     .region = region && covers(region, data, bytes) ? region : NULL,
                                     .bytes = bytes};
        request_start(connection, *request);
        requests_advance(connection);
        channel_flush(connection->channel);
        connection->last_moved = clock_awake();
        mark_attended(connection);
    }
    pthread_mutex_unlock(&connection->lock);
    return status;
}

xylem_status connection_test(struct request *request, bool *done, size_t *bytes)
{
    struct connection *connection = request->connection;
    pthread_mutex_lock(&connection->lock);
    if (!request->done)
        attend(connection);
    *done = request->done;
    *bytes = request->bytes;
    if (*done)
        list_append(&connection->spare, &request->node);
    xylem_status status = *done ? XYLEM_OK : outcome(connection);
    pthread_mutex_unlock(&connection->lock);
    return status;
}

xylem_status connection_pin(struct connection *connection, struct region *region)
{
    pthread_mutex_lock(&connection->lock);
    xylem_status status = connection->channel
                              ? channel_pin(connection->channel, peer_rank(connection), region)
                              : outcome(connection);
    pthread_mutex_unlock(&connection->lock);
    return status;
}

xylem_status connection_flush(struct connection *connection, struct region *region, const void *data)
{
    TRY(check_covered(region, data, 1));
    pthread_mutex_lock(&connection->lock);
    if (connection->channel) {
        channel_flush_to_gpu(connection->channel, peer_rank(connection), region, data);
        mark_attended(connection);
    }
    xylem_status status = outcome(connection);
    pthread_mutex_unlock(&connection->lock);
    return status;
}

/* NCCL deregisters and frees its buffers before it closes, also when it aborts with requests under way. */
void connection_leave_region(struct connection *connection, const struct region *region)
{
    pthread_mutex_lock(&connection->lock);
    list_each(struct request, request, &connection->unfinished)
        if (request->region == region && connection->channel) {
            connection_fail(connection, fail(XYLEM_ERR_ABORTED, "memory was deregistered while in use"));
            hang_up(connection);
        }
    pthread_mutex_unlock(&connection->lock);
}

/* Returns false once there is no point in waiting longer. */
static bool wait_for_peer(struct connection *connection, double deadline)
{
    const int nap_milliseconds = 1;
    poll(&(struct pollfd){.fd = connection->line.socket, .events = POLLIN}, 1, nap_milliseconds);
    connection->has_news = true;
    make_progress(connection);
    return connection->channel && !connection->line.error && clock_awake() < deadline;
}

/* A finished send may still be on its way, and closing the link under it could lose it. */
static void take_leave(struct connection *connection)
{
    double deadline =
        fmax(connection->last_moved + farewell_seconds, clock_awake() + shortest_farewell_seconds);
    channel_stop_matching(connection->channel);
    while (channel_has_output(connection->channel))
        if (!wait_for_peer(connection, deadline))
            return;
    channel_say_goodbye(connection->channel);
    while (!channel_goodbye_is_heard(connection->channel))
        if (!wait_for_peer(connection, deadline))
            return;
}

void connection_close(struct connection *connection)
{
    caretaker_remove(connection);
    if (connection->channel && connection->opened && list_empty(&connection->unfinished))
        take_leave(connection);
    destroy(connection);
}
