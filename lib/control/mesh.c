/* The mesh's life, and the sleeping thread that keeps its connections. */
#include "control/mesh_connections.h"

#include "util/clock.h"
#include "util/system.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

static const double goodbye_seconds = 1;

static pthread_mutex_t meshes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list meshes = {&meshes, &meshes};

static void report_partings(struct mesh *mesh)
{
    mesh->has_partings = false;
    for (int member = 0; member < mesh->size && !mesh->stopping; member++) {
        struct contact *contact = &mesh->contacts[member];
        enum parting parting = contact->parting;
        if (parting == PARTING_NONE || contact->reported ||
            (contact->connections && parting != PARTING_GOODBYE))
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
            connections_accept(mesh);
        else
            connections_serve(mesh, events[i].data.ptr);
    }
    connections_retry_if_due(mesh);
    if (mesh->has_errors)
        connections_remove_failed(mesh);
    if (mesh->has_partings)
        report_partings(mesh);
}

/* A member answers a goodbye by closing the connection. Closing first could reset it, and lose what is
 * unread. */
static void take_leave(struct mesh *mesh)
{
    double deadline = clock_now() + goodbye_seconds;
    for (bool waiting = true; waiting && clock_now() < deadline;) {
        waiting = false;
        connections_accept(mesh);
        list_each(struct mesh_connection, connection, &mesh->connections) {
            struct contact *contact = connection->member >= 0 ? &mesh->contacts[connection->member] : NULL;
            if (!contact || contact->primary != connection)
                continue;
            if (!connection->said_goodbye)
                connections_queue(mesh, connection, (struct frame){.kind = FRAME_GOODBYE}, NULL);
            waiting = connection->said_goodbye = true;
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

static xylem_status open_descriptors(struct mesh *mesh, union address *address,
                                     const struct settings *settings)
{
    TRY(bell_open(&mesh->bell));
    /* The root's port stays free for the next communicator. */
    TRY(net_listen_within(*address, settings->ports, settings->root.port, &mesh->listener));
    if ((mesh->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        !connections_watch(mesh, EPOLL_CTL_ADD, mesh->listener, EPOLLIN, &mesh->listener) ||
        !connections_watch(mesh, EPOLL_CTL_ADD, mesh->bell, EPOLLIN, &mesh->bell))
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot listen at %s", address_text(address).text);
    *address = net_local_address(mesh->listener);
    return XYLEM_OK;
}

xylem_status mesh_create(union address *address, const uint8_t *key, const struct settings *settings,
                         struct mesh **out)
{
    struct mesh *mesh = malloc(sizeof *mesh);
    if (!mesh)
        return fail_no_memory("the control connections");
    *mesh = (struct mesh){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .self = settings->rank,
                          .size = settings->size,
                          .listener = -1,
                          .epoll = -1,
                          .bell = -1,
                          .contacts = calloc((size_t)settings->size, sizeof *mesh->contacts),
                          .retry_at = INFINITY};
    memcpy(mesh->key, key, sizeof mesh->key);
    list_init(&mesh->connections);
    pthread_mutex_lock(&meshes_lock);
    list_append(&meshes, &mesh->node);
    xylem_status status = mesh->contacts ? open_descriptors(mesh, address, settings)
                                         : fail_no_memory("the control connections");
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
    list_each_safe(struct mesh_connection, connection, &mesh->connections)
        connections_remove(mesh, connection);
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
        list_each(struct mesh_connection, connection, &mesh->connections)
            descriptor_close(&connection->tcp.socket);
    }
    after_fork_in_parent();
    list_init(&meshes);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
