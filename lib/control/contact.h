/* The state that the mesh's files share, and the stream to one member. Every call here needs the mesh's lock.
 */
#ifndef XYLEM_CONTACT_H
#define XYLEM_CONTACT_H

#include "control/mesh.h"

#include <pthread.h>

/* GOODBYE is numbered like the owner's frames. The other two belong to one connection. */
enum {
    FRAME_HELLO, /* the subject is the sender */
    FRAME_ACK,   /* the subject is how many numbered frames the sender has received */
    FRAME_GOODBYE
};

struct mesh_hello {
    uint8_t key[JOB_KEY_BYTES];
    uint64_t callee;
    uint64_t epoch; /* counts the sender's dials, so that a late connection cannot oust a newer one */
    uint64_t first; /* the number of the frame that follows */
};

struct mesh_ack {
    uint64_t epoch;   /* of the latest connection from the receiver of this frame */
    uint64_t is_open; /* whether that connection still stands at the sender's end */
};

struct contact {
    struct list node;
    struct mesh *mesh;
    int member;
    enum parting parting, reported;
    bool given_up;    /* nothing more is sent to it */
    bool has_goodbye; /* the stream to it ends in one */

    /* The stream to it. */
    struct bytes unacked; /* the frames from number `acked` on */
    uint64_t queued, acked;
    double unanswered_since;

    /* The connection that carries that stream now. */
    struct connection tcp;
    struct watch watch;
    uint64_t epoch;
    bool confirmed;                   /* the member has acknowledged this epoch */
    unsigned address, good_address;   /* indices: the one dialled, and the last one confirmed */
    unsigned other_address, failures; /* both advance while dials fail */
    unsigned refused_goodbyes;
    double redial_at, failing_since, refused_since;

    /* A second handshake with the same address, which races one that seems lost. */
    int rival; /* a socket, or -1 */
    struct watch rival_watch;
    double rival_at;

    /* The stream from it. */
    struct caller *caller; /* the connection that carries it now, or null */
    uint64_t received, their_epoch;
    bool ack_is_due;
};

struct mesh {
    struct list node;
    pthread_mutex_t lock; /* guards what changes, below */
    pthread_t thread;
    bool started, stopping, has_warned;
    int self, size, listener, epoll, bell;
    struct watch listener_watch, bell_watch;
    uint8_t key[JOB_KEY_BYTES];
    struct mesh_owner owner;
    struct contact **contact_of; /* by member; null until it is needed */
    struct list contacts, callers, watches;
    size_t strangers;
    double accept_at; /* when to accept again, after the process ran out of something */
};

bool watch_set(struct mesh *mesh, struct watch *watch, uint32_t events);

/* Warns, once, if the errno means that descriptors have run out. */
void mesh_note_shortage(struct mesh *mesh, int error);

/* Makes it on first use. Null if memory runs out. */
struct contact *contact_for(struct mesh *mesh, int member);
void contact_destroy(struct contact *contact);

/* Adds a numbered frame to the stream, as mesh_send describes. */
bool contact_send(struct contact *contact, struct frame frame, const void *head, size_t head_bytes,
                  const void *rest);
void contact_take_ack(struct contact *contact, uint64_t received, struct mesh_ack ack);
void contact_give_up(struct contact *contact);

/* If dials have been failing, makes the next one now. */
void contact_hurry(struct contact *contact);

/* The member has given up a connection that went silent, and calls from this address now. So the way back is
 * probably dead too, and this spares the wait to find that out. */
void contact_follow(struct contact *contact, const union address *source);

/* Dials or acknowledges, if either is due. Returns when to call it again. */
double contact_attend(struct contact *contact, double now);

#endif
