/* How a job's ranks first meet. They form a tree, which then carries rounds of rosters up to its root and
 * down again. One deadline covers it all, and any rank's failure reaches the others with its cause.
 *
 * The root, which is normally rank 0, keeps the first few ranks that call it as its children. It refers each
 * later one to an earlier rank, so that no process holds more than a few connections:
 *
 *   a rank               the root               its parent
 *   HELLO, JOIN   --->
 *                 <---   referral
 *   HELLO, JOIN   --------------------------->
 *                 <---------------------------  ADOPTED
 *   ATTACHED      --->   (closes)
 *                        the welcome, once all have attached, down the tree */
#ifndef XYLEM_RENDEZVOUS_H
#define XYLEM_RENDEZVOUS_H

#include "control/frame.h"
#include "control/interfaces.h"
#include "control/roster.h"
#include "util/settings.h"

enum {
    JOB_KEY_BYTES = 16,
    PROTOCOL_VERSION = 2,
    BRANCHES = 3,
    /* A rank that has only a loopback address can be no parent to other hosts, so such ranks form trees of
     * their own. */
    MOST_OFFSPRING = 2 * BRANCHES
};

struct relative {
    struct connection connection;
    int rank;
};

struct rendezvous {
    const struct settings *settings;
    double deadline;
    double warn_at; /* when to say whom it waits for; INFINITY once it has */
    char token[TOKEN_BYTES];
    struct addresses root_addresses; /* from a card, or else from the setting root */
    struct relative parent, children[MOST_OFFSPRING];
    size_t child_count;
    bool parent_is_root, parent_hung_up;
    union address route;        /* this host's address, as the other hosts reach it */
    uint8_t key[JOB_KEY_BYTES]; /* random, and known to the ranks alone */
    bool failure_is_shared;
    bool has_met_other_token;
    bool has_met_other_launch; /* which had this job's token, but another identity */
};

/* Close it whatever this returns. */
xylem_status rendezvous_open(struct rendezvous *rendezvous, const struct settings *settings);

/* Gives each rank the rows of all. The roster starts zeroed; free it whatever this returns. */
xylem_status rendezvous_share(struct rendezvous *rendezvous, const struct roster_row *own,
                              struct roster *all);

/* Returns once every rank has called it. */
xylem_status rendezvous_barrier(struct rendezvous *rendezvous);

/* With a failure, passes the thread's last error on to the other ranks. */
void rendezvous_close(struct rendezvous *rendezvous, xylem_status outcome);

#endif
