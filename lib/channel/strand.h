/* Sets up one link to a peer, and handles its failure. */
#ifndef XYLEM_STRAND_H
#define XYLEM_STRAND_H

#include "channel/peer.h"

void strand_open(struct channel *channel, struct peer *peer, uint16_t own_rail, uint16_t their_rail);
void strand_take_card(struct channel *channel, struct strand *strand, const struct link_note *card);
void strand_take_ready(struct channel *channel, struct strand *strand);
void strand_connected(struct channel *channel, struct strand *strand);
void strand_use(struct channel *channel, struct strand *strand);

/* For both, the cause is the thread's last error. */
void strand_failed(struct channel *channel, struct strand *strand);
void port_failed(struct channel *channel, struct port *port);

/* "mlx5_0:1 to its mlx5_1:1", for a peer that has a braid. */
struct phrase strand_name(const struct strand *strand);

#endif
