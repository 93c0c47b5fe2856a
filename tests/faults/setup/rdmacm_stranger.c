/* Calls the rdmacm listener at ADDRESS PORT with no secret, a wrong one and an HTTP line.
 * Succeeds if the listener itself turns each away and says nothing. */
#include <errno.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum {
    RESOLVE_TIMEOUT_MS = 10000,
    REJECTED_BY_LISTENER = 28, /* and not by the kernel, for want of one */
    ANY_QUEUE_PAIR = 0x4000
};

static bool is_bare_rejection(const struct rdma_cm_event *event)
{
    if (!event || event->event != RDMA_CM_EVENT_REJECTED || event->status != REJECTED_BY_LISTENER)
        return false;
    const uint8_t *data = event->param.conn.private_data;
    for (size_t i = 0; data && i < event->param.conn.private_data_len; i++)
        if (data[i])
            return false;
    return true;
}

static bool is_turned_away(struct sockaddr *listener, const char *greeting, uint32_t queue_pair)
{
    struct rdma_conn_param request = {
        .private_data = greeting, .private_data_len = (uint8_t)strlen(greeting), .qp_num = queue_pair};
    struct rdma_cm_id *id;
    if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) != 0)
        return false;
    bool refused = rdma_resolve_addr(id, NULL, listener, RESOLVE_TIMEOUT_MS) == 0 &&
                   rdma_resolve_route(id, RESOLVE_TIMEOUT_MS) == 0 && rdma_connect(id, &request) != 0 &&
                   is_bare_rejection(id->event);
    printf("\"%s\": %s\n", greeting, refused ? "turned away" : strerror(errno));
    rdma_destroy_id(id);
    return refused;
}

int main(int argc, char **argv)
{
    static const char *const greetings[] = {"", "sixteen letters.", "GET / HTTP/1.1\r\n\r\n"};
    struct addrinfo *listener;
    if (argc != 3 || getaddrinfo(argv[1], argv[2], &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &listener))
        return 2;
    bool refused = true;
    for (uint32_t i = 0; i < sizeof greetings / sizeof *greetings; i++)
        refused &= is_turned_away(listener->ai_addr, greetings[i], ANY_QUEUE_PAIR + i);
    freeaddrinfo(listener);
    return !refused;
}
