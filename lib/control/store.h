/* Leads the ranks to rank 0 through a key-value store. */
#ifndef XYLEM_STORE_H
#define XYLEM_STORE_H

#include "control/greeting.h"

/* Each adds a random part to the token. The listener is the caller's to close, whatever the status. */
xylem_status store_announce_root(struct rendezvous *rendezvous, int *listener);
xylem_status store_find_root(struct rendezvous *rendezvous);

#endif
