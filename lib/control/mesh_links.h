/* The state that the mesh's files share, and its links. All these calls need the mesh's lock. */
#ifndef XYLEM_MESH_LINKS_H
#define XYLEM_MESH_LINKS_H

#include "control/mesh.h"
#include "util/list.h"

#include <pthread.h>

enum {
    FRAME_HELLO,
    FRAME_WELCOME,
    FRAME_GOODBYE,
    EVENT_BATCH = 64
};

struct link {
    struct list node;
    struct connection connection; /* `in` is the thread's alone */
    int member;                   /* -1 for a stranger, which has not shown the key */
    bool established;
    bool heard;      /* the member itself has spoken on it, and not just its kernel */
    bool wants_room; /* it is watched for room to write */
    bool said_goodbye;
    int error;
};

struct contact {
    struct link *primary;
    unsigned links;
    enum parting parting; /* as far as is known */
    bool reported;
};

struct mesh {
    struct list node;
    pthread_mutex_t lock; /* guards what changes, below */
    pthread_t thread;
    bool started, stopping;
    int self, size, listener, epoll, bell;
    uint8_t key[JOB_KEY_BYTES];
    const union address *addresses;
    struct mesh_listener to;
    struct contact *contacts;
    struct list links;
    size_t strangers;
    double retry_at; /* when to call again those that could not be reached, and to accept again */
    bool has_errors, has_partings;
};

bool links_watch(struct mesh *mesh, int operation, int descriptor, uint32_t events, void *subject);
void links_queue(struct mesh *mesh, struct link *link, struct frame frame, const void *body);
void links_accept(struct mesh *mesh);
void links_serve(struct mesh *mesh, struct link *link);
void links_retry_if_due(struct mesh *mesh);
void links_remove(struct mesh *mesh, struct link *link);
void links_remove_failed(struct mesh *mesh);

#endif
