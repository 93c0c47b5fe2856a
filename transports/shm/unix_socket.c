/* Non-blocking Unix sockets in the abstract namespace, whose messages can carry a descriptor. */
#include "unix_socket.h"

#include "../common/streams.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SEND_TRIES = 8 /* another thread may put the limit back at the wrong moment */
};

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static int open_named(int type, uint64_t name, bool bound)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int letters = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "xylem-%016" PRIx64, name);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)letters);
    const struct sockaddr *generic = (const struct sockaddr *)&address;

    int result = kept_off_streams(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (result < 0 || (bound ? bind(result, generic, length) : connect(result, generic, length)) == 0)
        return result;
    int cause = errno;
    close(result);
    errno = cause;
    return -1;
}

int unix_bind(int type, uint64_t name)
{
    return open_named(type, name, true);
}

int unix_connect(int type, uint64_t name)
{
    return open_named(type, name, false);
}

/* The kernel counts the unread descriptors of all of a user's processes against the sender's `ulimit -n`, and
 * some dozens of ranks exceed the usual 1,024. To wait instead would be to wait for a late peer. */
static ssize_t send_up_to_hard_limit(int socket, const struct msghdr *message)
{
    struct rlimit usual;
    bool raised = getrlimit(RLIMIT_NOFILE, &usual) == 0 && usual.rlim_cur < usual.rlim_max &&
                  setrlimit(RLIMIT_NOFILE, &(struct rlimit){usual.rlim_max, usual.rlim_max}) == 0;
    ssize_t sent = sendmsg(socket, message, MSG_NOSIGNAL);
    int cause = errno;
    if (raised)
        setrlimit(RLIMIT_NOFILE, &usual);
    errno = cause;
    return sent;
}

bool unix_send(int socket, const void *data, size_t bytes, int passed)
{
    union descriptor_space space = {.bytes = {0}};
    struct iovec body = {(void *)data, bytes};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (passed >= 0) {
        space.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(space.bytes + CMSG_LEN(0), &passed, sizeof passed);
        message.msg_control = &space;
        message.msg_controllen = sizeof space;
    }
    ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    for (int i = 0; i < SEND_TRIES && sent < 0 && errno == ETOOMANYREFS; i++)
        sent = send_up_to_hard_limit(socket, &message);
    return sent == (ssize_t)bytes;
}

ssize_t unix_receive(int socket, void *data, size_t bytes, int *passed)
{
    union descriptor_space space = {.bytes = {0}};
    struct iovec body = {data, bytes};
    /* The exact length, since padding would make room for a second descriptor. */
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = CMSG_LEN(sizeof *passed)};
    ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    *passed = -1;
    if (received >= 0 && space.header.cmsg_type == SCM_RIGHTS &&
        space.header.cmsg_len == CMSG_LEN(sizeof *passed))
        memcpy(passed, space.bytes + CMSG_LEN(0), sizeof *passed);
    *passed = kept_off_streams(*passed);
    return received;
}
