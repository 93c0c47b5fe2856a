/* The mesh's connections: calling, accepting, reading, and what the end of one proves about its member.
 *
 * Two members that call each other at once end up with two connections. Each sends on the first that it had.
 */
#include "control/mesh_connections.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/system.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum {
    MAX_STRANGERS = 128,
    FRAMES_IN_A_TURN = 64
};

static const double retry_seconds = 0.25;

bool connections_watch(struct mesh *mesh, int operation, int descriptor, uint32_t events, void *subject)
{
    struct epoll_event event = {.events = events, .data.ptr = subject};
    return epoll_ctl(mesh->epoll, operation, descriptor, &event) == 0;
}

static void set_error(struct mesh *mesh, struct mesh_connection *connection, int error)
{
    if (!connection->error)
        connection->error = error;
    mesh->has_errors = true;
    bell_ring(mesh->bell);
}

static void retry_later(struct mesh *mesh)
{
    mesh->retry_at = fmin(mesh->retry_at, clock_now() + retry_seconds);
    bell_ring(mesh->bell);
}

static void close_socket(struct mesh *mesh, struct mesh_connection *connection)
{
    if (connection->tcp.socket < 0)
        return;
    connections_watch(mesh, EPOLL_CTL_DEL, connection->tcp.socket, 0, NULL);
    descriptor_close(&connection->tcp.socket);
}

/* Only a refusal says that the member is gone. A network that is down may come back. */
static void call_failed(struct mesh *mesh, struct mesh_connection *connection, int error)
{
    close_socket(mesh, connection);
    if (error == ECONNREFUSED || error == ECONNRESET)
        set_error(mesh, connection, error);
    else
        retry_later(mesh);
}

static void call(struct mesh *mesh, struct mesh_connection *connection)
{
    connection->wants_room = true;
    connection->tcp.socket = net_connect(&mesh->addresses[connection->member]);
    if (connection->tcp.socket < 0 ||
        !connections_watch(mesh, EPOLL_CTL_ADD, connection->tcp.socket, EPOLLOUT, connection))
        call_failed(mesh, connection, errno);
}

static void flush(struct mesh *mesh, struct mesh_connection *connection)
{
    if (!connection->established || connection->error)
        return;
    /* A failure to send is left for the reader to find, behind whatever the member sent last. */
    if (net_send(connection->tcp.socket, &connection->tcp.out) != 0)
        connection->tcp.out.count = 0;
    bool wants_room = connection->tcp.out.count > 0;
    if (wants_room != connection->wants_room)
        connections_watch(mesh, EPOLL_CTL_MOD, connection->tcp.socket,
                          wants_room ? EPOLLIN | EPOLLOUT : EPOLLIN, connection);
    connection->wants_room = wants_room;
}

void connections_queue(struct mesh *mesh, struct mesh_connection *connection, struct frame frame,
                       const void *body)
{
    if (!frame_queue(&connection->tcp, frame, body))
        set_error(mesh, connection, ENOMEM);
    flush(mesh, connection);
}

static struct mesh_connection *add_connection(struct mesh *mesh, int socket)
{
    struct mesh_connection *connection = malloc(sizeof *connection);
    if (connection) {
        *connection = (struct mesh_connection){.tcp.socket = socket, .member = -1};
        list_append(&mesh->connections, &connection->node);
        mesh->strangers++;
    }
    return connection;
}

static void name_connection(struct mesh *mesh, struct mesh_connection *connection, int member)
{
    struct contact *contact = &mesh->contacts[member];
    connection->member = member;
    mesh->strangers--;
    contact->connections++;
    if (!contact->primary)
        contact->primary = connection;
    /* Frames for it have just been lost, which a connection that stood would hide. */
    if (contact->parting == PARTING_CUT_OFF && !contact->reported)
        set_error(mesh, connection, ECONNABORTED);
}

static void note_parting(struct mesh *mesh, int member, enum parting parting)
{
    struct contact *contact = &mesh->contacts[member];
    if (contact->parting == PARTING_NONE || parting < contact->parting)
        contact->parting = parting;
    mesh->has_partings = true;
}

