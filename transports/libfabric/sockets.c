/* Adjusts a TCP provider's sockets. libfabric does not hand them out, so they are found by their addresses.
 */
#include "fabric.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

enum {
    GREETING_MICROSECONDS = 1000 /* a real peer's greeting comes in one segment */
};

struct name {
    struct sockaddr_storage address;
    size_t bytes;
};

/* Offers each of the process's descriptors to `visit`, and tells whether it took any. */
static bool visit_descriptors(bool (*visit)(int descriptor, void *subject), void *subject)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return false;
    bool found = false;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (entry->d_name[0] != '.')
            found |= visit((int)strtol(entry->d_name, NULL, 10), subject);
    closedir(folder);
    return found;
}

static bool same_name(const struct name *a, const struct name *b)
{
    return a->bytes == b->bytes && memcmp(&a->address, &b->address, a->bytes) == 0;
}

/* Of no bytes if the descriptor has none. */
static struct name name_of_socket(int descriptor, bool of_peer)
{
    struct name name = {.bytes = 0};
    struct sockaddr *address = (struct sockaddr *)&name.address;
    socklen_t bytes = sizeof name.address;
    if ((of_peer ? getpeername(descriptor, address, &bytes) : getsockname(descriptor, address, &bytes)) == 0)
        name.bytes = bytes;
    return name;
}

static bool is_bound_to(int descriptor, const struct name *name, bool listening)
{
    struct name own = name_of_socket(descriptor, false);
    int listens = 0;
    return same_name(&own, name) &&
           getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) == 0 &&
           (listens != 0) == listening;
}

static bool visit_with_name(struct fid_pep *listener, bool (*visit)(int descriptor, void *name))
{
    struct name name = {.bytes = sizeof name.address};
    return fi_getname(&listener->fid, &name.address, &name.bytes) == 0 && visit_descriptors(visit, &name);
}

/* The providers read a caller's greeting with a blocking call, so half a greeting would stop this rank.
 * Accepted sockets inherit a time limit from the listening one. */
static bool guard_listener(int descriptor, void *name)
{
    if (!is_bound_to(descriptor, name, true))
        return false;
    struct timeval limit = {.tv_usec = GREETING_MICROSECONDS};
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return true;
}

void sockets_guard_listener(struct fid_pep *listener)
{
    visit_with_name(listener, guard_listener);
}

static bool cut_off_caller(int descriptor, void *name)
{
    if (!is_bound_to(descriptor, name, false))
        return false;
    shutdown(descriptor, SHUT_RDWR);
    return true;
}

bool sockets_cut_off_callers(struct fid_pep *listener)
{
    return visit_with_name(listener, cut_off_caller);
}

static bool belongs_to(const xylem_link *link, const struct name *own, const struct name *peer)
{
    struct name near = {.bytes = sizeof near.address}, far = near;
    return fi_getpeer(link->ep, &far.address, &far.bytes) == 0 && same_name(&far, peer) &&
           fi_getname(&link->ep->fid, &near.address, &near.bytes) == 0 && same_name(&near, own);
}

static bool mark_if_new(int descriptor, void *subject)
{
    const xylem_endpoint *endpoint = subject;
    if (fcntl(descriptor, F_GETFD) != 0)
        return false;
    struct name peer = name_of_socket(descriptor, true), own = name_of_socket(descriptor, false);
    for (xylem_link *link = endpoint->links; link && peer.bytes; link = link->next)
        if (link->has_new_socket && link->ep && belongs_to(link, &own, &peer)) {
            link->has_new_socket = false;
            return fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0;
        }
    return false;
}

/* A program that a rank starts would otherwise hold its connections open after its death. */
void sockets_close_on_exec(xylem_endpoint *endpoint)
{
    visit_descriptors(mark_if_new, endpoint);
    for (xylem_link *link = endpoint->links; link; link = link->next)
        link->has_new_socket = false;
}
