/* plugin-stream PLUGIN ROUNDS BYTES...: streams messages over loopback TCP, through the NCCL plugin and
 * through a bare socket in turn. For each size and round, it prints the size and the bytes a second of each
 * way. */
#include "../../tests/nccl/harness.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    STEPS = 8, /* that NCCL keeps under way, each in a buffer of its own */
    BYTES_A_TURN = 512 << 20
};

enum way {
    PLUGIN,
    BLOCKING_SOCKET,
    POLLED_SOCKET,
    WAYS
};

static char **arguments;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int open_bare_socket(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *any = (struct sockaddr *)&address;
    int own = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(own >= 0);
    if (side == SENDER) {
        hear(&address, sizeof address);
        CHECK(connect(own, any, sizeof address) == 0);
        CHECK(setsockopt(own, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
        return own;
    }
    CHECK(bind(own, any, sizeof address) == 0 && listen(own, 1) == 0);
    CHECK(getsockname(own, any, &(socklen_t){sizeof address}) == 0);
    tell(&address, sizeof address);
    return accept(own, NULL, NULL);
}

static void stream_through_socket(int socket, int flags, uint8_t *data, size_t bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (uint8_t *next = data + i % STEPS * bytes, *end = next + bytes; next < end;) {
            ssize_t moved = side == SENDER ? send(socket, next, (size_t)(end - next), flags)
                                           : recv(socket, next, (size_t)(end - next), flags);
            next += moved > 0 ? moved : 0;
        }
}

static void stream_through_plugin(void *connection, void *memory, uint8_t *data, size_t bytes, size_t count)
{
    void *requests[STEPS];
    for (size_t i = 0; i < count + STEPS; i++) {
        if (i >= STEPS)
            CHECK(await(requests[i % STEPS]) == bytes);
        if (i < count)
            requests[i % STEPS] = post(connection, data + i % STEPS * bytes, bytes, memory);
    }
}

static void time_size(void *connection, int socket, size_t bytes, long rounds)
{
    uint8_t *data = allocate(STEPS * bytes);
    fill(data, STEPS * bytes, 0);
    void *memory = register_memory(connection, data, STEPS * bytes);
    size_t count = larger(STEPS, BYTES_A_TURN / larger(bytes, 64 * KIB));
    for (long round = -1; round < rounds; round++) {
        double seconds[WAYS];
        for (long turn = round + 1; turn <= round + WAYS; turn++) {
            enum way way = turn % WAYS;
            meet();
            double start = now();
            if (way != PLUGIN)
                stream_through_socket(socket, way == POLLED_SOCKET ? MSG_DONTWAIT : 0, data, bytes, count);
            else
                stream_through_plugin(connection, memory, data, bytes, count);
            meet();
            seconds[way] = now() - start;
        }
        double total = (double)(count * bytes);
        if (side == SENDER && round >= 0)
            printf("%zu %.0f %.0f %.0f\n", bytes, total / seconds[PLUGIN], total / seconds[BLOCKING_SOCKET],
                   total / seconds[POLLED_SOCKET]);
    }
    OK(net.deregister_memory(connection, memory));
    free(data);
}

static void time_sizes(void)
{
    start();
    void *connection = open_connection(SENDER, 0);
    int socket = open_bare_socket();
    for (char **size = arguments + 3; *size; size++)
        time_size(connection, socket, strtoul(*size, NULL, 10), strtol(arguments[2], NULL, 10));
    close_connection(SENDER, connection);
}

int main(int argc, char **argv)
{
    arguments = argv;
    setenv("XYLEM_TRANSPORT", "libfabric", 1);
    setenv("XYLEM_PROVIDER", "tcp", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    return argc > 3 && passes_on_this_host(argv[1], 11, &(struct test_case){NAMED(time_sizes)}) ? 0 : 1;
}
