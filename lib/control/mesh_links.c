/* The mesh's links: calling, accepting, reading, and what the end of one proves about its member.
 *
 * Two members that call each other at once end up with two links. Each sends on the first that it had. */
#include "control/mesh_links.h"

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

bool links_watch(struct mesh *mesh, int operation, int descriptor, uint32_t events, void *subject)
{
    struct epoll_event event = {.events = events, .data.ptr = subject};
    return epoll_ctl(mesh->epoll, operation, descriptor, &event) == 0;
}

static void set_error(struct mesh *mesh, struct link *link, int error)
{
    if (!link->error)
        link->error = error;
    mesh->has_errors = true;
    bell_ring(mesh->bell);
}

static void retry_later(struct mesh *mesh)
{
    mesh->retry_at = fmin(mesh->retry_at, clock_now() + retry_seconds);
    bell_ring(mesh->bell);
}

static void close_socket(struct mesh *mesh, struct link *link)
{
    if (link->connection.socket < 0)
        return;
    links_watch(mesh, EPOLL_CTL_DEL, link->connection.socket, 0, NULL);
    descriptor_close(&link->connection.socket);
}

/* Only a refusal says that the member is gone. A network that is down may come back. */
static void call_failed(struct mesh *mesh, struct link *link, int error)
{
    close_socket(mesh, link);
    if (error == ECONNREFUSED || error == ECONNRESET)
        set_error(mesh, link, error);
    else
        retry_later(mesh);
}

static void call(struct mesh *mesh, struct link *link)
{
    link->wants_room = true;
    link->connection.socket = net_connect(&mesh->addresses[link->member]);
    if (link->connection.socket < 0 ||
        !links_watch(mesh, EPOLL_CTL_ADD, link->connection.socket, EPOLLOUT, link))
        call_failed(mesh, link, errno);
}

static void flush(struct mesh *mesh, struct link *link)
{
    if (!link->established || link->error)
        return;
    /* A failure to send is left for the reader to find, behind whatever the member sent last. */
    if (net_send(link->connection.socket, &link->connection.out) != 0)
        link->connection.out.count = 0;
    bool wants_room = link->connection.out.count > 0;
    if (wants_room != link->wants_room)
        links_watch(mesh, EPOLL_CTL_MOD, link->connection.socket, wants_room ? EPOLLIN | EPOLLOUT : EPOLLIN,
                    link);
    link->wants_room = wants_room;
}

void links_queue(struct mesh *mesh, struct link *link, struct frame frame, const void *body)
{
    if (!frame_queue(&link->connection, frame, body))
        set_error(mesh, link, ENOMEM);
    flush(mesh, link);
}

static struct link *add_link(struct mesh *mesh, int socket)
{
    struct link *link = malloc(sizeof *link);
    if (link) {
        *link = (struct link){.connection.socket = socket, .member = -1};
        list_append(&mesh->links, &link->node);
        mesh->strangers++;
    }
    return link;
}

static void name_link(struct mesh *mesh, struct link *link, int member)
{
    struct contact *contact = &mesh->contacts[member];
    link->member = member;
    mesh->strangers--;
    contact->links++;
    if (!contact->primary)
        contact->primary = link;
    /* Frames for it have just been lost, which a link that stood would hide. */
    if (contact->parting == PARTING_CUT_OFF && !contact->reported)
        set_error(mesh, link, ECONNABORTED);
}

static void note_parting(struct mesh *mesh, int member, enum parting parting)
{
    struct contact *contact = &mesh->contacts[member];
    if (contact->parting == PARTING_NONE || parting < contact->parting)
        contact->parting = parting;
    mesh->has_partings = true;
}

/* Needs no memory. A link that this member closes in silence would pass for proof of its death. */
static void say_goodbye_at_once(struct link *link)
{
    struct frame goodbye = {.kind = FRAME_GOODBYE};
    if (link->established && net_send(link->connection.socket, &link->connection.out) == 0 &&
        !link->connection.out.count)
        send(link->connection.socket, &goodbye, sizeof goodbye, MSG_NOSIGNAL);
}

/* For the same reason the kernel must not give up on it: once a partition healed, the peer would be reset. */
static void establish(struct link *link)
{
    if (!link->established)
        net_set_option(link->connection.socket, IPPROTO_TCP, TCP_USER_TIMEOUT, INT_MAX);
    link->established = true;
}

static bool peer_closed(const struct link *link)
{
    return link->error == EPIPE || link->error == ECONNRESET || link->error == ECONNREFUSED;
}

/* Frames were lost with it, so a second link to its member must not hide that. */
static void give_up(struct mesh *mesh, struct link *link)
{
    if (link->error == ENOMEM && mesh->contacts[link->member].primary == link)
        log_at(XYLEM_LOG_ERROR, "out of memory for the control link to rank %d", link->member);
    say_goodbye_at_once(link);
    list_each(struct link, other, &mesh->links)
        if (other->member == link->member && !other->error) {
            say_goodbye_at_once(other);
            set_error(mesh, other, link->error);
        }
}

void links_remove(struct mesh *mesh, struct link *link)
{
    if (link->member < 0) {
        mesh->strangers--;
    } else {
        struct contact *contact = &mesh->contacts[link->member];
        enum parting if_closed = link->heard ? PARTING_DIED : PARTING_ABSENT;
        bool unclear = !peer_closed(link) || (link->heard && net_may_have_lost_data(link->connection.socket));
        note_parting(mesh, link->member, unclear ? PARTING_CUT_OFF : if_closed);
        contact->links--;
        if (contact->primary == link)
            contact->primary = NULL;
    }
    close_socket(mesh, link);
    frame_disconnect(&link->connection);
    list_remove(&link->node);
    free(link);
}

