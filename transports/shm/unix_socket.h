/* Non-blocking Unix sockets in the abstract namespace, whose messages can carry a descriptor.
 * Calls fail with -1 or false, and errno. */
#ifndef XYLEM_UNIX_SOCKET_H
#define XYLEM_UNIX_SOCKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

int unix_bind(int type, uint64_t name);
int unix_connect(int type, uint64_t name);

/* `passed` is -1 for none. */
bool unix_send(int socket, const void *data, size_t bytes, int passed);
ssize_t unix_receive(int socket, void *data, size_t bytes, int *passed);

#endif