/* Needs no memory. A connection that this member closes in silence would pass for proof of its death. */
static void say_goodbye_at_once(struct mesh_connection *connection)
{
    struct frame goodbye = {.kind = FRAME_GOODBYE};
    if (connection->established && net_send(connection->tcp.socket, &connection->tcp.out) == 0 &&
        !connection->tcp.out.count)
        send(connection->tcp.socket, &goodbye, sizeof goodbye, MSG_NOSIGNAL);
}

/* For the same reason the kernel must not give up on it: once a partition healed, the peer would be reset. */
static void establish(struct mesh_connection *connection)
{
    if (!connection->established)
        net_set_option(connection->tcp.socket, IPPROTO_TCP, TCP_USER_TIMEOUT, INT_MAX);
    connection->established = true;
}

static bool peer_closed(const struct mesh_connection *connection)
{
    return connection->error == EPIPE || connection->error == ECONNRESET || connection->error == ECONNREFUSED;
}

/* Frames were lost with it, so a second connection to its member must not hide that. */
static void give_up(struct mesh *mesh, struct mesh_connection *connection)
{
    if (connection->error == ENOMEM && mesh->contacts[connection->member].primary == connection)
        log_at(XYLEM_LOG_ERROR, "out of memory for the control connection to rank %d", connection->member);
    say_goodbye_at_once(connection);
    list_each(struct mesh_connection, other, &mesh->connections)
        if (other->member == connection->member && !other->error) {
            say_goodbye_at_once(other);
            set_error(mesh, other, connection->error);
        }
}

void connections_remove(struct mesh *mesh, struct mesh_connection *connection)
{
    if (connection->member < 0) {
        mesh->strangers--;
    } else {
        struct contact *contact = &mesh->contacts[connection->member];
        enum parting if_closed = connection->heard ? PARTING_DIED : PARTING_ABSENT;
        bool unclear =
            !peer_closed(connection) || (connection->heard && net_may_have_lost_data(connection->tcp.socket));
        note_parting(mesh, connection->member, unclear ? PARTING_CUT_OFF : if_closed);
        contact->connections--;
        if (contact->primary == connection)
            contact->primary = NULL;
    }
    close_socket(mesh, connection);
    frame_disconnect(&connection->tcp);
    list_remove(&connection->node);
    free(connection);
}

void mesh_send(struct mesh *mesh, int member, struct frame frame, const void *body)
{
    pthread_mutex_lock(&mesh->lock);
    struct contact *contact = &mesh->contacts[member];
    if (!contact->primary && contact->parting == PARTING_NONE && !mesh->stopping) {
        struct mesh_connection *connection = add_connection(mesh, -1);
        if (connection) {
            name_connection(mesh, connection, member);
            connections_queue(mesh, connection,
                              (struct frame){JOB_KEY_BYTES, FRAME_HELLO, (uint64_t)mesh->self}, mesh->key);
            call(mesh, connection);
        } else {
            note_parting(mesh, member, PARTING_CUT_OFF);
            bell_ring(mesh->bell);
        }
    }
    if (contact->primary && !mesh->stopping)
        connections_queue(mesh, contact->primary, frame, body);
    pthread_mutex_unlock(&mesh->lock);
}

bool mesh_is_connected(struct mesh *mesh, int member)
{
    pthread_mutex_lock(&mesh->lock);
    bool connected = mesh->contacts[member].primary != NULL;
    pthread_mutex_unlock(&mesh->lock);
    return connected;
}

