/* The mesh's life, its calls, and the sleeping thread that keeps its connections. */
#include "control/callers.h"

#include "util/clock.h"
#include "util/streams.h"
#include "util/system.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum {
    EVENT_BATCH = 64
};

static const double goodbye_seconds = 1;

/* A firewall's refusal looks the same as that of a host where the member has ended, but may soon pass. */
static const double absence_seconds = 1;

static pthread_mutex_t meshes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list meshes = {&meshes, &meshes};

/* A member that has been heard from would have said goodbye, so refusals alone say nothing about it. */
static void judge_refusals(struct mesh *mesh, struct contact *contact, double now)
{
    bool was_heard = contact->their_epoch > 0;
    bool has_ended = mesh->owner.has_ended(mesh->owner.context, contact->member);
    if (!has_ended && (was_heard || now < contact->refused_since + absence_seconds))
        return;
    /* Its last words may lie on a connection that is not accepted yet. */
    if (!callers_accept(mesh) || contact->caller || contact->parting != PARTING_NONE ||
        was_heard != (contact->their_epoch > 0))
        return;
    contact->parting = was_heard ? PARTING_DIED : PARTING_ABSENT;
    if (has_ended)
        contact_give_up(contact);
}

static void report_parting(struct mesh *mesh, struct contact *contact)
{
    enum parting parting = contact->reported = contact->parting;
    pthread_mutex_unlock(&mesh->lock);
    mesh->owner.parted(mesh->owner.context, contact->member, parting);
    pthread_mutex_lock(&mesh->lock);
}

/* Returns when to look again. */
static double attend_to_contacts(struct mesh *mesh)
{
    double now = clock_awake(), due = INFINITY;
    if (now >= mesh->accept_at)
        callers_accept(mesh);
    list_each(struct contact, contact, &mesh->contacts)
        if (now >= contact->redial_at && contact->refused_since < INFINITY &&
            contact->parting == PARTING_NONE)
            judge_refusals(mesh, contact, now);
    list_each(struct contact, contact, &mesh->contacts) {
        due = fmin(due, contact_attend(contact, now));
        if (contact->parting != contact->reported && !mesh->stopping)
            report_parting(mesh, contact);
    }
    callers_sweep(mesh, false);
    return fmin(due, mesh->accept_at);
}

static void await_events(struct mesh *mesh, double deadline)
{
    struct epoll_event events[EVENT_BATCH];
    pthread_mutex_unlock(&mesh->lock);
    int count = epoll_wait(mesh->epoll, events, EVENT_BATCH, milliseconds_until(deadline));
    /* Taking the lock orders this thread after whichever thread began a watch. */
    pthread_mutex_lock(&mesh->lock);
    pthread_mutex_unlock(&mesh->lock);
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;
        watch->ready(watch);
    }
    pthread_mutex_lock(&mesh->lock);
}

/* Returns false once no contact still needs its goodbye. */
static bool say_goodbyes(struct mesh *mesh)
{
    bool is_owed = false;
    list_each(struct contact, contact, &mesh->contacts) {
        if (!contact->has_goodbye)
            contact->has_goodbye =
                contact_send(contact, (struct frame){.kind = FRAME_GOODBYE}, NULL, 0, NULL);
        is_owed |= !contact->given_up;
    }
    return is_owed;
}

static void take_leave(struct mesh *mesh)
{
    callers_accept(mesh);
    for (double deadline = clock_awake() + goodbye_seconds; clock_awake() < deadline;) {
        say_goodbyes(mesh);
        double due = attend_to_contacts(mesh);
        if (!say_goodbyes(mesh))
            return;
        await_events(mesh, fmin(due, deadline));
    }
    /* The kernel goes on delivering to a member that is stopped. An orderly close is safe behind a goodbye.
     */
    list_each(struct contact, contact, &mesh->contacts)
        if (contact->has_goodbye && !contact->tcp.out.count) {
            watch_set(mesh, &contact->watch, 0);
            descriptor_close(&contact->tcp.socket);
        }
}

static void *run(void *argument)
{
    struct mesh *mesh = argument;
    pthread_mutex_lock(&mesh->lock);
    while (!mesh->stopping)
        await_events(mesh, attend_to_contacts(mesh));
    take_leave(mesh);
    pthread_mutex_unlock(&mesh->lock);
    return NULL;
}

static void serve_listener(struct watch *watch)
{
    struct mesh *mesh = container_of(watch, struct mesh, listener_watch);
    pthread_mutex_lock(&mesh->lock);
    callers_accept(mesh);
    pthread_mutex_unlock(&mesh->lock);
}

static void serve_bell(struct watch *watch)
{
    bell_silence(*watch->descriptor);
}

