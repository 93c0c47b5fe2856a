/* A card tells where a process listens on a free port, and gives the secret that opens it.
 *
 * It is text, so that any store can hold it: "0 NETWORK SECRET ADDRESS...". Where there is no listener, it is
 * a status and the reason. */
#ifndef XYLEM_CARD_H
#define XYLEM_CARD_H

#include "control/rendezvous.h"

enum {
    CARD_BYTES = 2048
};

struct card {
    char text[CARD_BYTES];
};

/* A start-up whose ranks all wait for it, and have the root's card. */
struct appointment {
    struct card card;
    int listener;                            /* on rank 0; start-up takes it over, and leaves -1 */
    const _Atomic xylem_status *old_failure; /* which calls it off; null on a newcomer */
};

/* Equal in processes that share a loopback interface. */
struct phrase card_own_network(void);

/* Fills an empty card with the status and the thread's last error. */
void card_write_failure(struct card *card, xylem_status status);

/* With `all_here`, it listens on loopback alone. It writes the card even if it fails. */
xylem_status card_open(const struct settings *settings, bool all_here, int *listener, struct card *card);

/* Gives the rendezvous the token that goes with the card. */
void card_take_token(struct rendezvous *rendezvous, struct card card);

/* Gives it the root's addresses too. */
xylem_status card_read(struct rendezvous *rendezvous, struct card card);

#endif