void mesh_send(struct mesh *mesh, int member, struct frame frame, const void *body)
{
    pthread_mutex_lock(&mesh->lock);
    struct contact *contact = &mesh->contacts[member];
    if (!contact->primary && contact->parting == PARTING_NONE && !mesh->stopping) {
        struct link *link = add_link(mesh, -1);
        if (link) {
            name_link(mesh, link, member);
            links_queue(mesh, link, (struct frame){JOB_KEY_BYTES, FRAME_HELLO, (uint64_t)mesh->self},
                        mesh->key);
            call(mesh, link);
        } else {
            note_parting(mesh, member, PARTING_CUT_OFF);
            bell_ring(mesh->bell);
        }
    }
    if (contact->primary && !mesh->stopping)
        links_queue(mesh, contact->primary, frame, body);
    pthread_mutex_unlock(&mesh->lock);
}

bool mesh_is_linked(struct mesh *mesh, int member)
{
    pthread_mutex_lock(&mesh->lock);
    bool linked = mesh->contacts[member].primary != NULL;
    pthread_mutex_unlock(&mesh->lock);
    return linked;
}

static void take_frame(struct mesh *mesh, struct link *link, struct frame frame, const uint8_t *body)
{
    link->heard = true;
    if (link->member < 0) {
        if (frame.kind == FRAME_HELLO && frame.bytes == JOB_KEY_BYTES &&
            frame.subject < (uint64_t)mesh->size && frame.subject != (uint64_t)mesh->self &&
            secrets_equal(body, mesh->key, JOB_KEY_BYTES)) {
            name_link(mesh, link, (int)frame.subject);
            links_queue(mesh, link, (struct frame){.kind = FRAME_WELCOME}, NULL);
        } else {
            set_error(mesh, link, EACCES);
        }
    } else if (frame.kind == FRAME_GOODBYE) {
        note_parting(mesh, link->member, PARTING_GOODBYE);
        set_error(mesh, link, EPIPE);
    } else if (frame.kind >= MESH_FIRST_KIND && !mesh->stopping) {
        pthread_mutex_unlock(&mesh->lock);
        mesh->to.receive(mesh->to.context, link->member, frame, body);
        pthread_mutex_lock(&mesh->lock);
    }
}

static void read_frames(struct mesh *mesh, struct link *link)
{
    for (int i = 0; i < FRAMES_IN_A_TURN && !link->error; i++) {
        struct frame frame;
        const uint8_t *body;
        int error = frame_receive(&link->connection, link->member < 0 ? JOB_KEY_BYTES : MESH_BODY_LIMIT,
                                  &frame, &body);
        /* A stranger may be a member, which would take a closed link for this one's death. */
        if (error == EAGAIN || (error == ENOMEM && link->member < 0))
            return;
        if (error)
            set_error(mesh, link, error);
        else
            take_frame(mesh, link, frame, body);
        frame_done(&link->connection);
    }
}

static void evict_oldest_stranger(struct mesh *mesh)
{
    list_each(struct link, link, &mesh->links)
        if (link->member < 0 && !link->error) {
            set_error(mesh, link, EACCES);
            return;
        }
}

void links_accept(struct mesh *mesh)
{
    for (int i = 0; i < EVENT_BATCH; i++) {
        struct link *link = add_link(mesh, -1);
        if (!link || (link->connection.socket = net_accept(mesh->listener)) < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED) {
                links_watch(mesh, EPOLL_CTL_MOD, mesh->listener, 0, &mesh->listener); /* or it would spin */
                retry_later(mesh);
            }
            if (link)
                links_remove(mesh, link);
            return;
        }
        establish(link);
        if (!links_watch(mesh, EPOLL_CTL_ADD, link->connection.socket, EPOLLIN, link))
            set_error(mesh, link, errno);
        read_frames(mesh, link);
        if (mesh->strangers > MAX_STRANGERS + (size_t)mesh->size)
            evict_oldest_stranger(mesh);
    }
}

void links_serve(struct mesh *mesh, struct link *link)
{
    if (link->error || link->connection.socket < 0)
        return;
    int error = link->established ? 0 : net_connect_error(link->connection.socket);
    if (error) {
        call_failed(mesh, link, error);
        return;
    }
    establish(link);
    flush(mesh, link);
    read_frames(mesh, link);
}

void links_retry_if_due(struct mesh *mesh)
{
    if (clock_now() < mesh->retry_at)
        return;
    mesh->retry_at = INFINITY;
    links_watch(mesh, EPOLL_CTL_MOD, mesh->listener, EPOLLIN, &mesh->listener);
    list_each(struct link, link, &mesh->links)
        if (link->connection.socket < 0 && !link->error)
            call(mesh, link);
}

void links_remove_failed(struct mesh *mesh)
{
    links_accept(mesh); /* a member's goodbye may lie on a second link that is not accepted yet */
    list_each(struct link, link, &mesh->links)
        if (link->member >= 0 && link->error && !peer_closed(link))
            give_up(mesh, link);
    mesh->has_errors = false;
    list_each_safe(struct link, link, &mesh->links)
        if (link->error)
            links_remove(mesh, link);
}
