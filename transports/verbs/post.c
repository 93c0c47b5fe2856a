/* Posts work requests: chains of writes, the receives that their notifications use up, and the goodbye. */
#include "verbs.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

/* An unsignalled send keeps its slot until a later one completes, so a full queue must hold a signalled one.
 */
enum {
    SIGNALS_PER_QUEUE = 4,
    LONGEST_UNSPREAD = 8192 /* below this, a second request costs more than other paths gain */
};

static void take_slot(xylem_link *link, void *context, bool signalled)
{
    link->slots[link->posted++ % SEND_SLOTS] = (struct send_slot){context, signalled};
    link->unsignalled = signalled ? 0 : link->unsignalled + 1;
    link->owed_written += context != NULL;
}

static void post_chain(xylem_link *link, struct ibv_send_wr *chain)
{
    struct ibv_send_wr *refused;
    int error = ibv_post_send(link->queue_pair, chain, &refused);
    if (error)
        link_fail(link, XYLEM_ERR_TRANSPORT, "the adapter refused a write: %s", strerror(error));
}

/* Returns the request, which is to have its opcode and its piece. */
static struct ibv_send_wr *add_request(xylem_link *link, size_t index, const xylem_write *write,
                                       void *context, bool must_signal)
{
    bool signalled = must_signal || link->unsignalled >= link->send_capacity / SIGNALS_PER_QUEUE;
    struct ibv_send_wr *request = &link->endpoint->chain[index];
    request->wr_id = (uintptr_t)link;
    request->next = request + 1;
    request->sg_list = &link->endpoint->pieces[index];
    request->num_sge = 0;
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->send_flags = signalled ? IBV_SEND_SIGNALED : 0;
    request->imm_data = htonl(write->notification);
    request->wr.rdma.remote_addr = write->target.address;
    request->wr.rdma.rkey = (uint32_t)write->target.key;
    take_slot(link, context, signalled);
    return request;
}

static void add_payload(struct ibv_send_wr *request, const xylem_write *write)
{
    const struct ibv_mr *region = (const struct ibv_mr *)write->region;
    request->num_sge = 1;
    request->send_flags |= region ? 0 : IBV_SEND_INLINE;
    *request->sg_list =
        (struct ibv_sge){(uintptr_t)write->source, (uint32_t)write->bytes, region ? region->lkey : 0};
}

/* Switches spread only plain writes over their paths, so such a write's notification follows by itself. */
static bool is_spread(const xylem_link *link, const xylem_write *write)
{
    return write->bytes > LONGEST_UNSPREAD && link->endpoint->device->routes_adaptively;
}

/* Returns the new length of the chain. */
static size_t add_to_chain(xylem_link *link, size_t length, const xylem_write *write, bool must_signal)
{
    if (!is_spread(link, write)) {
        add_payload(add_request(link, length, write, write->context, must_signal), write);
        return length + 1;
    }
    struct ibv_send_wr *plain = add_request(link, length, write, NULL, false);
    plain->opcode = IBV_WR_RDMA_WRITE;
    add_payload(plain, write);
    add_request(link, length + 1, write, write->context, must_signal);
    return length + 2;
}

static bool check_length(xylem_link *link, const xylem_write *write)
{
    uint32_t limit = write->context && write->region ? link->endpoint->device->max_write : link->max_inline;
    if (write->bytes > limit)
        link_fail(link, XYLEM_ERR_TRANSPORT, "a write of %" PRIu64 " bytes is over the limit of %" PRIu32,
                  write->bytes, limit);
    return write->bytes <= limit;
}

size_t post_writes(xylem_link *link, const xylem_write *writes, size_t count)
{
    if (link->state != LINK_UP)
        return 0;
    /* Sends complete in order, so one signal serves every write before it. */
    size_t room = link->send_capacity - (link->posted - link->retired), accepted = 0, last_awaited = count;
    for (size_t needed = 0; accepted < count && (needed += 1U + is_spread(link, &writes[accepted])) <= room;
         accepted++) {
        if (!check_length(link, &writes[accepted]))
            return 0;
        if (writes[accepted].context)
            last_awaited = accepted;
    }
    if (accepted == 0)
        return 0;
    size_t length = 0;
    for (size_t i = 0; i < accepted; i++)
        length = add_to_chain(link, length, &writes[i], i == last_awaited);
    link->endpoint->chain[length - 1].next = NULL;
    post_chain(link, link->endpoint->chain);
    return accepted;
}

/* An empty send, which nothing else uses. */
void post_goodbye(xylem_link *link)
{
    struct ibv_send_wr request = {
        .wr_id = (uintptr_t)link, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    take_slot(link, NULL, true);
    post_chain(link, &request);
}

/* A receive needs no buffer: the payload goes where the write says. */
int post_receives(xylem_link *link, uint32_t count)
{
    struct ibv_recv_wr chain[RECEIVE_CHAIN], *refused;
    for (size_t i = 0; i < RECEIVE_CHAIN; i++)
        chain[i] = (struct ibv_recv_wr){.wr_id = (uintptr_t)link, .next = &chain[i + 1]};
    chain[RECEIVE_CHAIN - 1].next = NULL;

    int error = 0;
    for (uint32_t length; count > 0 && !error; count -= length) {
        length = count < RECEIVE_CHAIN ? count : RECEIVE_CHAIN;
        error = ibv_post_recv(link->queue_pair, &chain[RECEIVE_CHAIN - length], &refused);
    }
    return error;
}
