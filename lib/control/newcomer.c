/* A newcomer's side of a lobby. */
#include "control/lobby.h"

#include "control/root_listener.h"
#include "control/store.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/streams.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    KEEPALIVE_SECONDS = 2
};

static const double dialling_seconds = 2;

/* A lobby may be open only briefly. */
static const double seconds_between_knocks = 0.05;

void newcomer_init(struct newcomer *newcomer, const struct settings *settings)
{
    *newcomer = (struct newcomer){0};
    rendezvous_init(&newcomer->rendezvous, settings);
}

void newcomer_hang_up(struct newcomer *newcomer)
{
    frame_disconnect(&newcomer->rendezvous.parent.connection);
}

/* The next few give XYLEM_ERR_TIMEOUT where a later try may do better. */

static xylem_status dial_lobby(struct newcomer *newcomer)
{
    RESERVE_STANDARD_STREAMS();
    struct rendezvous *rendezvous = &newcomer->rendezvous;
    struct addresses *lobby = &rendezvous->root_addresses;
    if (rendezvous->settings->store.set)
        TRY(store_find_lobby(rendezvous, &newcomer->latest_lobby));
    else
        lobby->count = rendezvous_resolve_root(rendezvous, lobby->items, LENGTH_OF(lobby->items));
    for (size_t i = 0, first = newcomer->silent_addresses; i < lobby->count; i++) {
        int error = rendezvous_dial(&rendezvous->parent.connection, &lobby->items[(first + i) % lobby->count],
                                    fmin(rendezvous->deadline, clock_awake() + dialling_seconds));
        if (!error)
            return XYLEM_OK;
        newcomer->silent_addresses += error != ECONNREFUSED && newcomer->silent_addresses == first + i;
    }
    return XYLEM_ERR_TIMEOUT;
}

static xylem_status await_call(struct rendezvous *rendezvous, struct door *door)
{
    while (clock_awake() < rendezvous->deadline) {
        struct pollfd polled[MOST_VISITORS + 1];
        poll(polled, door_list(door, polled), milliseconds_until(rendezvous->deadline));
        TRY(door_accept(door));
        for (struct visitor *visitor = door->visitors; visitor < door->visitors + MOST_VISITORS; visitor++) {
            TRY(door_hear(rendezvous, door, visitor));
            if (visitor->connection.socket >= 0 && visitor->state == VISITOR_JOINING) {
                rendezvous->parent.connection = visitor->connection;
                visitor->connection = (struct connection){.socket = -1};
                return XYLEM_OK;
            }
        }
    }
    return fail(XYLEM_ERR_TIMEOUT, "nobody has called the root, where this process listens");
}

/* Any other newcomer could take the port from a job that has yet to start. */
static bool replaces_rank_0(const struct settings *settings)
{
    return settings->rank == 0 && !settings->store.set && lobby_is_root_here(settings);
}

static xylem_status stand_in_for_root(struct rendezvous *rendezvous)
{
    struct door door;
    char remedy[REMEDY_BYTES];
    door_init(&door);
    door.password = RENDEZVOUS_CALL;
    xylem_status status = root_listen(rendezvous, &door.listener, remedy) == XYLEM_OK
                              ? await_call(rendezvous, &door)
                              : XYLEM_ERR_TIMEOUT;
    door_close(&door);
    return status;
}

static xylem_status hear(struct rendezvous *rendezvous, struct frame wanted, void *out, double deadline)
{
    struct connection *keeper = &rendezvous->parent.connection;
    struct frame frame;
    const uint8_t *body;
    int error = rendezvous_receive(keeper, sizeof(struct invitation), &frame, &body, deadline);
    if (error == ENOMEM)
        return fail_no_memory("the rendezvous");
    if (!error && frame.kind == RENDEZVOUS_FAILURE)
        return rendezvous_take_failure(frame, body);
    if (error || frame.kind != wanted.kind || frame.bytes != wanted.bytes)
        return fail(XYLEM_ERR_TIMEOUT, "what listens there %s",
                    error == ETIMEDOUT ? "has not answered" : "did not take this process in");
    if (frame.bytes)
        memcpy(out, body, frame.bytes);
    frame_done(keeper);
    return XYLEM_OK;
}

/* The keeper says nothing while it waits for others, and its host may lose power meanwhile. */
static void keep_alive(int socket)
{
    net_set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    net_set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    net_set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
}

static xylem_status knock(struct newcomer *newcomer, struct invitation *invitation)
{
    struct rendezvous *rendezvous = &newcomer->rendezvous;
    xylem_status status = dial_lobby(newcomer);
    if (status == XYLEM_ERR_TIMEOUT && replaces_rank_0(rendezvous->settings))
        status = stand_in_for_root(rendezvous);
    TRY(status);
    keep_alive(rendezvous->parent.connection.socket);
    TRY(rendezvous_greet(rendezvous, &rendezvous->parent.connection, true, RENDEZVOUS_KNOCK,
                         (struct join){.identity = interfaces_identity(), .listener.v6 = {0}}));
    return hear(rendezvous, (struct frame){.bytes = sizeof *invitation, .kind = RENDEZVOUS_INVITATION},
                invitation, rendezvous->deadline);
}

static xylem_status check(struct invitation *invitation)
{
    invitation->transports.text[sizeof invitation->transports.text - 1] = '\0';
    if (invitation->old_size < 1 || invitation->rank < invitation->old_size ||
        invitation->size <= invitation->rank || invitation->size > MAX_RANKS ||
        (uint32_t)invitation->algorithm >= ALGORITHM_COUNT || strchr(invitation->transports.text, '/'))
        return fail(XYLEM_ERR_TRANSPORT, "the lobby sent a malformed message");
    return XYLEM_OK;
}

xylem_status newcomer_await_invitation(struct newcomer *newcomer, struct invitation *invitation)
{
    struct rendezvous *rendezvous = &newcomer->rendezvous;
    const struct settings *settings = rendezvous->settings;
    do {
        newcomer_hang_up(newcomer);
        xylem_status status = knock(newcomer, invitation);
        /* A lobby may have the port of the one before, whose card the store still shows. */
        bool may_be_stale = status == XYLEM_ERR_ARGUMENT && settings->store.set;
        if (status != XYLEM_ERR_TIMEOUT && !may_be_stale)
            return status == XYLEM_OK ? check(invitation) : status;
        if (rendezvous_claim_warning(rendezvous))
            log_at(XYLEM_LOG_WARN, "join: this process waits for a communicator to grow (%s)",
                   error_latest());
        poll(NULL, 0, milliseconds_until(fmin(rendezvous->deadline, clock_awake() + seconds_between_knocks)));
    } while (clock_awake() < rendezvous->deadline);
    return fail(XYLEM_ERR_TIMEOUT,
                "nobody has taken this process in after %s (%s); check that the job calls xylem_comm_grow%s",
                phrase_seconds(settings->timeout).text, error_latest(),
                settings->store.set ? " with this store"
                                    : ", and has a rank on the host that XYLEM_ROOT names");
}

xylem_status newcomer_await_admission(struct newcomer *newcomer, double seconds)
{
    return hear(&newcomer->rendezvous, (struct frame){.kind = RENDEZVOUS_ADMITTED}, NULL,
                clock_awake() + seconds);
}
