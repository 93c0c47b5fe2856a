/* TCP connections between a job's members, opened on demand and kept by one sleeping thread. */
#ifndef XYLEM_MESH_H
#define XYLEM_MESH_H

#include "control/rendezvous.h"

enum {
    MESH_BODY_LIMIT = 1 << 19,
    MESH_FIRST_KIND = 16 /* frame kinds below this are the mesh's own */
};

enum parting {
    PARTING_NONE,
    PARTING_GOODBYE, /* it left in good order */
    PARTING_DIED,    /* its connection closed with no goodbye, which proves that its process is gone */
    PARTING_ABSENT,  /* it had gone, one way or the other, before this member first called it */
    PARTING_CUT_OFF  /* the connection failed in a way that proves nothing about it */
};

/* The mesh's thread makes these calls. They may send. */
struct mesh_listener {
    void (*receive)(void *context, int member, struct frame frame, const uint8_t *body);
    void (*parted)(void *context, int member, enum parting parting); /* after the member's last frame */
    void *context;
};

struct mesh;

/* Listens at the address, on a port that the settings allow, and fills that in. */
xylem_status mesh_create(union address *address, const uint8_t *key, const struct settings *settings,
                         struct mesh **out);

/* `addresses` has one for each member, and outlives the mesh. */
xylem_status mesh_start(struct mesh *mesh, const union address *addresses, struct mesh_listener listener);

/* From any thread; never blocks. A member's frames arrive in order, unless it parts. */
void mesh_send(struct mesh *mesh, int member, struct frame frame, const void *body);

bool mesh_is_connected(struct mesh *mesh, int member);

/* Says goodbye, and waits briefly for what was sent to be read. */
void mesh_destroy(struct mesh *mesh);

#endif
