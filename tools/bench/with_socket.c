/* The timing loop's adapter for a bare TCP stream between two ranks: the least that an all-reduce can do. */
#include "library.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DIALS = 1000,
    MICROSECONDS_BETWEEN_DIALS = 10000
};

static int stream;

static struct sockaddr_in root_address(void)
{
    const char *given = getenv("XYLEM_ROOT");
    char *root = given ? strdup(given) : NULL, *port = root ? strchr(root, ':') : NULL;
    if (!port)
        errx(EXIT_FAILURE, "XYLEM_ROOT is not an address and a port");
    *port++ = '\0';
    struct sockaddr_in address = {AF_INET, htons((uint16_t)strtol(port, NULL, 10)),
                                  .sin_addr = {inet_addr(root)}};
    free(root);
    return address;
}

void library_start(int *rank, int *ranks)
{
    struct sockaddr_in address = root_address();
    const char *number = getenv("XYLEM_RANK");
    *rank = number && strcmp(number, "0") != 0;
    *ranks = 2;
    int own = stream = socket(AF_INET, SOCK_STREAM, 0);
    if (own < 0)
        err(EXIT_FAILURE, "socket");
    if (*rank == 0 && (bind(own, (struct sockaddr *)&address, sizeof address) != 0 || listen(own, 1) != 0 ||
                       (stream = accept(own, NULL, NULL)) < 0))
        err(EXIT_FAILURE, "cannot accept rank 1");
    for (int dials = 0; *rank && connect(own, (struct sockaddr *)&address, sizeof address) != 0; dials++) {
        if (dials == DIALS)
            err(EXIT_FAILURE, "cannot reach rank 0");
        usleep(MICROSECONDS_BETWEEN_DIALS);
    }
    setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void library_stop(void)
{
    close(stream);
}

void *library_alloc(size_t bytes)
{
    return malloc(bytes);
}

void library_free(void *memory)
{
    free(memory);
}

static size_t moved(ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EAGAIN))
        err(EXIT_FAILURE, "the stream broke");
    return result < 0 ? 0 : (size_t)result;
}

/* With `sums`, it adds its own floats to those that have come while it waits for the rest. */
static void exchange(const void *in, void *out, size_t bytes, float *sums)
{
    for (size_t sent = 0, received = 0, added = 0; sent < bytes || received < bytes;) {
        poll(&(struct pollfd){stream, (short)((sent < bytes ? POLLOUT : 0) | (received < bytes ? POLLIN : 0)),
                              0},
             1, -1);
        if (sent < bytes)
            sent += moved(send(stream, (const char *)in + sent, bytes - sent, MSG_DONTWAIT));
        if (received < bytes)
            received += moved(recv(stream, (char *)out + received, bytes - received, MSG_DONTWAIT));
        for (; sums && added < received / sizeof(float); added++)
            sums[added] += ((const float *)in)[added];
    }
}

void library_call(const struct call *call)
{
    if (call->collective != COLLECTIVE_ALLREDUCE || call->element != ELEMENT_FLOAT32)
        errx(EXIT_FAILURE, "a bare stream only adds float32");
    exchange(call->in, call->out, call->count * sizeof(float), call->out);
}

const char *library_algorithm(void)
{
    return "exchange";
}

double library_max(double value)
{
    double theirs = 0;
    exchange(&value, &theirs, sizeof value, NULL);
    return value > theirs ? value : theirs;
}
