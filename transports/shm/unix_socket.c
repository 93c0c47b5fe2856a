/* Non-blocking Unix sockets in the abstract namespace, whose messages can carry a descriptor. */
#include "unix_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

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

    int result = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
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
    return sendmsg(socket, &message, MSG_NOSIGNAL) == (ssize_t)bytes;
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
    return received;
}
