/* The shared-memory transport: a Unix socket a link, which passes memory files and wakes a sleeping peer. */
#include "../common/streams.h"
#include "unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xylem/transport.h>

enum {
    MAX_CALLERS = 8, /* connections to one link that have not shown its secret yet */
    MAX_VIEWS = 4096,
    EVENT_BATCH = 32
};

/* Two cores of one socket: a cache line's trip, and a copy from the other's cache. */
static const double latency_seconds = 0.15e-6;
static const double bytes_per_second = 10e9;

struct xylem_device {
    const xylem_services *services;
    int beacon; /* whoever can connect to it is on this host */
};

struct link_address {
    uint64_t name;
    uint64_t secret;
};

struct view {
    uint64_t id;
    void *memory;
    size_t bytes;
};

struct xylem_link {
    xylem_link *next;
    xylem_endpoint *endpoint;
    void *context;
    struct link_address own;
    int socket, listener, callers[MAX_CALLERS];
    unsigned callers_seen;
    bool active, announced;
    int error; /* why a segment could not be mapped */
    struct view *views;
    size_t view_count;
};

struct xylem_endpoint {
    const xylem_services *services;
    int epoll;
    xylem_link *links;
    bool has_news; /* a link may have a socket that poll has not announced */
};

static const char *remedy_for(int cause)
{
    if (cause == ETOOMANYREFS)
        return "; this user has more descriptors in transit than `ulimit -Hn` allows, so have that raised or "
               "run fewer ranks on this host";
    return cause == EMFILE ? "; raise the limit with `ulimit -n`" : "";
}

static xylem_status fail_system(const xylem_services *services, const char *action)
{
    int cause = errno;
    bool exhausted =
        cause == EMFILE || cause == ETOOMANYREFS || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS;
    return services->fail(exhausted ? XYLEM_ERR_RESOURCE : XYLEM_ERR_TRANSPORT, "shm: cannot %s: %s%s",
                          action, strerror(cause), remedy_for(cause));
}

static void close_once(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static xylem_status open_device(const xylem_device_request *request, xylem_device **out,
                                xylem_device_info *info)
{
    uint64_t name;
    xylem_device *device = malloc(sizeof *device);
    if (!device || getrandom(&name, sizeof name, 0) != sizeof name ||
        (device->beacon = unix_bind(SOCK_DGRAM, name)) < 0) {
        xylem_status status = fail_system(request->services, "open a Unix socket");
        free(device);
        return status;
    }
    shutdown(device->beacon, SHUT_RD);
    device->services = request->services;
    memcpy(info->name, "memory", sizeof "memory");
    memcpy(info->address, &name, sizeof name);
    info->max_write = UINT64_MAX;
    info->latency = latency_seconds;
    info->bandwidth = bytes_per_second;
    *out = device;
    return XYLEM_OK;
}

static void close_device(xylem_device *device)
{
    close(device->beacon);
    free(device);
}

static bool reaches(xylem_device *device, const uint8_t *address)
{
    RESERVE_STREAMS_THROUGH(device->services);
    uint64_t name;
    memcpy(&name, address, sizeof name);
    int probe = unix_connect(SOCK_DGRAM, name);
    bool reached = probe >= 0;
    close_once(&probe);
    return reached;
}

static xylem_status open_endpoint(xylem_device *device, xylem_endpoint **out)
{
    RESERVE_STREAMS_THROUGH(device->services);
    xylem_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint || (endpoint->epoll = kept_off_streams(epoll_create1(EPOLL_CLOEXEC))) < 0) {
        xylem_status status = fail_system(device->services, "open an endpoint");
        free(endpoint);
        return status;
    }
    endpoint->services = device->services;
    *out = endpoint;
    return XYLEM_OK;
}

