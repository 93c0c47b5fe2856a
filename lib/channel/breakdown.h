/* Takes a link that has failed out of use, and closes it at both ends. */
#ifndef XYLEM_BREAKDOWN_H
#define XYLEM_BREAKDOWN_H

#include "channel/peer.h"

/* For both, the cause is the thread's last error. */
void link_failed(struct channel *channel, struct link *link);
void endpoint_failed(struct channel *channel, struct endpoint *endpoint);

/* Closes the failed endpoints of routes that recover. It must not be called while events are being taken. */
void endpoints_close_failed(struct channel *channel);

void link_closed(struct channel *channel, struct link *link);

/* Returns false if the note is out of turn. */
bool link_take_broken(struct channel *channel, struct link *link, const struct link_note *note);

/* Whether a link between another pair of devices is up. */
bool link_has_sibling(const struct link *link);

void link_tell_keeper(struct channel *channel, struct link *link, enum link_news_kind kind);

/* Counts a link that has worked as down, and tells the keeper, once until it is back. */
void link_report_down(struct channel *channel, struct link *link);

/* "mlx5_0:1 to its mlx5_1:1" */
struct phrase link_name(const struct link *link);

#endif
