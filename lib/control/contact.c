/* The stream to one member: numbers its frames, keeps them until they are acknowledged, and dials again
 * whenever the connection breaks. */
#include "control/contact.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"
#include "util/system.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum {
    /* The kernel ends a connection whose packets go unanswered for a second. Over a path that is slower than
     * that no dial would succeed, so it gets a second more after every few failures. */
    FAILURES_FOR_A_SECOND = 8,
    MOST_SILENT_SECONDS = 2,
    /* A firewall's refusal looks like that of a member that has gone, so one alone does not end a goodbye. */
    MOST_REFUSED_GOODBYES = 6,
    /* Often enough for a firewall to remember an idle connection. */
    KEEPALIVE_SECONDS = 60
};

/* The pause before a dial is a share of how long dials have been failing. */
static const double pause_share = 0.125, shortest_pause_seconds = 0.005, longest_pause_seconds = 4;

/* A member that has frames waiting must be reached well before a shrink would take it for silent. */
static const double longest_urgent_pause_seconds = 0.25;

/* The kernel takes a second to repeat a lost handshake, which is all the time that a goodbye has. So early in
 * an outage, one rival after another races a redial. The redial stays, since no rival lasts long enough for a
 * slow path. */
static const double rival_seconds = 0.1, rivalry_seconds = 2;

/* At an address that has never worked, the listener may be some other program. */
static const double trial_seconds = 2;

bool watch_set(struct mesh *mesh, struct watch *watch, uint32_t events)
{
    if (events == watch->events)
        return true;
    int operation = !watch->events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(mesh->epoll, operation, *watch->descriptor, &event) != 0 && operation == EPOLL_CTL_ADD)
        return false;
    if (operation == EPOLL_CTL_ADD)
        list_append(&mesh->watches, &watch->node);
    else if (operation == EPOLL_CTL_DEL)
        list_remove(&watch->node);
    watch->events = events;
    return true;
}

void mesh_note_shortage(struct mesh *mesh, int error)
{
    if ((error != EMFILE && error != ENFILE) || mesh->has_warned)
        return;
    mesh->has_warned = true;
    log_at(XYLEM_LOG_WARN,
           "rank %d has no descriptor left for a control connection, so other ranks may seem not to answer; "
           "raise the limit with `ulimit -n`",
           mesh->self);
    errno = error;
}

static void drop_rival(struct contact *contact)
{
    watch_set(contact->mesh, &contact->rival_watch, 0);
    net_reset(&contact->rival);
}

static void end_rivalry(struct contact *contact)
{
    drop_rival(contact);
    contact->rival_at = INFINITY;
}

static void hang_up(struct contact *contact)
{
    end_rivalry(contact);
    watch_set(contact->mesh, &contact->watch, 0);
    net_reset(&contact->tcp.socket);
    contact->tcp.out.count = 0;
    contact->confirmed = false;
}

void contact_give_up(struct contact *contact)
{
    hang_up(contact);
    bytes_free(&contact->unacked);
    contact->given_up = true;
    contact->redial_at = INFINITY;
}

static double pause_before_dial(const struct contact *contact, double now)
{
    return fmin(shortest_pause_seconds + pause_share * (now - contact->failing_since),
                contact->unacked.count ? longest_urgent_pause_seconds : longest_pause_seconds);
}

/* `error` is an errno, with EPIPE for an orderly close. */
static void dial_later(struct contact *contact, int error)
{
    struct mesh *mesh = contact->mesh;
    double now = clock_awake();
    /* A member answers a goodbye by closing the connection, and one that keeps refusing has no need of it. */
    bool is_answer = mesh->stopping && (error == EPIPE || error == ECONNREFUSED) &&
                     contact->address == contact->good_address;
    if (is_answer && (error == EPIPE || ++contact->refused_goodbyes == MOST_REFUSED_GOODBYES)) {
        contact_give_up(contact);
        return;
    }
    if (contact->address == 0)
        contact->refused_since = error == ECONNREFUSED ? fmin(contact->refused_since, now) : INFINITY;
    contact->failing_since = fmin(contact->failing_since, now);
    /* A reset says nothing against the address, and silence does. */
    contact->failures += !is_answer && (!contact->confirmed || error == ETIMEDOUT || error == EHOSTUNREACH);
    contact->redial_at = now + (is_answer ? shortest_pause_seconds : pause_before_dial(contact, now));
    hang_up(contact);
    bell_ring(mesh->bell);
}