static bool watch(xylem_link *link, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = link};
    return descriptor >= 0 && epoll_ctl(link->endpoint->epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

/* Closing alone would leave it in the set while a forked child holds a copy. */
static void drop(xylem_link *link, int *descriptor)
{
    if (*descriptor >= 0)
        epoll_ctl(link->endpoint->epoll, EPOLL_CTL_DEL, *descriptor, NULL);
    close_once(descriptor);
}

static void stop_listening(xylem_link *link)
{
    drop(link, &link->listener);
    for (size_t i = 0; i < MAX_CALLERS; i++)
        drop(link, &link->callers[i]);
}

static void close_endpoint(xylem_endpoint *endpoint)
{
    for (xylem_link *link; (link = endpoint->links);) {
        endpoint->links = link->next;
        stop_listening(link);
        close_once(&link->socket);
        for (size_t i = 0; i < link->view_count; i++)
            munmap(link->views[i].memory, link->views[i].bytes);
        free(link->views);
        free(link);
    }
    close(endpoint->epoll);
    free(endpoint);
}

static xylem_status open_link(xylem_endpoint *endpoint, const xylem_link_request *request, xylem_link **out,
                              xylem_link_info *info)
{
    RESERVE_STREAMS_THROUGH(endpoint->services);
    xylem_link *link = malloc(sizeof *link);
    if (!link)
        return fail_system(endpoint->services, "open a link");
    *link = (xylem_link){.next = endpoint->links,
                         .endpoint = endpoint,
                         .context = request->context,
                         .socket = -1,
                         .listener = -1,
                         .active = request->active};
    memset(link->callers, -1, sizeof link->callers);
    endpoint->links = link;
    if (!link->active && (getrandom(&link->own, sizeof link->own, 0) != sizeof link->own ||
                          (link->listener = unix_bind(SOCK_SEQPACKET, link->own.name)) < 0 ||
                          listen(link->listener, SOMAXCONN) != 0 || !watch(link, link->listener)))
        return fail_system(endpoint->services, "listen on a Unix socket");
    memcpy(info->address, &link->own, sizeof link->own);
    *out = link;
    return XYLEM_OK;
}

static xylem_status connect_link(xylem_link *link, const uint8_t *address)
{
    RESERVE_STREAMS_THROUGH(link->endpoint->services);
    if (!link->active)
        return XYLEM_OK;
    struct link_address peer;
    memcpy(&peer, address, sizeof peer);
    link->socket = unix_connect(SOCK_SEQPACKET, peer.name);
    link->endpoint->has_news = true;
    if (!watch(link, link->socket) || !unix_send(link->socket, &peer.secret, sizeof peer.secret, -1))
        return fail_system(link->endpoint->services, "connect to the peer's Unix socket");
    return XYLEM_OK;
}

static void check_caller(xylem_link *link, int *caller)
{
    uint64_t secret;
    ssize_t received = recv(*caller, &secret, sizeof secret, 0);
    if (received == sizeof secret && secret == link->own.secret) {
        link->socket = *caller;
        link->endpoint->has_news = true;
        *caller = -1;
        stop_listening(link);
    } else if (received >= 0 || errno != EAGAIN) {
        drop(link, caller);
    }
}

/* Anyone on the host can find the listener; only the peer knows its secret. False if descriptors ran out. */
static bool admit_peer(xylem_link *link)
{
    RESERVE_STREAMS_THROUGH(link->endpoint->services);
    for (size_t i = 0; i < MAX_CALLERS; i++)
        if (link->callers[i] >= 0)
            check_caller(link, &link->callers[i]);
    if (link->listener < 0)
        return true;
    int accepted = kept_off_streams(accept4(link->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (accepted < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    int *caller = &link->callers[link->callers_seen++ % MAX_CALLERS];
    drop(link, caller);
    *caller = accepted;
    if (!watch(link, accepted))
        return false;
    check_caller(link, caller);
    return true;
}

static bool add_view(xylem_link *link, uint64_t id, int memfd)
{
    /* A file that could shrink would turn a read into SIGBUS. */
    struct stat file;
    int seals = fcntl(memfd, F_GET_SEALS);
    errno = EPROTO;
    if (link->view_count == MAX_VIEWS || seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memfd, &file) != 0)
        return false;
    struct view *views = reallocarray(link->views, link->view_count + 1, sizeof *views);
    if (!views)
        return false;
    link->views = views;
    struct view view = {id, mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, memfd, 0),
                        (size_t)file.st_size};
    if (view.memory == MAP_FAILED)
        return false;
    madvise(view.memory, view.bytes, MADV_DONTDUMP);
    views[link->view_count++] = view;
    return true;
}

/* A message is a segment's id with its file, or a single byte that only wakes.
 * A closed socket is no failure here: what the peer shared stays readable, and the library tracks who lives.
 */
static void read_messages(xylem_link *link)
{
    RESERVE_STREAMS_THROUGH(link->endpoint->services);
    while (link->socket >= 0) {
        uint64_t id;
        int memfd;
        ssize_t received = unix_receive(link->socket, &id, sizeof id, &memfd);
        if (received < 0 && errno == EAGAIN)
            return;
        if (received == 0 ||
            (received < 0 && errno != ECONNRESET)) /* a reset comes before the last messages */
            drop(link, &link->socket);
        else if (received == sizeof id && (memfd < 0 || !add_view(link, id, memfd)))
            link->error = memfd < 0 ? EMFILE : errno;
        close_once(&memfd);
    }
}

static size_t poll_endpoint(xylem_endpoint *endpoint, xylem_event *events, size_t capacity)
{
    size_t count = 0;
    struct epoll_event ready[EVENT_BATCH];
    int ready_count = epoll_wait(endpoint->epoll, ready, EVENT_BATCH, 0);
    for (int i = 0; i < ready_count; i++) {
        xylem_link *link = ready[i].data.ptr;
        if (link->announced) {
            read_messages(link);
        } else if (link->listener >= 0 && !admit_peer(link)) {
            fail_system(endpoint->services, "accept the peer's connection");
            stop_listening(link);
            events[0] = (xylem_event){.kind = XYLEM_EVENT_FAILED, .context = link->context};
            return 1;
        }
    }
    if (!endpoint->has_news)
        return 0;
    for (xylem_link *link = endpoint->links; link && count < capacity; link = link->next)
        if (link->socket >= 0 && !link->announced) {
            link->announced = true;
            events[count++] = (xylem_event){.kind = XYLEM_EVENT_CONNECTED, .context = link->context};
        }
    endpoint->has_news = count == capacity;
    return count;
}

static bool arm(xylem_endpoint *endpoint, int *descriptor)
{
    *descriptor = endpoint->epoll;
    return !endpoint->has_news;
}

static xylem_status share(xylem_link *link, uint64_t id, int memfd)
{
    errno = EPIPE;
    if (link->socket >= 0 && unix_send(link->socket, &id, sizeof id, memfd))
        return XYLEM_OK;
    return fail_system(link->endpoint->services, "pass memory to the peer");
}

static const struct view *find_view(const xylem_link *link, uint64_t id)
{
    for (size_t i = 0; i < link->view_count; i++)
        if (link->views[i].id == id)
            return &link->views[i];
    return NULL;
}

static xylem_status map(xylem_link *link, uint64_t id, const void **memory, size_t *bytes)
{
    const struct view *view = find_view(link, id);
    if (!view) {
        read_messages(link);
        view = find_view(link, id);
    }
    if (!view) {
        errno = link->error ? link->error : EPROTO;
        return fail_system(link->endpoint->services, "map the peer's memory");
    }
    *memory = view->memory;
    *bytes = view->bytes;
    return XYLEM_OK;
}

static void wake(xylem_link *link)
{
    if (link->socket >= 0)
        send(link->socket, "", 1, MSG_NOSIGNAL);
}

const xylem_transport shm_transport = {
    .size = sizeof(xylem_transport),
    .version = XYLEM_TRANSPORT_VERSION,
    .name = "shm",
    .open_device = open_device,
    .close_device = close_device,
    .reaches = reaches,
    .open_endpoint = open_endpoint,
    .close_endpoint = close_endpoint,
    .open_link = open_link,
    .connect = connect_link,
    .poll = poll_endpoint,
    .arm = arm,
    .share = share,
    .map = map,
    .wake = wake,
};
