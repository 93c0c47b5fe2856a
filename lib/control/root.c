/* The rendezvous, as rank 0 sees it. */
#include "control/rendezvous.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/system.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SPARE_CALLERS = 64 /* connections that have not said hello, beyond one for each rank */
};

/* Ranks that come after start-up has failed are told why, for this long. */
static const double latecomer_seconds = 2;

/* One round, in which rank 0 hears from every other rank. */
struct round {
    struct rendezvous *rendezvous;
    int size, missing;
    bool *heard;
    struct pollfd *polled;

    /* The first round admits the ranks... */
    int listener;
    struct connection *callers;
    size_t caller_slots, callers_seen;

    /* ...and each later one gathers their records. */
    uint8_t *records;
    size_t record_bytes;
};

static xylem_status fail_missing(const struct round *round)
{
    if (round->records)
        rendezvous_describe_missing(round->heard, round->size, "not answered", "look for a stopped process");
    else if (round->rendezvous->settings->store.set)
        rendezvous_describe_missing(round->heard, round->size, "not joined",
                                    "check that every rank runs, and that no firewall keeps it from rank 0");
    else
        rendezvous_describe_missing(round->heard, round->size, "not joined",
                                    "check that every rank runs, with the same XYLEM_ROOT");
    return XYLEM_ERR_TIMEOUT;
}

static xylem_status check_hello(const struct round *round, const struct hello *hello)
{
    if (hello->version != PROTOCOL_VERSION)
        return fail(
            XYLEM_ERR_MISMATCH,
            "start-up: rank %d speaks protocol version %u, and rank 0 version %d; use one release of xylem",
            hello->rank, hello->version, PROTOCOL_VERSION);
    if (hello->size != round->size)
        return fail(XYLEM_ERR_MISMATCH, "start-up: the setting size is %d on rank %d, and %d on rank 0",
                    hello->size, hello->rank, round->size);
    if (hello->rank <= 0 || hello->rank >= round->size || round->heard[hello->rank])
        return fail(XYLEM_ERR_MISMATCH, "start-up: two processes claim to be rank %d; check the setting rank",
                    hello->rank);
    return XYLEM_OK;
}

/* True once the caller has shown the token. A stranger is closed. */
static bool read_hello(const struct round *round, struct connection *caller, struct hello *hello,
                       xylem_status *verdict)
{
    struct frame frame;
    const uint8_t *body;
    int error = frame_receive(caller, sizeof *hello, &frame, &body);
    if (error == ENOMEM && *verdict == XYLEM_OK)
        *verdict = fail_no_memory("the rendezvous");
    if (error == EAGAIN || error == ENOMEM)
        return false;
    if (error == 0 && frame.kind == RENDEZVOUS_HELLO && frame.bytes == sizeof *hello) {
        memcpy(hello, body, sizeof *hello);
        frame_done(caller);
        if (secrets_equal(hello->token, round->rendezvous->token, sizeof hello->token))
            return true;
        log_at(XYLEM_LOG_WARN, "start-up: dropped a connection that has another job's token");
        rendezvous_send_failure(
            caller, XYLEM_ERR_ARGUMENT,
            "start-up: the job at this root has another token; check XYLEM_TOKEN and XYLEM_ROOT");
    }
    frame_disconnect(caller);
    return false;
}

/* `verdict` is the failure that the job has met already, if any. */
static xylem_status hear_caller(struct round *round, struct connection *caller, xylem_status verdict)
{
    struct hello hello;
    if (!read_hello(round, caller, &hello, &verdict))
        return verdict;
    xylem_status status = verdict == XYLEM_OK ? check_hello(round, &hello) : verdict;
    round->missing--;
    if (status != XYLEM_OK) {
        rendezvous_send_failure(caller, status, error_latest());
        frame_disconnect(caller);
        return status;
    }
    union address reached_at = net_local_address(caller->socket);
    if (address_is_loopback(&round->rendezvous->route))
        round->rendezvous->route = reached_at;
    round->heard[hello.rank] = true;
    round->rendezvous->ranks[hello.rank] = *caller;
    *caller = (struct connection){.socket = -1};
    return XYLEM_OK;
}