static void take_frame(struct mesh *mesh, struct mesh_connection *connection, struct frame frame,
                       const uint8_t *body)
{
    connection->heard = true;
    if (connection->member < 0) {
        if (frame.kind == FRAME_HELLO && frame.bytes == JOB_KEY_BYTES &&
            frame.subject < (uint64_t)mesh->size && frame.subject != (uint64_t)mesh->self &&
            secrets_equal(body, mesh->key, JOB_KEY_BYTES)) {
            name_connection(mesh, connection, (int)frame.subject);
            connections_queue(mesh, connection, (struct frame){.kind = FRAME_WELCOME}, NULL);
        } else {
            set_error(mesh, connection, EACCES);
        }
    } else if (frame.kind == FRAME_GOODBYE) {
        note_parting(mesh, connection->member, PARTING_GOODBYE);
        set_error(mesh, connection, EPIPE);
    } else if (frame.kind >= MESH_FIRST_KIND && !mesh->stopping) {
        pthread_mutex_unlock(&mesh->lock);
        mesh->to.receive(mesh->to.context, connection->member, frame, body);
        pthread_mutex_lock(&mesh->lock);
    }
}

static void read_frames(struct mesh *mesh, struct mesh_connection *connection)
{
    for (int i = 0; i < FRAMES_IN_A_TURN && !connection->error; i++) {
        struct frame frame;
        const uint8_t *body;
        int error = frame_receive(&connection->tcp, connection->member < 0 ? JOB_KEY_BYTES : MESH_BODY_LIMIT,
                                  &frame, &body);
        /* A stranger may be a member, which would take a closed connection for this one's death. */
        if (error == EAGAIN || (error == ENOMEM && connection->member < 0))
            return;
        if (error)
            set_error(mesh, connection, error);
        else
            take_frame(mesh, connection, frame, body);
        frame_done(&connection->tcp);
    }
}

static void evict_oldest_stranger(struct mesh *mesh)
{
    list_each(struct mesh_connection, connection, &mesh->connections)
        if (connection->member < 0 && !connection->error) {
            set_error(mesh, connection, EACCES);
            return;
        }
}

void connections_accept(struct mesh *mesh)
{
    for (int i = 0; i < EVENT_BATCH; i++) {
        struct mesh_connection *connection = add_connection(mesh, -1);
        if (!connection || (connection->tcp.socket = net_accept(mesh->listener)) < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED) {
                connections_watch(mesh, EPOLL_CTL_MOD, mesh->listener, 0,
                                  &mesh->listener); /* or it would spin */
                retry_later(mesh);
            }
            if (connection)
                connections_remove(mesh, connection);
            return;
        }
        establish(connection);
        if (!connections_watch(mesh, EPOLL_CTL_ADD, connection->tcp.socket, EPOLLIN, connection))
            set_error(mesh, connection, errno);
        read_frames(mesh, connection);
        if (mesh->strangers > MAX_STRANGERS + (size_t)mesh->size)
            evict_oldest_stranger(mesh);
    }
}

void connections_serve(struct mesh *mesh, struct mesh_connection *connection)
{
    if (connection->error || connection->tcp.socket < 0)
        return;
    int error = connection->established ? 0 : net_connect_error(connection->tcp.socket);
    if (error) {
        call_failed(mesh, connection, error);
        return;
    }
    establish(connection);
    flush(mesh, connection);
    read_frames(mesh, connection);
}

void connections_retry_if_due(struct mesh *mesh)
{
    if (clock_now() < mesh->retry_at)
        return;
    mesh->retry_at = INFINITY;
    connections_watch(mesh, EPOLL_CTL_MOD, mesh->listener, EPOLLIN, &mesh->listener);
    list_each(struct mesh_connection, connection, &mesh->connections)
        if (connection->tcp.socket < 0 && !connection->error)
            call(mesh, connection);
}

void connections_remove_failed(struct mesh *mesh)
{
    connections_accept(mesh); /* a member's goodbye may lie on a second connection that is not accepted yet */
    list_each(struct mesh_connection, connection, &mesh->connections)
        if (connection->member >= 0 && connection->error && !peer_closed(connection))
            give_up(mesh, connection);
    mesh->has_errors = false;
    list_each_safe(struct mesh_connection, connection, &mesh->connections)
        if (connection->error)
            connections_remove(mesh, connection);
}
