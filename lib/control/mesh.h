/* Numbered streams of frames between a job's members, which outlive any one TCP connection.
 *
 * A connection carries frames one way only, from the member that dialled it. So a process that dies has
 * nothing unread on the connections that it dialled, and its kernel closes them in order. A living member
 * never does: it resets a connection that it gives up. That makes an orderly close proof of death, and every
 * other break a reason to dial again.
 *
 *   A dials B      HELLO(epoch, first number) frame frame frame ...
 *   B dials A      HELLO(...) ACK(frames received) ...
 *
 * One sleeping thread keeps the connections. tests/unit/agreement/stream.pml is the model. */
#ifndef XYLEM_MESH_H
#define XYLEM_MESH_H

#include "control/rendezvous.h"
#include "util/list.h"

enum {
    MESH_BODY_LIMIT = 1 << 19,
    MESH_FIRST_KIND = 16 /* frame kinds below this are the mesh's own */
};

enum parting {
    PARTING_NONE,
    PARTING_GOODBYE,  /* it left in good order */
    PARTING_DIED,     /* its process is proved to have ended, with no goodbye */
    PARTING_ABSENT,   /* it has never been heard from, and refuses connections; that proves nothing */
    PARTING_SAID_DEAD /* another member has the proof; the mesh itself never reports this */
};

/* The mesh's thread makes the first two calls, which may send. The last two must not use the mesh. */
struct mesh_owner {
    void (*receive)(void *context, int member, struct frame frame, const uint8_t *body);
    /* It follows the member's last frame. NONE withdraws ABSENT. */
    void (*parted)(void *context, int member, enum parting parting);
    /* Gives one of the member's addresses, the best first. False if it has no more. */
    bool (*address)(void *context, int member, unsigned index, union address *address);
    /* True only if this host's own kernel says so. */
    bool (*has_ended)(void *context, int member);
    void *context;
};

struct mesh;

/* Listens at the address, on a port that the settings allow, and fills that in. */
xylem_status mesh_create(union address *address, const uint8_t *key, const struct settings *settings,
                         struct mesh **out);
xylem_status mesh_start(struct mesh *mesh, struct mesh_owner owner);

/* Says goodbye, and waits briefly for what was sent to be read. */
void mesh_destroy(struct mesh *mesh);

/* Any thread may make the calls below, and only mesh_await_dials blocks. */

/* The frame's body is `head` and then `rest`, which makes up its length. A member gets its frames once and in
 * order, unless it parts. False if memory ran out. */
bool mesh_send(struct mesh *mesh, int member, struct frame frame, const void *head, size_t head_bytes,
               const void *rest);

/* Sends the frame to every contact but one, which may be -1. */
void mesh_spread(struct mesh *mesh, int spared, struct frame frame, const void *body);

/* A contact is a member that this one has sent to or heard from, and that has not parted. */
bool mesh_is_contact(struct mesh *mesh, int member);

/* Since when the member has owed an acknowledgement and given none, or INFINITY. */
double mesh_unanswered_since(struct mesh *mesh, int member);

/* Since when every dial to the member has failed, or INFINITY. A process that is only stopped takes calls. */
double mesh_cut_off_since(struct mesh *mesh, int member);

/* Stops calling a member that is known to be dead. What it has sent is still read. */
void mesh_give_up(struct mesh *mesh, int member);

/* Returns once the kernel has all that was sent, so that each contact would see this process die. */
void mesh_await_dials(struct mesh *mesh, double deadline);

/* A descriptor that the mesh's thread waits on, and that a forked child closes. */
struct watch {
    struct list node;
    int *descriptor;
    void (*ready)(struct watch *watch); /* called on that thread, with no lock held */
    uint32_t events;                    /* epoll's; 0 while it is not watched */
};

/* Begins or changes the watch, or ends it with no events. False, with errno, if it could not begin. */
bool mesh_watch(struct mesh *mesh, struct watch *watch, uint32_t events);

#endif
