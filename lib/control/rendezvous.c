/* The rendezvous, as the ranks other than 0 see it. */
#include "control/rendezvous.h"

#include "util/clock.h"
#include "util/numbers.h"
#include "util/system.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RANGES_LISTED = 16
};

static const double verdict_seconds = 1; /* for rank 0 to say who is missing */
static const double longest_retry_pause = 0.1;
static const double longest_lookup =
    30; /* a name server that takes longer is unlikely; a suspension is not */
static const double shortest_attempt = 2; /* on one of several addresses, before the next is tried */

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

void rendezvous_send_failure(struct connection *connection, xylem_status status, const char *text)
{
    if (connection->socket >= 0)
        rendezvous_send(connection, (struct frame){(uint32_t)strlen(text), RENDEZVOUS_FAILURE, status}, text,
                        0);
}

xylem_status rendezvous_take_failure(struct frame frame, const uint8_t *body)
{
    bool known = frame.subject > XYLEM_OK && frame.subject <= XYLEM_ERR_UNSUPPORTED;
    return fail(known ? (xylem_status)frame.subject : XYLEM_ERR_TRANSPORT, "%.*s",
                (int)smaller(frame.bytes, ERROR_TEXT_BYTES), (const char *)body);
}

void rendezvous_charge(struct rendezvous *rendezvous, double start, double seconds)
{
    rendezvous->deadline -= fmax(seconds - (clock_awake() - start), 0);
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
    error_set("start-up: of %d ranks, %s %s %s %s by the deadline; %s", size, missing == 1 ? "rank" : "ranks",
              ranks, missing == 1 ? "has" : "have", what, remedy);
}

static int receive(struct connection *root, size_t limit, struct frame *frame, const uint8_t **body,
                   double deadline)
{
    int error;
    while ((error = frame_receive(root, limit, frame, body)) == EAGAIN)
        if (!descriptor_await(root->socket, POLLIN, deadline))
            return ETIMEDOUT;
    return error;
}

/* Sends a frame to rank 0, and takes its answer. */
static xylem_status ask(struct rendezvous *rendezvous, struct frame question, const void *question_body,
                        enum rendezvous_frame kind, void *answer, size_t bytes)
{
    const struct settings *settings = rendezvous->settings;
    struct connection *root = rendezvous->ranks;
    struct frame frame = {0};
    const uint8_t *body = NULL;
    size_t limit = larger(bytes, ERROR_TEXT_BYTES);

    /* If this fails in any other way, rank 0 may still have left its reason. */
    if (rendezvous_send(root, question, question_body, rendezvous->deadline) == ENOMEM)
        return fail_no_memory("the rendezvous");
    int error = receive(root, limit, &frame, &body, rendezvous->deadline);
    if (error == ETIMEDOUT) {
        rendezvous_send(root, (struct frame){.kind = RENDEZVOUS_IMPATIENT}, NULL, 0);
        error = receive(root, limit, &frame, &body, clock_awake() + verdict_seconds);
    }
    if (error == 0 && frame.kind == kind && frame.bytes == bytes) {
        memcpy(answer, body, bytes);
        frame_done(root);
        return XYLEM_OK;
    }
    rendezvous->failure_is_shared = true;
    if (error == 0 && frame.kind == RENDEZVOUS_FAILURE)
        return rendezvous_take_failure(frame, body);
    struct phrase where = settings->store.set ? address_text(&rendezvous->root_addresses.items[0])
                                              : phrase("%.100s:%u", settings->root.host, settings->root.port);
    if (error == ETIMEDOUT)
        return fail(XYLEM_ERR_TIMEOUT, "start-up: rank 0 at %s has not answered after %s", where.text,
                    phrase_seconds(settings->timeout).text);
    if (error == 0 || error == EMSGSIZE)
        return fail(XYLEM_ERR_TRANSPORT,
                    "start-up: what listens at %s is not xylem's rank 0; check XYLEM_ROOT", where.text);
    if (error == ENOMEM)
        return fail_no_memory("the rendezvous");
    return fail(XYLEM_ERR_PEER_LOST, "start-up: rank 0 at %s closed the connection; look at its output",
                where.text);
}

/* Returns 0 or an errno. */
static int try_address(struct connection *root, const union address *address, double deadline)
{
    root->socket = net_connect(address);
    int error = errno;
    if (root->socket >= 0)
        error =
            descriptor_await(root->socket, POLLOUT, deadline) ? net_connect_error(root->socket) : ETIMEDOUT;
    if (root->socket >= 0 && error == 0)
        return 0;
    frame_disconnect(root);
    errno = error;
    return fail_errno(error, "cannot connect to %s", address_text(address).text);
}

