/* Sets up one link to a peer, and handles its failure. */
#ifndef XYLEM_LINK_H
#define XYLEM_LINK_H

#include "channel/peer.h"

void link_open(struct channel *channel, struct peer *peer, uint16_t own_rail, uint16_t their_rail);
void link_take_address(struct channel *channel, struct link *link, const struct link_note *note);
void link_take_ready(struct channel *channel, struct link *link);
void link_connected(struct channel *channel, struct link *link);
void link_use(struct channel *channel, struct link *link);

/* For both, the cause is the thread's last error. */
void link_failed(struct channel *channel, struct link *link);
void endpoint_failed(struct channel *channel, struct endpoint *endpoint);

/* "mlx5_0:1 to its mlx5_1:1", for a peer that has a pairing. */
struct phrase link_name(const struct link *link);

#endif
