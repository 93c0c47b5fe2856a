/* The keeper's side of a lobby. */
#include "control/lobby.h"

#include "control/root_listener.h"
#include "control/store.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/streams.h"

#include <errno.h>
#include <string.h>

static const double dialling_seconds = 0.25, sending_seconds = 1;

static struct visitor *guest_at(const struct lobby *lobby, int index)
{
    return (struct visitor *)(void *)lobby->guests.data + index;
}

int lobby_count(const struct lobby *lobby)
{
    return (int)(lobby->guests.count / sizeof(struct visitor));
}

bool lobby_is_root_here(const struct settings *settings)
{
    RESERVE_STANDARD_STREAMS();
    struct addresses root;
    root.count = address_resolve(&settings->root, root.items, LENGTH_OF(root.items));
    for (size_t i = 0; i < root.count; i++) {
        address_set_port(&root.items[i], 0);
        if (net_is_own(&root.items[i]))
            return true;
    }
    return false;
}

xylem_status lobby_open(struct lobby *lobby, const struct settings *settings)
{
    /* With its deadline passed, nothing that is given the rendezvous waits. */
    *lobby = (struct lobby){.rendezvous = {settings, .deadline = clock_awake(), .warn_at = INFINITY}};
    memcpy(lobby->rendezvous.token, settings->token, TOKEN_BYTES);
    door_init(&lobby->door);
    lobby->door.password = RENDEZVOUS_KNOCK;
    if (!settings->store.set) {
        lobby->hosts_root = lobby_is_root_here(settings);
        return XYLEM_OK;
    }
    struct card card;
    TRY(card_open(settings, false, &lobby->door.listener, &card));
    card_take_token(&lobby->rendezvous, card);
    return store_announce_lobby(&settings->store, &card);
}

void lobby_close(struct lobby *lobby)
{
    if (lobby->obstacle.text[0] && lobby_count(lobby) == 0)
        log_at(XYLEM_LOG_WARN, "grow: no newcomer could come: %s", lobby->obstacle.text);
    door_close(&lobby->door);
    for (int i = 0; i < lobby_count(lobby); i++)
        frame_disconnect(&guest_at(lobby, i)->connection);
    bytes_free(&lobby->guests);
}

static xylem_status call_root(struct lobby *lobby)
{
    struct rendezvous *rendezvous = &lobby->rendezvous;
    struct addresses *root = &rendezvous->root_addresses;
    root->count = rendezvous_resolve_root(rendezvous, root->items, LENGTH_OF(root->items));
    for (size_t i = 0; i < root->count; i++) {
        struct connection call = {.socket = -1};
        if (rendezvous_dial(&call, &root->items[i], clock_awake() + dialling_seconds / (double)root->count) !=
            0)
            continue;
        xylem_status status = rendezvous_greet(rendezvous, &call, true, RENDEZVOUS_CALL, (struct join){0});
        door_let_in(&lobby->door, call);
        return status;
    }
    return XYLEM_OK;
}

/* It listens even where the address is not its own, since a service's may lead here. */
static xylem_status attend_root(struct lobby *lobby)
{
    RESERVE_STANDARD_STREAMS();
    char remedy[REMEDY_BYTES];
    if (lobby->door.listener < 0)
        lobby->obstacle = root_listen(&lobby->rendezvous, &lobby->door.listener, remedy) == XYLEM_OK
                              ? (struct error_text){""}
                              : error_copy();
    return lobby->hosts_root && lobby->door.listener >= 0 ? XYLEM_OK : call_root(lobby);
}

/* A guest says nothing after its knock. */
static void forget_the_departed(struct lobby *lobby)
{
    int kept = 0;
    for (int i = 0; i < lobby_count(lobby); i++) {
        struct visitor *guest = guest_at(lobby, i);
        struct frame frame;
        const uint8_t *body;
        if (frame_receive(&guest->connection, 0, &frame, &body) == EAGAIN)
            *guest_at(lobby, kept++) = *guest;
        else
            frame_disconnect(&guest->connection);
    }
    lobby->guests.count = (size_t)kept * sizeof(struct visitor);
}

static xylem_status hear_visitor(struct lobby *lobby, struct visitor *visitor)
{
    xylem_status status = door_hear(&lobby->rendezvous, &lobby->door, visitor);
    if (status == XYLEM_ERR_MISMATCH) {
        log_at(XYLEM_LOG_WARN, "grow: sent a newcomer away: %s", error_latest());
        rendezvous_send_failure(&visitor->connection, status, error_latest());
        frame_disconnect(&visitor->connection);
        return XYLEM_OK;
    }
    if (status != XYLEM_OK || visitor->connection.socket < 0 || visitor->state != VISITOR_JOINING)
        return status;
    if (!bytes_append(&lobby->guests, visitor, sizeof *visitor))
        return fail_no_memory("a newcomer");
    visitor->connection = (struct connection){.socket = -1};
    return XYLEM_OK;
}

xylem_status lobby_gather(struct lobby *lobby, int most, double seconds)
{
    TRY(lobby->rendezvous.settings->store.set ? XYLEM_OK : attend_root(lobby));
    double deadline = clock_awake() + seconds;
    do {
        struct pollfd polled[MOST_VISITORS + 1];
        poll(polled, door_list(&lobby->door, polled), milliseconds_until(deadline));
        TRY(door_accept(&lobby->door));
        for (size_t i = 0; i < MOST_VISITORS && lobby_count(lobby) < most; i++)
            TRY(hear_visitor(lobby, &lobby->door.visitors[i]));
        forget_the_departed(lobby);
    } while (lobby_count(lobby) < most && clock_awake() < deadline);
    return XYLEM_OK;
}

bool lobby_guests_are_on(const struct lobby *lobby, uint64_t network)
{
    for (int i = 0; i < lobby_count(lobby); i++)
        if (guest_at(lobby, i)->join.identity != network)
            return false;
    return true;
}

/* A guest that does not get it is missed at start-up. */
void lobby_invite(struct lobby *lobby, struct invitation invitation)
{
    struct frame frame = {.bytes = sizeof invitation, .kind = RENDEZVOUS_INVITATION};
    double deadline = clock_awake() + sending_seconds;
    door_close(&lobby->door);
    for (int i = 0; i < lobby_count(lobby); i++, invitation.rank++)
        rendezvous_send(&guest_at(lobby, i)->connection, frame, &invitation, deadline);
}

void lobby_admit(struct lobby *lobby)
{
    double deadline = clock_awake() + sending_seconds;
    for (int i = 0; i < lobby_count(lobby); i++)
        rendezvous_send(&guest_at(lobby, i)->connection, (struct frame){.kind = RENDEZVOUS_ADMITTED}, NULL,
                        deadline);
}
