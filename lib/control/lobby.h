/* Where newcomers wait for a communicator to take them in. One of its ranks, the keeper, opens the lobby at
 * the root's address, or on a free port that it names in the store.
 *
 *   a newcomer                 the keeper
 *   HELLO, KNOCK      --->
 *                     <---     INVITATION: its rank, and the card of a new job's root
 *          ... all start that job, and the old ranks vote on it ...
 *                     <---     ADMITTED, or it hangs up
 *
 * The root's host may have no survivor. So a replacement for rank 0 listens there itself, and the keeper
 * first dials it with HELLO, CALL. */
#ifndef XYLEM_LOBBY_H
#define XYLEM_LOBBY_H

#include "control/card.h"
#include "control/door.h"

struct invitation {
    int32_t rank, size, old_size;
    int32_t algorithm, reproducible; /* with the next, the settings that must be the same on all */
    struct phrase transports;
    struct card card;
};

struct lobby {
    struct rendezvous rendezvous; /* only for its settings, token and addresses, and whom it has met */
    struct door door;
    bool hosts_root;
    struct error_text obstacle; /* why it cannot listen at the root */
    struct bytes guests;        /* visitors that have knocked, in that order */
};

/* Whether this host has the root's address. */
bool lobby_is_root_here(const struct settings *settings);

/* Close it whatever this returns. */
xylem_status lobby_open(struct lobby *lobby, const struct settings *settings);
void lobby_close(struct lobby *lobby);

/* Lets newcomers in until it has `most`, or for that long. It forgets those that have gone. */
xylem_status lobby_gather(struct lobby *lobby, int most, double seconds);

int lobby_count(const struct lobby *lobby);
bool lobby_guests_are_on(const struct lobby *lobby, uint64_t network);

/* The first guest gets the invitation's rank, and the others those after it. */
void lobby_invite(struct lobby *lobby, struct invitation invitation);
void lobby_admit(struct lobby *lobby);

/* newcomer.c: the other end. */
struct newcomer {
    struct rendezvous rendezvous; /* its parent is the keeper */
    uint64_t latest_lobby;        /* in the store */
    size_t silent_addresses;      /* of the lobby's, which it then tries last */
};

void newcomer_init(struct newcomer *newcomer, const struct settings *settings);
xylem_status newcomer_await_invitation(struct newcomer *newcomer, struct invitation *invitation);
xylem_status newcomer_await_admission(struct newcomer *newcomer, double seconds);
void newcomer_hang_up(struct newcomer *newcomer);

#endif
