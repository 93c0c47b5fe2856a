/* Accepts connections, takes each member's frames from them once and in order, and sees a member die. */
#include "control/callers.h"

#include "util/clock.h"
#include "util/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum {
    SPARE_STRANGERS = 128, /* beyond one for each member */
    ACCEPTS_IN_A_TURN = 64,
    FRAMES_IN_A_TURN = 64
};

static const double accept_pause_seconds = 0.05;

static void close_caller(struct caller *caller)
{
    if (caller->tcp.socket < 0)
        return;
    watch_set(caller->mesh, &caller->watch, 0);
    descriptor_close(&caller->tcp.socket);
    if (!caller->contact) {
        caller->mesh->strangers--;
    } else {
        caller->contact->caller = NULL;
        caller->contact->ack_is_due = true; /* which asks the member to dial again */
    }
}

static void end_stream(struct caller *caller, enum parting parting)
{
    caller->contact->parting = parting;
    contact_give_up(caller->contact);
    close_caller(caller);
}

/* Null unless the frame is the hello of a member's newest connection. */
static struct contact *identify(struct mesh *mesh, struct frame frame, const struct mesh_hello *hello)
{
    if (frame.kind != FRAME_HELLO || frame.bytes != sizeof *hello ||
        !secrets_equal(hello->key, mesh->key, sizeof mesh->key) || frame.subject >= (uint64_t)mesh->size ||
        frame.subject == (uint64_t)mesh->self || hello->callee != (uint64_t)mesh->self)
        return NULL;
    struct contact *contact = contact_for(mesh, (int)frame.subject);
    bool has_ended = contact && (contact->parting == PARTING_GOODBYE || contact->parting == PARTING_DIED);
    return contact && !has_ended && hello->epoch > contact->their_epoch && hello->first <= contact->received
               ? contact
               : NULL;
}

static void take_hello(struct caller *caller, struct frame frame, const uint8_t *body)
{
    struct mesh_hello hello = {.epoch = 0};
    memcpy(&hello, body, frame.bytes);
    struct contact *contact = identify(caller->mesh, frame, &hello);
    if (!contact) {
        close_caller(caller);
        return;
    }
    union address source;
    if (contact->caller && getpeername(caller->tcp.socket, &source.any, &(socklen_t){sizeof source}) == 0)
        contact_follow(contact, &source);
    if (contact->caller)
        close_caller(contact->caller);
    caller->mesh->strangers--;
    caller->contact = contact;
    caller->next = hello.first;
    contact->caller = caller;
    contact->their_epoch = hello.epoch;
    contact->ack_is_due = true;
    contact->parting = PARTING_NONE;
    contact_hurry(contact); /* since the network works again */
}

static void take_numbered(struct caller *caller, struct frame frame, const uint8_t *body)
{
    struct mesh *mesh = caller->mesh;
    struct contact *contact = caller->contact;
    if (caller->next++ < contact->received)
        return; /* it came on an earlier connection too */
    contact->received++;
    contact->ack_is_due = true;
    if (frame.kind == FRAME_GOODBYE) {
        end_stream(caller, PARTING_GOODBYE);
    } else if (frame.kind >= MESH_FIRST_KIND && !mesh->stopping) {
        pthread_mutex_unlock(&mesh->lock);
        mesh->owner.receive(mesh->owner.context, contact->member, frame, body);
        pthread_mutex_lock(&mesh->lock);
    }
}

static void take_frame(struct caller *caller, struct frame frame, const uint8_t *body)
{
    struct mesh_ack ack;
    if (!caller->contact) {
        take_hello(caller, frame, body);
    } else if (frame.kind != FRAME_ACK) {
        take_numbered(caller, frame, body);
    } else if (frame.bytes == sizeof ack) {
        memcpy(&ack, body, sizeof ack);
        contact_take_ack(caller->contact, frame.subject, ack);
    }
}

static void read_frames(struct caller *caller)
{
    for (int i = 0; i < FRAMES_IN_A_TURN && caller->tcp.socket >= 0; i++) {
        struct frame frame;
        const uint8_t *body;
        int error = frame_receive(&caller->tcp, caller->contact ? MESH_BODY_LIMIT : sizeof(struct mesh_hello),
                                  &frame, &body);
        if (error == EAGAIN)
            return;
        if (error == EPIPE && caller->contact)
            end_stream(caller, PARTING_DIED);
        else if (error)
            close_caller(caller);
        else
            take_frame(caller, frame, body);
        frame_done(&caller->tcp);
    }
}

static void serve(struct watch *watch)
{
    struct caller *caller = container_of(watch, struct caller, watch);
    pthread_mutex_lock(&caller->mesh->lock);
    read_frames(caller);
    pthread_mutex_unlock(&caller->mesh->lock);
}

static void evict_oldest_stranger(struct mesh *mesh)
{
    list_each(struct caller, caller, &mesh->callers)
        if (!caller->contact && caller->tcp.socket >= 0) {
            close_caller(caller);
            return;
        }
}

/* Returns 0 or an errno. */
static int accept_one(struct mesh *mesh)
{
    struct caller *caller = malloc(sizeof *caller);
    int socket = caller ? net_accept(mesh->listener) : -1;
    if (socket < 0) {
        int error = errno;
        free(caller);
        return error;
    }
    *caller = (struct caller){
        .mesh = mesh, .tcp.socket = socket, .watch = {.descriptor = &caller->tcp.socket, .ready = serve}};
    list_append(&mesh->callers, &caller->node);
    mesh->strangers++;
    if (!watch_set(mesh, &caller->watch, EPOLLIN))
        close_caller(caller);
    read_frames(caller);
    if (mesh->strangers > SPARE_STRANGERS + (size_t)mesh->size)
        evict_oldest_stranger(mesh);
    return 0;
}

bool callers_accept(struct mesh *mesh)
{
    int error = 0;
    for (int i = 0; i < ACCEPTS_IN_A_TURN && (!error || error == ECONNABORTED); i++)
        error = accept_one(mesh);
    /* A listener that cannot accept stays readable, and would make the thread spin. */
    bool is_stuck = error && error != EAGAIN && error != ECONNABORTED;
    watch_set(mesh, &mesh->listener_watch, is_stuck ? EPOLLET : EPOLLIN);
    mesh->accept_at = is_stuck ? clock_awake() + accept_pause_seconds : INFINITY;
    mesh_note_shortage(mesh, error);
    return error == EAGAIN;
}

void callers_sweep(struct mesh *mesh, bool all)
{
    list_each_safe(struct caller, caller, &mesh->callers)
        if (all || caller->tcp.socket < 0) {
            close_caller(caller);
            frame_disconnect(&caller->tcp);
            list_remove(&caller->node);
            free(caller);
        }
}
