/* TCP links between a job's members, opened on demand and kept by one sleeping thread.
 *
 * Two members that call each other at once end up with two links. Each sends on the first that it had. */
#include "control/mesh.h"

#include "util/clock.h"
#include "util/list.h"
#include "util/log.h"
#include "util/system.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    FRAME_HELLO,
    FRAME_WELCOME,
    FRAME_GOODBYE,
    MAX_STRANGERS = 128,
    EVENT_BATCH = 64,
    FRAMES_IN_A_TURN = 64
};

static const double goodbye_seconds = 1;
static const double retry_seconds = 0.25;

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

static pthread_mutex_t meshes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list meshes = {&meshes, &meshes};

static bool watch(struct mesh *mesh, int operation, int descriptor, uint32_t events, void *subject)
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
    watch(mesh, EPOLL_CTL_DEL, link->connection.socket, 0, NULL);
    close(link->connection.socket);
    link->connection.socket = -1;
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
    if (link->connection.socket < 0 || !watch(mesh, EPOLL_CTL_ADD, link->connection.socket, EPOLLOUT, link))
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
        watch(mesh, EPOLL_CTL_MOD, link->connection.socket, wants_room ? EPOLLIN | EPOLLOUT : EPOLLIN, link);
    link->wants_room = wants_room;
}

static void queue(struct mesh *mesh, struct link *link, struct frame frame, const void *body)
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

/* For the same reason the kernel must not give up on it: once a partition healed, the peer would get a reset.
 */
static void establish(struct link *link)
{
    int for_ever = INT_MAX;
    if (!link->established)
        setsockopt(link->connection.socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &for_ever, sizeof for_ever);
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

static void remove_link(struct mesh *mesh, struct link *link)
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
    connection_close(&link->connection);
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
            queue(mesh, link, (struct frame){JOB_KEY_BYTES, FRAME_HELLO, (uint64_t)mesh->self}, mesh->key);
            call(mesh, link);
        } else {
            note_parting(mesh, member, PARTING_CUT_OFF);
            bell_ring(mesh->bell);
        }
    }
    if (contact->primary && !mesh->stopping)
        queue(mesh, contact->primary, frame, body);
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
            queue(mesh, link, (struct frame){.kind = FRAME_WELCOME}, NULL);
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

static void accept_callers(struct mesh *mesh)
{
    for (int i = 0; i < EVENT_BATCH; i++) {
        struct link *link = add_link(mesh, -1);
        if (!link || (link->connection.socket = net_accept(mesh->listener)) < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED) {
                watch(mesh, EPOLL_CTL_MOD, mesh->listener, 0, &mesh->listener); /* or it would spin */
                retry_later(mesh);
            }
            if (link)
                remove_link(mesh, link);
            return;
        }
        establish(link);
        if (!watch(mesh, EPOLL_CTL_ADD, link->connection.socket, EPOLLIN, link))
            set_error(mesh, link, errno);
        read_frames(mesh, link);
        if (mesh->strangers > MAX_STRANGERS + (size_t)mesh->size)
            evict_oldest_stranger(mesh);
    }
}

static void serve_link(struct mesh *mesh, struct link *link)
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

static void retry_if_due(struct mesh *mesh)
{
    if (clock_now() < mesh->retry_at)
        return;
    mesh->retry_at = INFINITY;
    watch(mesh, EPOLL_CTL_MOD, mesh->listener, EPOLLIN, &mesh->listener);
    list_each(struct link, link, &mesh->links)
        if (link->connection.socket < 0 && !link->error)
            call(mesh, link);
}

static void remove_failed_links(struct mesh *mesh)
{
    accept_callers(mesh); /* a member's goodbye may lie on a second link that is not accepted yet */
    list_each(struct link, link, &mesh->links)
        if (link->member >= 0 && link->error && !peer_closed(link))
            give_up(mesh, link);
    mesh->has_errors = false;
    list_each_safe(struct link, link, &mesh->links)
        if (link->error)
            remove_link(mesh, link);
}

static void report_partings(struct mesh *mesh)
{
    mesh->has_partings = false;
    for (int member = 0; member < mesh->size && !mesh->stopping; member++) {
        struct contact *contact = &mesh->contacts[member];
        enum parting parting = contact->parting;
        if (parting == PARTING_NONE || contact->reported || (contact->links && parting != PARTING_GOODBYE))
            continue;
        contact->reported = true;
        pthread_mutex_unlock(&mesh->lock);
        mesh->to.parted(mesh->to.context, member, parting);
        pthread_mutex_lock(&mesh->lock);
    }
}

