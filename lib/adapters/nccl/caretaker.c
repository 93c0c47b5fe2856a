/* One thread for the process. It sleeps on the lines, and ticks only while some connection is unsettled. */
#include "caretaker.h"

#include "registration.h"
#include "util/streams.h"
#include "util/system.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    TICK_MILLISECONDS = 2,
    EVENT_BATCH = 64
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list connections = {&connections, &connections};
static int events = -1, bell = -1;
static pid_t process; /* that has the thread; 0 before it starts */
static bool exiting;

/* True if it needs another visit. */
static bool visit(struct connection *connection, const struct epoll_event *ready, int count)
{
    for (int i = 0; i < count; i++)
        if (ready[i].data.fd == connection->socket)
            connection->has_news = connection->unsettled = true;
    if (connection->unsettled)
        connection_look_after(connection);
    return connection->unsettled;
}

static void *run(void *unused)
{
    for (bool ticking = false, going = true; going;) {
        struct epoll_event ready[EVENT_BATCH];
        int count = epoll_wait(events, ready, EVENT_BATCH, ticking ? TICK_MILLISECONDS : -1);
        if (count > 0)
            bell_silence(bell);
        ticking = false;
        pthread_mutex_lock(&lock);
        if ((going = !exiting))
            list_each(struct connection, connection, &connections)
                ticking |= visit(connection, ready, count);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* A process may exit with connections open, and the transports' libraries then tear themselves down. */
static void stop_at_exit(void)
{
    if (getpid() != process)
        return;
    pthread_mutex_lock(&lock);
    exiting = true;
    pthread_mutex_unlock(&lock);
}

static xylem_status watch(int descriptor, uint32_t mode)
{
    struct epoll_event event = {.events = EPOLLIN | mode, .data.fd = descriptor};
    if (epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &event) != 0)
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot watch a connection");
    return XYLEM_OK;
}

static xylem_status start(void)
{
    RESERVE_STANDARD_STREAMS();
    descriptor_close(&events); /* what an earlier attempt has left */
    descriptor_close(&bell);
    if ((events = move_off_streams(epoll_create1(EPOLL_CLOEXEC))) < 0)
        return fail_errno(XYLEM_ERR_RESOURCE, "cannot watch connections");
    TRY(bell_open(&bell));
    TRY(watch(bell, 0));
    pthread_t thread;
    TRY(thread_start(&thread, "xylem-nccl", run, NULL));
    pthread_detach(thread);
    process = getpid();
    atexit(stop_at_exit);
    return XYLEM_OK;
}

xylem_status caretaker_add(struct connection *connection)
{
    pthread_mutex_lock(&lock);
    xylem_status status = process ? XYLEM_OK : start();
    if (status == XYLEM_OK)
        status = watch(connection->socket, EPOLLET);
    if (status == XYLEM_OK)
        list_append(&connections, &connection->node);
    pthread_mutex_unlock(&lock);
    return status;
}

void caretaker_remove(struct connection *connection)
{
    pthread_mutex_lock(&lock);
    epoll_ctl(events, EPOLL_CTL_DEL, connection->socket, NULL);
    list_remove(&connection->node);
    pthread_mutex_unlock(&lock);
}

struct connection *caretaker_find_unused(const void *owner)
{
    struct connection *found = NULL;
    pthread_mutex_lock(&lock);
    list_each(struct connection, connection, &connections)
        if (connection->origin.owner == owner && !registration_has_any(&connection->leases)) {
            found = connection;
            break;
        }
    pthread_mutex_unlock(&lock);
    return found;
}

void caretaker_wake(void)
{
    bell_ring(bell);
}