void contact_hurry(struct contact *contact)
{
    bool is_connected = contact->tcp.socket >= 0 && (contact->confirmed || !contact->tcp.out.count);
    if (contact->given_up || is_connected || contact->failing_since == INFINITY)
        return;
    hang_up(contact);
    contact->failures += contact->failures % 2; /* so that it goes to the good address */
    contact->redial_at = -INFINITY;
    bell_ring(contact->mesh->bell);
}

void contact_follow(struct contact *contact, const union address *source)
{
    const struct mesh_owner *owner = &contact->mesh->owner;
    union address address;
    unsigned index = 0;
    while (owner->address(owner->context, contact->member, index, &address) &&
           !addresses_share_host(&address, source))
        index++;
    if (contact->given_up || index == contact->address || !addresses_share_host(&address, source))
        return;
    hang_up(contact);
    contact->good_address = index;
    contact->failures = 0;
    contact->redial_at = -INFINITY;
    bell_ring(contact->mesh->bell);
}

static void flush(struct contact *contact)
{
    size_t unsent = contact->tcp.out.count;
    int error = net_send(contact->tcp.socket, &contact->tcp.out);
    if (contact->tcp.out.count < unsent)
        end_rivalry(contact);
    if (!error &&
        !watch_set(contact->mesh, &contact->watch, contact->tcp.out.count ? EPOLLIN | EPOLLOUT : EPOLLIN))
        error = errno;
    if (error)
        dial_later(contact, error == EPIPE ? ECONNRESET : error);
}

/* Every second dial goes to the address that worked last, since a network that failed usually comes back. */
static union address choose_address(struct contact *contact)
{
    const struct mesh_owner *owner = &contact->mesh->owner;
    union address address;
    contact->address = contact->failures % 2 ? ++contact->other_address : contact->good_address;
    if (!owner->address(owner->context, contact->member, contact->address, &address)) {
        contact->address = contact->other_address = 0;
        owner->address(owner->context, contact->member, 0, &address);
    }
    return address;
}

static void set_patience(const struct contact *contact)
{
    int socket = contact->tcp.socket;
    int seconds = (int)smaller(1 + contact->failures / FAILURES_FOR_A_SECOND, MOST_SILENT_SECONDS);
    net_set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
                   contact->address == contact->good_address ? seconds * 1000 : 1000);
    net_set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    net_set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static void dial(struct contact *contact)
{
    const struct mesh *mesh = contact->mesh;
    union address address = choose_address(contact);
    struct mesh_hello hello = {
        .callee = (uint64_t)contact->member, .epoch = ++contact->epoch, .first = contact->acked};
    memcpy(hello.key, mesh->key, sizeof hello.key);
    if (!frame_queue(&contact->tcp, (struct frame){sizeof hello, FRAME_HELLO, (uint64_t)mesh->self},
                     &hello) ||
        !bytes_append(&contact->tcp.out, contact->unacked.data, contact->unacked.count) ||
        (contact->tcp.socket = net_connect(&address)) < 0) {
        mesh_note_shortage(contact->mesh, errno);
        dial_later(contact, errno);
        return;
    }
    set_patience(contact);
    double now = clock_awake();
    contact->redial_at = contact->address == contact->good_address ? INFINITY : now + trial_seconds;
    if (contact->epoch > 1 && now < contact->failing_since + rivalry_seconds)
        contact->rival_at = now + rival_seconds;
    contact->ack_is_due = contact->their_epoch > 0; /* the last one may have been lost */
    flush(contact);
}

/* Nothing is ever sent this way, so input of any kind means that the connection is over. */
static void serve(struct watch *watch)
{
    struct contact *contact = container_of(watch, struct contact, watch);
    pthread_mutex_lock(&contact->mesh->lock);
    if (contact->tcp.socket >= 0) {
        char byte;
        ssize_t got = recv(contact->tcp.socket, &byte, 1, 0);
        if (got < 0 && errno == EAGAIN)
            flush(contact);
        else
            dial_later(contact, got < 0 ? errno : got == 0 ? EPIPE : EPROTO);
    }
    pthread_mutex_unlock(&contact->mesh->lock);
}

static void dial_rival(struct contact *contact, double now)
{
    const struct mesh_owner *owner = &contact->mesh->owner;
    union address address;
    drop_rival(contact);
    owner->address(owner->context, contact->member, contact->address, &address);
    contact->rival = net_connect(&address);
    if (contact->rival >= 0 && !watch_set(contact->mesh, &contact->rival_watch, EPOLLOUT))
        drop_rival(contact);
    contact->rival_at = now + rival_seconds;
}

