/* Stands in for the library's sockets, by way of the linker's --wrap. One lock guards the whole network. */
#include "network.h"

#include "util/numbers.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_SOCKET = 1 << 20, /* above any real descriptor */
    FIRST_FREE_PORT = 32768,
    MOST_SOCKETS = 1 << 20,
    WINDOW_BYTES = 64 * 1024 /* so that a large frame goes in parts */
};

struct socket {
    struct process *owner; /* null until it is accepted, and once it is closed */
    union address address;
    bool is_closed;
    int peer;           /* 0 for a listener */
    struct bytes input; /* of a listener, the sockets that wait to be accepted */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t root_listens = PTHREAD_COND_INITIALIZER;
static struct socket sockets[MOST_SOCKETS];
static int socket_count, listener_of_port[UINT16_MAX + 1];
static uint16_t next_port = FIRST_FREE_PORT;
static _Thread_local struct process *self;

void network_enter(struct process *process)
{
    self = process;
}

struct process *network_self(void)
{
    return self;
}

void network_count_connection(void)
{
    if (++self->connections > self->most_connections)
        self->most_connections = self->connections;
}

static struct socket *socket_at(int number)
{
    return &sockets[number - FIRST_SOCKET];
}

static int add_socket(struct socket socket)
{
    if (socket_count == MOST_SOCKETS)
        abort();
    sockets[socket_count] = socket;
    return FIRST_SOCKET + socket_count++;
}

static void wake_owner(const struct socket *socket)
{
    if (socket->owner)
        pthread_cond_signal(&socket->owner->wake);
}

static void append(struct bytes *bytes, const void *data, size_t count)
{
    if (!bytes_append(bytes, data, count))
        abort();
}

static size_t room_at(const struct socket *receiver)
{
    return WINDOW_BYTES - receiver->input.count;
}

static bool is_ready(const struct pollfd *polled)
{
    const struct socket *socket = socket_at(polled->fd),
                        *peer = socket->peer ? socket_at(socket->peer) : NULL;
    return (peer && peer->is_closed) || (polled->events & POLLIN && socket->input.count) ||
           (polled->events & POLLOUT && peer && room_at(peer));
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names */
int __wrap_net_listen(const union address *address);
xylem_status __wrap_net_listen_within(union address address, struct port_range ports, uint16_t spared,
                                      int *listener);
int __wrap_net_connect(const union address *address);
int __wrap_net_connect_error(int socket);
int __wrap_net_accept(int listener);
union address __wrap_net_local_address(int socket);
int __wrap_net_send(int socket, struct bytes *pending);
int __wrap_net_receive(int socket, struct bytes *received, size_t up_to);
void __wrap_net_hang_up(int *socket);
void __wrap_descriptor_close(int *descriptor);
void __real_descriptor_close(int *descriptor);
int __wrap_poll(struct pollfd *polled, nfds_t count, int milliseconds);
int __wrap___poll_chk(struct pollfd *polled, nfds_t count, int milliseconds, size_t room);

/* No two listeners have the same port, whatever their hosts. */
int __wrap_net_listen(const union address *address)
{
    struct socket socket = {self, .address = self->address};
    pthread_mutex_lock(&lock);
    uint16_t port = address_port(address) ? address_port(address) : next_port++;
    address_set_port(&socket.address, port);
    int listener = listener_of_port[port] = add_socket(socket);
    if (address_port(address))
        pthread_cond_broadcast(&root_listens);
    pthread_mutex_unlock(&lock);
    return listener;
}

xylem_status __wrap_net_listen_within(union address address, struct port_range ports, uint16_t spared,
                                      int *listener)
{
    (void)ports, (void)spared;
    address_set_port(&address, 0);
    *listener = __wrap_net_listen(&address);
    return XYLEM_OK;
}

static bool is_listening(const union address *address)
{
    int listener = listener_of_port[address_port(address)];
    return listener && !socket_at(listener)->is_closed &&
           addresses_share_host(&socket_at(listener)->address, address);
}

/* A caller that is early waits here, since thousands that tried again and again would starve the root. */
int __wrap_net_connect(const union address *address)
{
    pthread_mutex_lock(&lock);
    while (!is_listening(address))
        pthread_cond_wait(&root_listens, &lock);
    struct socket *listener = socket_at(listener_of_port[address_port(address)]);
    int near = add_socket((struct socket){self, .address = self->address});
    int far = socket_at(near)->peer = add_socket((struct socket){.address = *address, .peer = near});
    append(&listener->input, &far, sizeof far);
    wake_owner(listener);
    network_count_connection();
    pthread_mutex_unlock(&lock);
    return near;
}

int __wrap_net_connect_error(int socket)
{
    (void)socket;
    return 0;
}

int __wrap_net_accept(int listener)
{
    int accepted = -1;
    pthread_mutex_lock(&lock);
    struct bytes *waiting = &socket_at(listener)->input;
    if (waiting->count) {
        memcpy(&accepted, waiting->data, sizeof accepted);
        bytes_consume(waiting, sizeof accepted);
        socket_at(accepted)->owner = self;
        network_count_connection();
    }
    pthread_mutex_unlock(&lock);
    errno = EAGAIN;
    return accepted;
}

union address __wrap_net_local_address(int socket)
{
    return socket_at(socket)->address;
}

int __wrap_net_send(int socket, struct bytes *pending)
{
    pthread_mutex_lock(&lock);
    struct socket *peer = socket_at(socket_at(socket)->peer);
    int error = peer->is_closed ? EPIPE : 0;
    size_t sent = error ? 0 : smaller(pending->count, room_at(peer));
    append(&peer->input, pending->data, sent);
    wake_owner(peer);
    pthread_mutex_unlock(&lock);
    bytes_consume(pending, sent);
    self->bytes_sent += sent;
    return error;
}

int __wrap_net_receive(int socket, struct bytes *received, size_t up_to)
{
    pthread_mutex_lock(&lock);
    struct bytes *input = &socket_at(socket)->input;
    const struct socket *peer = socket_at(socket_at(socket)->peer);
    size_t wanted = up_to - smaller(received->count, up_to), got = smaller(wanted, input->count);
    if (got && !room_at(socket_at(socket)))
        wake_owner(peer);
    append(received, input->data, got);
    bytes_consume(input, got);
    int error = got < wanted && peer->is_closed ? EPIPE : 0;
    pthread_mutex_unlock(&lock);
    return error;
}

void __wrap_descriptor_close(int *descriptor)
{
    if (*descriptor < FIRST_SOCKET) {
        __real_descriptor_close(descriptor);
        return;
    }
    pthread_mutex_lock(&lock);
    struct socket *socket = socket_at(*descriptor);
    socket->is_closed = true;
    socket->owner = NULL;
    bytes_free(&socket->input);
    if (socket->peer) {
        wake_owner(socket_at(socket->peer));
        self->connections--;
    }
    pthread_mutex_unlock(&lock);
    *descriptor = -1;
}

void __wrap_net_hang_up(int *socket)
{
    __wrap_descriptor_close(socket);
}

/* Waits are not cut into the library's slices of time, which would wake thousands of threads for nothing. */
int __wrap_poll(struct pollfd *polled, nfds_t count, int milliseconds)
{
    (void)milliseconds;
    int ready = 0;
    pthread_mutex_lock(&lock);
    while (count > 0) {
        for (nfds_t i = 0; i < count; i++)
            ready += is_ready(&polled[i]);
        if (ready)
            break;
        pthread_cond_wait(&self->wake, &lock);
    }
    pthread_mutex_unlock(&lock);
    return ready;
}

/* What poll becomes under _FORTIFY_SOURCE. */
int __wrap___poll_chk(struct pollfd *polled, nfds_t count, int milliseconds, size_t room)
{
    (void)room;
    return __wrap_poll(polled, count, milliseconds);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