static xylem_status accept_caller(struct round *round)
{
    int accepted = net_accept(round->listener);
    if (accepted < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS))
        return fail_errno(XYLEM_ERR_RESOURCE, "start-up: rank 0 cannot accept all %d ranks", round->size);
    if (accepted >= 0) {
        /* With every slot in use, the caller that has been silent for longest makes way. */
        struct connection *slot = &round->callers[round->callers_seen++ % round->caller_slots];
        for (size_t i = 1; i < round->caller_slots && slot->socket >= 0; i++)
            slot = &round->callers[round->callers_seen++ % round->caller_slots];
        if (slot->socket >= 0)
            slot = &round->callers[round->callers_seen++ % round->caller_slots];
        frame_disconnect(slot);
        slot->socket = accepted;
    }
    return XYLEM_OK;
}

static xylem_status hear_rank(struct round *round, int rank)
{
    struct connection *connection = &round->rendezvous->ranks[rank];
    struct frame frame;
    const uint8_t *body;
    int error = frame_receive(connection, larger(round->record_bytes, ERROR_TEXT_BYTES), &frame, &body);
    if (error == EAGAIN)
        return XYLEM_OK;
    if (error == ENOMEM)
        return fail_no_memory("the rendezvous");
    if (error)
        return fail(XYLEM_ERR_PEER_LOST, "start-up: rank %d was lost after it had joined; look at its output",
                    rank);
    frame_done(connection);
    if (frame.kind == RENDEZVOUS_FAILURE)
        return rendezvous_take_failure(frame, body);
    if (frame.kind == RENDEZVOUS_IMPATIENT)
        return round->heard[rank] && round->missing ? fail_missing(round) : XYLEM_OK;
    if (frame.kind != RENDEZVOUS_RECORDS || frame.bytes != round->record_bytes || round->heard[rank])
        return fail(XYLEM_ERR_TRANSPORT, "start-up: rank %d sent a malformed message", rank);
    memcpy(round->records + (size_t)rank * round->record_bytes, body, round->record_bytes);
    round->heard[rank] = true;
    round->missing--;
    return XYLEM_OK;
}

static void await_input(struct round *round, bool from_ranks, double deadline)
{
    /* poll() refuses more entries than the descriptor limit, so it gets only those that are open. */
    size_t count = 0;
    for (int rank = 1; from_ranks && rank < round->size; rank++)
        if (round->rendezvous->ranks[rank].socket >= 0)
            round->polled[count++] = (struct pollfd){round->rendezvous->ranks[rank].socket, POLLIN, 0};
    for (size_t i = 0; i < round->caller_slots; i++)
        if (round->callers[i].socket >= 0)
            round->polled[count++] = (struct pollfd){round->callers[i].socket, POLLIN, 0};
    round->polled[count++] = (struct pollfd){round->listener, POLLIN, 0};
    poll(round->polled, count, milliseconds_until(deadline));
}

static xylem_status serve(struct round *round, xylem_status verdict, double deadline)
{
    bool from_ranks = verdict == XYLEM_OK;
    await_input(round, from_ranks, deadline);
    const struct pollfd *polled = round->polled;
    for (int rank = 1; from_ranks && rank < round->size; rank++)
        if (round->rendezvous->ranks[rank].socket >= 0 && polled++->revents)
            TRY(hear_rank(round, rank));
    for (size_t i = 0; i < round->caller_slots; i++)
        if (round->callers[i].socket >= 0 && polled++->revents)
            verdict = hear_caller(round, &round->callers[i], verdict);
    xylem_status accepted = round->caller_slots && polled->revents ? accept_caller(round) : XYLEM_OK;
    return verdict == XYLEM_OK ? accepted : verdict;
}

static xylem_status run_round(struct round *round)
{
    double deadline = round->rendezvous->deadline;
    xylem_status status = XYLEM_OK;
    while (status == XYLEM_OK && round->missing > 0)
        status = clock_awake() < deadline ? serve(round, status, deadline) : fail_missing(round);
    round->rendezvous->failure_is_shared = status != XYLEM_OK;
    if (status == XYLEM_OK || status == XYLEM_ERR_TIMEOUT || round->listener < 0)
        return status;

    for (int rank = 1; rank < round->size; rank++) {
        rendezvous_send_failure(&round->rendezvous->ranks[rank], status, error_latest());
        frame_disconnect(&round->rendezvous->ranks[rank]);
    }
    for (deadline = fmin(deadline, clock_awake() + latecomer_seconds);
         round->missing > 0 && clock_awake() < deadline;)
        serve(round, status, deadline);
    return status;
}

