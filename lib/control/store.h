/* Leads the ranks to rank 0 through a key-value store. */
#ifndef XYLEM_STORE_H
#define XYLEM_STORE_H

#include "control/card.h"

/* Each adds a random part to the token. The listener is the caller's to close, whatever the status. */
xylem_status store_announce_root(struct rendezvous *rendezvous, int *listener);
xylem_status store_find_root(struct rendezvous *rendezvous);

xylem_status store_announce_lobby(const xylem_store *store, const struct card *card);

/* Reads the newest lobby's card into the rendezvous, or gives XYLEM_ERR_TIMEOUT at once if there is none.
 * `latest` starts at 0, and keeps that lobby's number. */
xylem_status store_find_lobby(struct rendezvous *rendezvous, uint64_t *latest);

#endif
