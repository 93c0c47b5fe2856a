/* Sends the frames of start-up, and reports what it waits for. */
#include "control/greeting.h"

#include "control/card.h"
#include "util/clock.h"
#include "util/numbers.h"
#include "util/system.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum {
    MOST_RANGES_LISTED = 16
};

/* The pause grows with the job, whose ranks all ask one name server and one root. */
static const double small_jobs_pause_seconds = 0.1, pause_for_a_rank = 1e-4, longest_pause_seconds = 2;

/* A name server that takes longer is unlikely, and a suspension is not. */
static const double longest_lookup_seconds = 30;

void rendezvous_init(struct rendezvous *rendezvous, const struct settings *settings)
{
    double now = clock_awake();
    *rendezvous = (struct rendezvous){.settings = settings,
                                      .deadline = now + settings->timeout,
                                      .warn_at = now + start_up_warning_seconds,
                                      .parent.connection.socket = -1};
    memcpy(rendezvous->token, settings->token, sizeof rendezvous->token);
}

bool rendezvous_is_root(const struct settings *settings)
{
    return settings->root_role == ROOT_BY_RANK ? settings->rank == 0 : settings->root_role == ROOT_HERE;
}

uint64_t rendezvous_identity(const struct settings *settings)
{
    size_t length = strlen(settings->job_identity);
    return length ? hash_bytes(HASH_START, settings->job_identity, length) | 1 : 0;
}

const char *rendezvous_root_name(const struct settings *settings)
{
    bool is_rank_0 =
        settings->root_role == ROOT_BY_RANK || (settings->root_role == ROOT_HERE && !settings->rank);
    return is_rank_0 ? "rank 0" : "the first node's first task";
}

struct root_ports rendezvous_root_ports(const struct settings *settings, bool spares_first)
{
    struct root_ports ports = {{settings->root.port}};
    size_t count = spares_first ? 0 : 1;
    for (size_t i = 0; i < MAX_SPARE_ROOT_PORTS && settings->spare_root_ports[i]; i++)
        ports.items[count++] = settings->spare_root_ports[i];
    if (spares_first)
        ports.items[count] = settings->root.port;
    return ports;
}

xylem_status rendezvous_check_wanted(const struct rendezvous *rendezvous)
{
    const struct appointment *appointment = rendezvous->settings->appointment;
    if (appointment && appointment->old_failure && *appointment->old_failure != XYLEM_OK)
        return fail(XYLEM_ERR_PEER_LOST, "start-up: the communicator that was to grow has failed");
    return XYLEM_OK;
}

bool rendezvous_claim_warning(struct rendezvous *rendezvous)
{
    bool is_due = clock_awake() >= rendezvous->warn_at;
    if (is_due)
        rendezvous->warn_at = INFINITY;
    return is_due;
}

size_t rendezvous_resolve_root(struct rendezvous *rendezvous, union address *addresses, size_t capacity)
{
    double awake = clock_awake(), real = clock_now();
    size_t count = address_resolve(&rendezvous->settings->root, addresses, capacity);
    rendezvous_charge(rendezvous, awake, fmin(clock_now() - real, longest_lookup_seconds));
    return count;
}

void rendezvous_pause(const struct rendezvous *rendezvous, double waited)
{
    double longest =
        fmin(small_jobs_pause_seconds + pause_for_a_rank * rendezvous->settings->size, longest_pause_seconds);
    double pause = fmin(waited / 8 + 1e-3, longest);
    poll(NULL, 0, milliseconds_until(fmin(rendezvous->deadline, clock_awake() + pause)));
}

int rendezvous_send(struct connection *connection, struct frame frame, const void *body, double deadline)
{
    if (!frame_queue(connection, frame, body))
        return ENOMEM;
    int error;
    while ((error = net_send(connection->socket, &connection->out)) == 0 && connection->out.count)
        if (!descriptor_await(connection->socket, POLLOUT, deadline))
            return ETIMEDOUT;
    if (error == 0)
        bytes_free(&connection->out);
    return error;
}

int rendezvous_dial(struct connection *connection, const union address *address, double deadline)
{
    connection->socket = net_connect(address);
    int error = errno;
    if (connection->socket >= 0)
        error = descriptor_await(connection->socket, POLLOUT, deadline)
                    ? net_connect_error(connection->socket)
                    : ETIMEDOUT;
    if (connection->socket >= 0 && error == 0)
        return 0;
    frame_disconnect(connection);
    errno = error;
    return fail_errno(error, "cannot connect to %s", address_text(address).text);
}

xylem_status rendezvous_greet(const struct rendezvous *rendezvous, struct connection *connection,
                              bool is_first, enum rendezvous_frame kind, struct join join)
{
    const struct settings *settings = rendezvous->settings;
    struct hello hello = {.version = PROTOCOL_VERSION, .rank = settings->rank, .size = settings->size};
    memcpy(hello.token, rendezvous->token, sizeof hello.token);
    if ((is_first &&
         !frame_queue(connection, (struct frame){.bytes = sizeof hello, .kind = RENDEZVOUS_HELLO}, &hello)) ||
        rendezvous_send(connection, (struct frame){.bytes = sizeof join, .kind = kind}, &join,
                        rendezvous->deadline) == ENOMEM)
        return fail_no_memory("the rendezvous");
    return XYLEM_OK;
}

void rendezvous_send_failure(struct connection *connection, xylem_status status, const char *text)
{
    if (connection->socket >= 0)
        rendezvous_send(connection, (struct frame){(uint32_t)strlen(text), RENDEZVOUS_FAILURE, status}, text,
                        0);
}

xylem_status rendezvous_take_failure(struct frame frame, const uint8_t *body)
{
    return fail(is_known_failure(frame.subject) ? (xylem_status)frame.subject : XYLEM_ERR_TRANSPORT, "%.*s",
                (int)smaller(frame.bytes, ERROR_TEXT_BYTES), (const char *)body);
}

void rendezvous_charge(struct rendezvous *rendezvous, double start, double seconds)
{
    double missed = fmax(seconds - (clock_awake() - start), 0);
    rendezvous->deadline -= missed;
    rendezvous->warn_at -= missed;
}

void rendezvous_describe_missing(const bool *heard, int size, const char *what, const char *remedy)
{
    char ranks[ERROR_TEXT_BYTES / 2] = "";
    int ranges = 0, missing = 0;
    for (int first = 0, last; first < size && ranges <= MOST_RANGES_LISTED; first = last + 1) {
        for (last = first; last + 1 < size && heard[last + 1] == heard[first];)
            last++;
        if (heard[first])
            continue;
        missing += last - first + 1;
        if (ranges++ == MOST_RANGES_LISTED)
            text_append(ranks, sizeof ranks, " and more");
        else
            text_append(ranks, sizeof ranks, "%s%d%s", ranges > 1 ? ", " : "", first,
                        last > first ? phrase("-%d", last).text : "");
    }
    error_set("start-up: of %d ranks, %s %s %s %s; %s", size, missing == 1 ? "rank" : "ranks", ranks,
              missing == 1 ? "has" : "have", what, remedy);
}

int rendezvous_receive(struct connection *connection, size_t limit, struct frame *frame, const uint8_t **body,
                       double deadline)
{
    int error;
    while ((error = frame_receive(connection, limit, frame, body)) == EAGAIN)
        if (!descriptor_await(connection->socket, POLLIN, deadline))
            return ETIMEDOUT;
    return error;
}