/* Nothing has been sent while there is a rival, so one that connects can take the dial's place. */
static void serve_rival(struct watch *watch)
{
    struct contact *contact = container_of(watch, struct contact, rival_watch);
    pthread_mutex_lock(&contact->mesh->lock);
    if (contact->rival >= 0 && net_connect_error(contact->rival) == 0) {
        watch_set(contact->mesh, &contact->rival_watch, 0);
        watch_set(contact->mesh, &contact->watch, 0);
        net_reset(&contact->tcp.socket);
        contact->tcp.socket = contact->rival;
        contact->rival = -1;
        set_patience(contact);
        flush(contact);
    }
    drop_rival(contact);
    pthread_mutex_unlock(&contact->mesh->lock);
}

struct contact *contact_for(struct mesh *mesh, int member)
{
    struct contact *contact = mesh->contact_of[member];
    if (contact || !(contact = malloc(sizeof *contact)))
        return contact;
    *contact = (struct contact){.mesh = mesh,
                                .member = member,
                                .unanswered_since = INFINITY,
                                .tcp.socket = -1,
                                .watch = {.descriptor = &contact->tcp.socket, .ready = serve},
                                .rival = -1,
                                .rival_watch = {.descriptor = &contact->rival, .ready = serve_rival},
                                .rival_at = INFINITY,
                                .redial_at = -INFINITY,
                                .failing_since = INFINITY,
                                .refused_since = INFINITY};
    list_append(&mesh->contacts, &contact->node);
    return mesh->contact_of[member] = contact;
}

void contact_destroy(struct contact *contact)
{
    contact_give_up(contact);
    frame_disconnect(&contact->tcp);
    list_remove(&contact->node);
    free(contact);
}

bool contact_send(struct contact *contact, struct frame frame, const void *head, size_t head_bytes,
                  const void *rest)
{
    if (contact->given_up)
        return true;
    struct bytes *unacked = &contact->unacked;
    size_t start = unacked->count, bytes = sizeof frame + frame.bytes;
    if (!bytes_reserve(unacked, start + bytes))
        return false;
    bytes_append(unacked, &frame, sizeof frame);
    bytes_append(unacked, head, head_bytes);
    bytes_append(unacked, rest, frame.bytes - head_bytes);
    if (contact->queued++ == contact->acked)
        contact->unanswered_since = clock_awake();

    if (contact->epoch == 0)
        dial(contact);
    else if (contact->tcp.socket >= 0 && bytes_append(&contact->tcp.out, unacked->data + start, bytes))
        flush(contact);
    else if (contact->tcp.socket >= 0)
        dial_later(contact, ENOMEM);
    else if (contact->redial_at > clock_awake() + longest_urgent_pause_seconds)
        contact_hurry(contact);
    return true;
}

static void forget_frames(struct contact *contact, uint64_t received)
{
    size_t bytes = 0;
    for (struct frame frame; contact->acked < received; contact->acked++) {
        memcpy(&frame, contact->unacked.data + bytes, sizeof frame);
        bytes += sizeof frame + frame.bytes;
    }
    bytes_consume(&contact->unacked, bytes);
    contact->unanswered_since = contact->acked == contact->queued ? INFINITY : clock_awake();
}

void contact_take_ack(struct contact *contact, uint64_t received, struct mesh_ack ack)
{
    if (contact->given_up || received > contact->queued)
        return;
    if (received > contact->acked)
        forget_frames(contact, received);
    if (ack.epoch != contact->epoch || contact->tcp.socket < 0)
        return;
    contact->confirmed = true;
    contact->good_address = contact->address;
    contact->failures = 0;
    contact->redial_at = contact->failing_since = contact->refused_since = INFINITY;
    /* A reset may have reached only the other end. */
    if (!ack.is_open)
        dial_later(contact, ECONNRESET);
}

static void acknowledge(struct contact *contact)
{
    struct mesh_ack ack = {contact->their_epoch, contact->caller != NULL};
    contact->ack_is_due = false;
    if (frame_queue(&contact->tcp, (struct frame){sizeof ack, FRAME_ACK, contact->received}, &ack))
        flush(contact);
    else
        dial_later(contact, ENOMEM);
}

double contact_attend(struct contact *contact, double now)
{
    if (now >= contact->redial_at && contact->tcp.socket >= 0)
        dial_later(contact, ETIMEDOUT);
    else if (now >= contact->redial_at)
        dial(contact);
    else if (now >= contact->rival_at)
        dial_rival(contact, now);
    if (contact->ack_is_due && contact->tcp.socket >= 0)
        acknowledge(contact);
    return fmin(contact->rival_at, contact->redial_at);
}
