/* A listener of start-up, with the callers that have yet to be let in or sent on. */
#ifndef XYLEM_DOOR_H
#define XYLEM_DOOR_H

#include "control/greeting.h"

#include <poll.h>

enum {
    MOST_VISITORS = 64 /* further ones wait in the kernel's queue */
};

enum visitor_state {
    VISITOR_SILENT,
    VISITOR_GREETED, /* it has shown the token */
    VISITOR_JOINING  /* it has sent the password, and the door's owner decides the rest */
};

struct visitor {
    struct connection connection; /* closed while the place is free */
    enum visitor_state state;
    uint64_t arrival; /* counts up */
    int rank, size;
    struct join join;
    int parent; /* to which the root has referred it */
    double referred_at;
};

struct door {
    int listener;
    enum rendezvous_frame password; /* what a visitor must send after its hello: JOIN, KNOCK or CALL */
    uint64_t arrivals;
    struct visitor visitors[MOST_VISITORS];
};

void door_init(struct door *door);
void door_close(struct door *door);

/* Adds what poll() should watch, and returns how many that is: at most MOST_VISITORS + 1. */
size_t door_list(const struct door *door, struct pollfd *polled);

/* Accepts callers while there is room. With none, the one that has been silent longest makes way. */
xylem_status door_accept(struct door *door);

/* Takes over a connection that the door's owner has dialled. */
void door_let_in(struct door *door, struct connection connection);

/* Reads on from a visitor that is not JOINING yet. A stranger is sent away. It fails for a rank of this job
 * that speaks another protocol, or if memory runs out. */
xylem_status door_hear(struct rendezvous *rendezvous, const struct door *door, struct visitor *visitor);

#endif
