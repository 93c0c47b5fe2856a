/* The state that the mesh's files share, and its connections. All these calls need the mesh's lock. */
#ifndef XYLEM_MESH_CONNECTIONS_H
#define XYLEM_MESH_CONNECTIONS_H

#include "control/mesh.h"
#include "util/list.h"

#include <pthread.h>

enum {
    FRAME_HELLO,
    FRAME_WELCOME,
    FRAME_GOODBYE,
    EVENT_BATCH = 64
};

struct mesh_connection {
    struct list node;
    struct connection tcp; /* `in` is the thread's alone */
    int member;            /* -1 for a stranger, which has not shown the key */
    bool established;
    bool heard;      /* the member itself has spoken on it, and not just its kernel */
    bool wants_room; /* it is watched for room to write */
    bool said_goodbye;
    int error;
};

struct contact {
    struct mesh_connection *primary;
    unsigned connections;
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
    struct list connections;
    size_t strangers;
    double retry_at; /* when to call again those that could not be reached, and to accept again */
    bool has_errors, has_partings;
};

bool connections_watch(struct mesh *mesh, int operation, int descriptor, uint32_t events, void *subject);
void connections_queue(struct mesh *mesh, struct mesh_connection *connection, struct frame frame,
                       const void *body);
void connections_accept(struct mesh *mesh);
void connections_serve(struct mesh *mesh, struct mesh_connection *connection);
void connections_retry_if_due(struct mesh *mesh);
void connections_remove(struct mesh *mesh, struct mesh_connection *connection);
void connections_remove_failed(struct mesh *mesh);

#endif