static void take_turn(struct mesh *mesh, double deadline)
{
    struct epoll_event events[EVENT_BATCH];
    int timeout = milliseconds_until(fmin(deadline, mesh->retry_at));
    pthread_mutex_unlock(&mesh->lock);
    int count = epoll_wait(mesh->epoll, events, EVENT_BATCH, timeout);
    pthread_mutex_lock(&mesh->lock);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == &mesh->bell)
            bell_silence(mesh->bell);
        else if (events[i].data.ptr == &mesh->listener)
            accept_callers(mesh);
        else
            serve_link(mesh, events[i].data.ptr);
    }
    retry_if_due(mesh);
    if (mesh->has_errors)
        remove_failed_links(mesh);
    if (mesh->has_partings)
        report_partings(mesh);
}

/* A member answers a goodbye by closing the link. Closing first could reset it, and lose what is unread. */
static void take_leave(struct mesh *mesh)
{
    double deadline = clock_now() + goodbye_seconds;
    for (bool waiting = true; waiting && clock_now() < deadline;) {
        waiting = false;
        accept_callers(mesh);
        list_each(struct link, link, &mesh->links) {
            struct contact *contact = link->member >= 0 ? &mesh->contacts[link->member] : NULL;
            if (!contact || contact->primary != link)
                continue;
            if (!link->said_goodbye)
                queue(mesh, link, (struct frame){.kind = FRAME_GOODBYE}, NULL);
            waiting = link->said_goodbye = true;
        }
        if (waiting)
            take_turn(mesh, deadline);
    }
}

static void *run(void *argument)
{
    struct mesh *mesh = argument;
    pthread_mutex_lock(&mesh->lock);
    while (!mesh->stopping)
        take_turn(mesh, INFINITY);
    take_leave(mesh);
    pthread_mutex_unlock(&mesh->lock);
    return NULL;
}

static xylem_status open_descriptors(struct mesh *mesh, union address *address)
{
    TRY(bell_open(&mesh->bell));
    if ((mesh->listener = net_listen(address)) < 0 || (mesh->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        !watch(mesh, EPOLL_CTL_ADD, mesh->listener, EPOLLIN, &mesh->listener) ||
        !watch(mesh, EPOLL_CTL_ADD, mesh->bell, EPOLLIN, &mesh->bell))
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot listen at %s", address_text(address).text);
    *address = net_local_address(mesh->listener);
    return XYLEM_OK;
}

xylem_status mesh_create(union address *address, const uint8_t *key, int self, int size, struct mesh **out)
{
    struct mesh *mesh = malloc(sizeof *mesh);
    if (!mesh)
        return fail_no_memory("the control links");
    *mesh = (struct mesh){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .self = self,
                          .size = size,
                          .listener = -1,
                          .epoll = -1,
                          .bell = -1,
                          .contacts = calloc((size_t)size, sizeof *mesh->contacts),
                          .retry_at = INFINITY};
    memcpy(mesh->key, key, sizeof mesh->key);
    list_init(&mesh->links);
    pthread_mutex_lock(&meshes_lock);
    list_append(&meshes, &mesh->node);
    xylem_status status =
        mesh->contacts ? open_descriptors(mesh, address) : fail_no_memory("the control links");
    pthread_mutex_unlock(&meshes_lock);
    if (status == XYLEM_OK)
        *out = mesh;
    else
        mesh_destroy(mesh);
    return status;
}

xylem_status mesh_start(struct mesh *mesh, const union address *addresses, struct mesh_listener listener)
{
    mesh->addresses = addresses;
    mesh->to = listener;
    TRY(thread_start(&mesh->thread, "xylem-control", run, mesh));
    mesh->started = true;
    return XYLEM_OK;
}

void mesh_destroy(struct mesh *mesh)
{
    if (!mesh)
        return;
    if (mesh->started) {
        pthread_mutex_lock(&mesh->lock);
        mesh->stopping = true;
        bell_ring(mesh->bell);
        pthread_mutex_unlock(&mesh->lock);
        pthread_join(mesh->thread, NULL);
    }
    pthread_mutex_lock(&meshes_lock);
    list_remove(&mesh->node);
    descriptor_close(&mesh->listener);
    list_each_safe(struct link, link, &mesh->links)
        remove_link(mesh, link);
    pthread_mutex_unlock(&meshes_lock);
    descriptor_close(&mesh->epoll);
    descriptor_close(&mesh->bell);
    free(mesh->contacts);
    free(mesh);
}

static void before_fork(void)
{
    pthread_mutex_lock(&meshes_lock);
    list_each(struct mesh, mesh, &meshes)
        pthread_mutex_lock(&mesh->lock);
}

static void after_fork_in_parent(void)
{
    list_each(struct mesh, mesh, &meshes)
        pthread_mutex_unlock(&mesh->lock);
    pthread_mutex_unlock(&meshes_lock);
}

/* A child that kept these sockets open would make its dead parent look alive. */
static void after_fork_in_child(void)
{
    list_each(struct mesh, mesh, &meshes) {
        descriptor_close(&mesh->listener);
        list_each(struct link, link, &mesh->links)
            descriptor_close(&link->connection.socket);
    }
    after_fork_in_parent();
    list_init(&meshes);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