/* Rank 0 may start later, and its name may resolve only then. A store names it once it listens. */
static xylem_status connect_to_root(struct rendezvous *rendezvous)
{
    const struct settings *settings = rendezvous->settings;
    struct addresses *addresses = &rendezvous->root_addresses;
    double started = clock_awake();
    do {
        if (!settings->store.set) {
            double awake = clock_awake(), real = clock_now();
            addresses->count =
                address_resolve(&settings->root, addresses->items, LENGTH_OF(addresses->items));
            rendezvous_charge(rendezvous, awake, fmin(clock_now() - real, longest_lookup));
        }
        double waited = clock_awake() - started;
        size_t refusals = 0;
        for (size_t i = 0; i < addresses->count; i++) {
            int error =
                try_address(rendezvous->ranks, &addresses->items[i],
                            fmin(rendezvous->deadline, clock_awake() + fmax(shortest_attempt, waited)));
            if (error == 0) {
                addresses->items[0] = addresses->items[i];
                return XYLEM_OK;
            }
            refusals += error == ECONNREFUSED;
        }
        if (settings->store.set && refusals == addresses->count)
            return fail(XYLEM_ERR_PEER_LOST,
                        "start-up: rank 0 no longer listens (%s); look at its output, and check that the "
                        "store holds no keys of an earlier job and that no firewall is in the way",
                        error_latest());
        double pause = fmin(waited / 8 + 1e-3, longest_retry_pause);
        poll(NULL, 0, milliseconds_until(fmin(rendezvous->deadline, clock_awake() + pause)));
    } while (clock_awake() < rendezvous->deadline);
    return fail(XYLEM_ERR_TIMEOUT, "start-up: rank 0 is missing after %s (%s); check that it runs, and %s",
                phrase_seconds(settings->timeout).text, error_latest(),
                settings->store.set ? "any firewall" : "XYLEM_ROOT");
}

static xylem_status join_root(struct rendezvous *rendezvous)
{
    const struct settings *settings = rendezvous->settings;
    struct hello hello = {.version = PROTOCOL_VERSION, .rank = settings->rank, .size = settings->size};
    struct welcome welcome;
    TRY(settings->store.set ? store_find_root(rendezvous) : XYLEM_OK);
    memcpy(hello.token, rendezvous->token, sizeof hello.token);
    TRY(connect_to_root(rendezvous));
    TRY(ask(rendezvous, (struct frame){.bytes = sizeof hello, .kind = RENDEZVOUS_HELLO}, &hello,
            RENDEZVOUS_WELCOME, &welcome, sizeof welcome));
    memcpy(rendezvous->key, welcome.key, sizeof welcome.key);
    rendezvous->route = net_local_address(rendezvous->ranks->socket);
    /* On rank 0's own host its name may lead to loopback, which other hosts cannot reach. */
    if (address_is_loopback(&rendezvous->route) && !address_is_loopback(&welcome.route))
        rendezvous->route = welcome.route;
    return XYLEM_OK;
}

static size_t connection_count(const struct rendezvous *rendezvous)
{
    return rendezvous->settings->rank == 0 ? (size_t)rendezvous->settings->size : 1;
}

xylem_status rendezvous_open(struct rendezvous *rendezvous, const struct settings *settings)
{
    *rendezvous = (struct rendezvous){.settings = settings, .deadline = clock_awake() + settings->timeout};
    memcpy(rendezvous->token, settings->token, sizeof rendezvous->token);
    rendezvous->ranks = calloc(connection_count(rendezvous), sizeof *rendezvous->ranks);
    if (!rendezvous->ranks)
        return fail_no_memory("the rendezvous");
    for (size_t i = 0; i < connection_count(rendezvous); i++)
        rendezvous->ranks[i].socket = -1;
    TRY(settings->rank == 0 ? root_admit_ranks(rendezvous) : join_root(rendezvous));
    address_set_port(&rendezvous->route, 0);
    return XYLEM_OK;
}

xylem_status rendezvous_share(struct rendezvous *rendezvous, const void *record, size_t bytes, void *records)
{
    if (rendezvous->settings->rank == 0)
        return root_share(rendezvous, record, bytes, records);
    return ask(rendezvous, (struct frame){.bytes = (uint32_t)bytes, .kind = RENDEZVOUS_RECORDS}, record,
               RENDEZVOUS_RECORDS, records, bytes * (size_t)rendezvous->settings->size);
}

void rendezvous_close(struct rendezvous *rendezvous, xylem_status outcome)
{
    char text[ERROR_TEXT_BYTES] = "";
    if (!rendezvous->failure_is_shared)
        text_append(text, sizeof text, "rank %d (%s) could not start: ", rendezvous->settings->rank,
                    host_name().text);
    text_append(text, sizeof text, "%s", error_latest());
    for (size_t i = 0; rendezvous->ranks && i < connection_count(rendezvous); i++) {
        if (outcome != XYLEM_OK)
            rendezvous_send_failure(&rendezvous->ranks[i], outcome, text);
        frame_disconnect(&rendezvous->ranks[i]);
    }
    free(rendezvous->ranks);
}