static xylem_status open_descriptors(struct mesh *mesh, union address *address,
                                     const struct settings *settings)
{
    RESERVE_STANDARD_STREAMS();
    TRY(bell_open(&mesh->bell));
    /* The root's port stays free for the next communicator. */
    TRY(net_listen_within(*address, settings->ports, settings->root.port, &mesh->listener));
    if ((mesh->epoll = move_off_streams(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
        !watch_set(mesh, &mesh->listener_watch, EPOLLIN) || !watch_set(mesh, &mesh->bell_watch, EPOLLIN))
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
                          .listener_watch = {.descriptor = &mesh->listener, .ready = serve_listener},
                          .bell_watch = {.descriptor = &mesh->bell, .ready = serve_bell},
                          .contact_of = calloc((size_t)settings->size, sizeof(struct contact *)),
                          .accept_at = INFINITY};
    memcpy(mesh->key, key, sizeof mesh->key);
    list_init(&mesh->contacts);
    list_init(&mesh->callers);
    list_init(&mesh->watches);
    pthread_mutex_lock(&meshes_lock);
    list_append(&meshes, &mesh->node);
    xylem_status status = mesh->contact_of ? open_descriptors(mesh, address, settings)
                                           : fail_no_memory("the control connections");
    pthread_mutex_unlock(&meshes_lock);
    if (status == XYLEM_OK)
        *out = mesh;
    else
        mesh_destroy(mesh);
    return status;
}

xylem_status mesh_start(struct mesh *mesh, struct mesh_owner owner)
{
    mesh->owner = owner;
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
    callers_sweep(mesh, true);
    list_each_safe(struct contact, contact, &mesh->contacts)
        contact_destroy(contact);
    list_each(struct watch, watch, &mesh->watches)
        descriptor_close(watch->descriptor);
    pthread_mutex_unlock(&meshes_lock);
    descriptor_close(&mesh->listener);
    descriptor_close(&mesh->epoll);
    descriptor_close(&mesh->bell);
    free(mesh->contact_of);
    free(mesh);
}

bool mesh_send(struct mesh *mesh, int member, struct frame frame, const void *head, size_t head_bytes,
               const void *rest)
{
    pthread_mutex_lock(&mesh->lock);
    struct contact *contact = contact_for(mesh, member);
    bool queued = mesh->stopping || (contact && contact_send(contact, frame, head, head_bytes, rest));
    pthread_mutex_unlock(&mesh->lock);
    return queued;
}

void mesh_spread(struct mesh *mesh, int spared, struct frame frame, const void *body)
{
    pthread_mutex_lock(&mesh->lock);
    list_each(struct contact, contact, &mesh->contacts)
        if (contact->member != spared && contact->parting == PARTING_NONE && !mesh->stopping)
            contact_send(contact, frame, NULL, 0, body);
    pthread_mutex_unlock(&mesh->lock);
}

bool mesh_is_contact(struct mesh *mesh, int member)
{
    pthread_mutex_lock(&mesh->lock);
    const struct contact *contact = mesh->contact_of[member];
    bool is_contact = contact && (contact->epoch || contact->their_epoch) &&
                      contact->parting != PARTING_GOODBYE && contact->parting != PARTING_DIED;
    pthread_mutex_unlock(&mesh->lock);
    return is_contact;
}

double mesh_unanswered_since(struct mesh *mesh, int member)
{
    pthread_mutex_lock(&mesh->lock);
    double since = mesh->contact_of[member] ? mesh->contact_of[member]->unanswered_since : INFINITY;
    pthread_mutex_unlock(&mesh->lock);
    return since;
}

double mesh_cut_off_since(struct mesh *mesh, int member)
{
    pthread_mutex_lock(&mesh->lock);
    const struct contact *contact = mesh->contact_of[member];
    bool has_got_through = !contact || (contact->tcp.socket >= 0 && !contact->tcp.out.count);
    double since = has_got_through ? INFINITY : contact->failing_since;
    pthread_mutex_unlock(&mesh->lock);
    return since;
}

void mesh_give_up(struct mesh *mesh, int member)
{
    pthread_mutex_lock(&mesh->lock);
    struct contact *contact = contact_for(mesh, member);
    if (contact)
        contact_give_up(contact);
    pthread_mutex_unlock(&mesh->lock);
}

static bool is_dialling(const struct mesh *mesh)
{
    list_each(struct contact, contact, &mesh->contacts)
        if (!contact->given_up && contact->refused_since == INFINITY &&
            (contact->tcp.socket < 0 || contact->tcp.out.count))
            return true;
    return false;
}

void mesh_await_dials(struct mesh *mesh, double deadline)
{
    const int glance_milliseconds = 1;
    pthread_mutex_lock(&mesh->lock);
    while (is_dialling(mesh) && clock_awake() < deadline) {
        pthread_mutex_unlock(&mesh->lock);
        poll(NULL, 0, glance_milliseconds);
        pthread_mutex_lock(&mesh->lock);
    }
    pthread_mutex_unlock(&mesh->lock);
}

bool mesh_watch(struct mesh *mesh, struct watch *watch, uint32_t events)
{
    pthread_mutex_lock(&mesh->lock);
    bool watched = watch_set(mesh, watch, events);
    pthread_mutex_unlock(&mesh->lock);
    return watched;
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
    list_each(struct mesh, mesh, &meshes)
        list_each(struct watch, watch, &mesh->watches)
            descriptor_close(watch->descriptor);
    after_fork_in_parent();
    list_init(&meshes);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
