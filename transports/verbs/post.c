/* Posts work requests: chains of writes, the receives that their notifications use up, and the goodbye. */
#include "verbs.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

/* An unsignalled send keeps its slot until a later one completes, so a full queue must hold a signalled one.
 */
enum {
    SIGNALS_PER_QUEUE = 4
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

static void add_to_chain(xylem_link *link, size_t index, const xylem_write *write, bool must_signal)
{
    bool signalled = must_signal || link->unsignalled >= link->send_capacity / SIGNALS_PER_QUEUE;
    bool is_inline = write->bytes <= link->max_inline;
    struct ibv_sge *piece = &link->endpoint->pieces[index];
    piece->addr = (uintptr_t)write->source;
    piece->length = (uint32_t)write->bytes;
    piece->lkey = is_inline ? 0 : ((const struct ibv_mr *)write->region)->lkey;

    struct ibv_send_wr *request = &link->endpoint->chain[index];
    request->wr_id = (uintptr_t)link;
    request->next = request + 1;
    request->sg_list = piece;
    request->num_sge = 1;
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->send_flags = (signalled ? IBV_SEND_SIGNALED : 0) | (is_inline ? IBV_SEND_INLINE : 0);
    request->imm_data = htonl(write->notification);
    request->wr.rdma.remote_addr = write->target.address;
    request->wr.rdma.rkey = (uint32_t)write->target.key;
    take_slot(link, write->context, signalled);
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
    size_t room = link->send_capacity - (link->posted - link->retired);
    if (count > room)
        count = room;
    if (count == 0 || link->state != LINK_UP)
        return 0;

    /* Sends complete in order, so one signal serves every write before it. */
    size_t last_awaited = count;
    for (size_t i = 0; i < count; i++) {
        if (!check_length(link, &writes[i]))
            return 0;
        if (writes[i].context)
            last_awaited = i;
    }
    for (size_t i = 0; i < count; i++)
        add_to_chain(link, i, &writes[i], i == last_awaited);
    link->endpoint->chain[count - 1].next = NULL;
    post_chain(link, link->endpoint->chain);
    return count;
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
