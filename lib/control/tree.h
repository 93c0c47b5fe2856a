/* Moves frames along the start-up tree, and finds out who holds it up. */
#ifndef XYLEM_TREE_H
#define XYLEM_TREE_H

#include "control/door.h"

/* What has come from a relative. Starts zeroed. */
struct hearing {
    bool is_whole;     /* the frame that was wanted */
    bool is_impatient; /* the relative, or one beyond it, has run out of time */
    bool has_answered; /* this rank's own impatience */
};

/* Waits for the parent's next frame of this kind, and moves its body into `body`, which starts empty. With a
 * door, it adopts the ranks that call there meanwhile. */
xylem_status tree_await_parent(struct rendezvous *rendezvous, enum rendezvous_frame kind, size_t limit,
                               struct door *door, struct bytes *body);

/* Waits for RECORDS from each child, and moves them into `bodies`. */
xylem_status tree_await_children(struct rendezvous *rendezvous, size_t limit,
                                 struct bytes bodies[MOST_OFFSPRING]);

xylem_status tree_send(struct rendezvous *rendezvous, struct relative *relative, enum rendezvous_frame kind,
                       const void *body, size_t bytes);
xylem_status tree_send_down(struct rendezvous *rendezvous, enum rendezvous_frame kind, const void *body,
                            size_t bytes);

/* Moves the visitor's connection into the tree. */
struct relative *tree_add_child(struct rendezvous *rendezvous, struct visitor *visitor);

/* Reads on from a relative, up to a frame of this kind, which stays in the connection. With a kind of 0, none
 * is due. */
xylem_status tree_hear(struct rendezvous *rendezvous, struct relative *relative, uint32_t kind, size_t limit,
                       struct hearing *hearing);

#endif