static xylem_status hear_from_all(struct round round)
{
    round.size = round.rendezvous->settings->size;
    round.missing = round.size - 1;
    round.caller_slots = round.listener >= 0 ? (size_t)round.size + SPARE_CALLERS : 0;
    round.heard = calloc((size_t)round.size, sizeof *round.heard);
    round.polled = calloc((size_t)round.size + round.caller_slots, sizeof *round.polled);
    round.callers = calloc(round.caller_slots + 1, sizeof *round.callers);
    xylem_status status = XYLEM_OK;
    if (round.heard && round.polled && round.callers) {
        round.heard[0] = true;
        for (size_t i = 0; i < round.caller_slots; i++)
            round.callers[i].socket = -1;
        status = run_round(&round);
        for (size_t i = 0; i < round.caller_slots; i++)
            frame_disconnect(&round.callers[i]);
    } else {
        status = fail_no_memory("the rendezvous");
    }
    free(round.heard);
    free(round.polled);
    free(round.callers);
    return status;
}

static xylem_status tell_all(struct rendezvous *rendezvous, enum rendezvous_frame kind, const void *body,
                             size_t bytes)
{
    for (int rank = 1; rank < rendezvous->settings->size; rank++) {
        int error =
            rendezvous_send(&rendezvous->ranks[rank], (struct frame){.bytes = (uint32_t)bytes, .kind = kind},
                            body, rendezvous->deadline);
        if (error == ENOMEM)
            return fail_no_memory("the rendezvous");
        if (error) {
            rendezvous->failure_is_shared = true;
            return fail(error == ETIMEDOUT ? XYLEM_ERR_TIMEOUT : XYLEM_ERR_PEER_LOST,
                        "start-up: rank %d was lost after it had joined; look at its output", rank);
        }
    }
    return XYLEM_OK;
}

/* Debian maps a host's own name to 127.0.1.1, while other hosts know its real address by that name. */
static bool only_looks_like_loopback(const char *host, const union address *address)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    return address_is_loopback(address) && !strcasestr(host, "localhost") && !strcasestr(host, "loopback") &&
           !inet_aton(host, &ipv4) && inet_pton(AF_INET6, host, &ipv6) != 1;
}

static xylem_status listen_at_root(const struct host_port *root, int *listener)
{
    union address addresses[8];
    size_t count = address_resolve(root, addresses, LENGTH_OF(addresses));
    if (count == 0)
        return fail(XYLEM_ERR_ARGUMENT, "start-up: %s; check XYLEM_ROOT", error_latest());
    if (only_looks_like_loopback(root->host, &addresses[0])) {
        addresses[0] = (union address){.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(root->port)}};
        addresses[1] = (union address){.v4 = {.sin_family = AF_INET, .sin_port = htons(root->port)}};
        count = 2;
    }
    int cause = 0;
    for (size_t i = 0; i < count && cause != EADDRINUSE; i++) {
        if ((*listener = net_listen(&addresses[i])) >= 0)
            return XYLEM_OK;
        cause = errno;
    }
    error_set_errno("start-up: rank 0 cannot listen at %s:%u", root->host, root->port);
    if (cause == EADDRNOTAVAIL)
        return fail(XYLEM_ERR_ARGUMENT, "%s; XYLEM_ROOT must name rank 0's own host", error_latest());
    return fail(XYLEM_ERR_RESOURCE, "%s%s", error_latest(),
                cause == EADDRINUSE || cause == EACCES ? "; choose another port in XYLEM_ROOT" : "");
}

xylem_status root_admit_ranks(struct rendezvous *rendezvous)
{
    int listener = -1;
    rendezvous->route = address_loopback(AF_INET);
    TRY(random_bytes(rendezvous->key, sizeof rendezvous->key));
    xylem_status status = rendezvous->settings->store.set
                              ? store_announce_root(rendezvous, &listener)
                              : listen_at_root(&rendezvous->settings->root, &listener);
    if (status == XYLEM_OK)
        status = hear_from_all((struct round){.rendezvous = rendezvous, .listener = listener});
    /* Closed before anyone can go on, so that this root's next communicator never reaches this listener. */
    net_hang_up(&listener);
    TRY(status);
    struct welcome welcome = {.route = rendezvous->route};
    memcpy(welcome.key, rendezvous->key, sizeof welcome.key);
    return tell_all(rendezvous, RENDEZVOUS_WELCOME, &welcome, sizeof welcome);
}

xylem_status root_share(struct rendezvous *rendezvous, const void *record, size_t bytes, void *records)
{
    memcpy(records, record, bytes);
    TRY(hear_from_all(
        (struct round){.rendezvous = rendezvous, .listener = -1, .records = records, .record_bytes = bytes}));
    return tell_all(rendezvous, RENDEZVOUS_RECORDS, records, bytes * (size_t)rendezvous->settings->size);
}
