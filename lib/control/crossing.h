/* Swaps one message with each of a few members over a route, before any communicator exists. */
#ifndef XYLEM_CROSSING_H
#define XYLEM_CROSSING_H

#include "channel/channel.h"
#include "control/group.h"

/* Each has a channel of its own, since a channel keeps only its first failure. */
struct crossing {
    int member; /* the caller sets this, and zeroes the rest */

    bool was_heard;
    struct rail_sets rails;
    struct channel_failure failure; /* its text says why nothing was heard */

    /* The rest is the crossing's own. */
    struct group *group;
    int peer;
    struct channel *channel;
    struct channel_stats stats;
    struct transfer send, receive;
    uint8_t sent, received;
    double deadline;
    bool has_had_note, has_said_done, peer_is_done;
};

/* The members on the other side do the same. The deadline only shortens the usual time. An error is this
 * rank's own, and says nothing of the route. */
xylem_status crossings_run(struct job *job, const struct charter *charter, struct route *route,
                           struct crossing *crossings, size_t count, double deadline);

#endif
