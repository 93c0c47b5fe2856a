/* Carries the mock's work requests between the ranks of a job, over Unix sockets in the job's folder.
 *
 * A request is delivered before its post returns, by a thread of the receiver's that stands for the adapter.
 * One that a real fabric would drop is never completed. */
#include "mock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MOST_RANKS = 64,
    RANK_SHIFT = 16, /* in a queue pair's number */
    DROPPED = UINT8_MAX
};

struct packet {
    uint32_t queue_pair, fabric, ece_options;
    uint16_t lid;
    uint32_t opcode, immediate, key, bytes;
    uint64_t address;
};

static const char *job_folder;
static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;
static int connections[MOST_RANKS];

static struct sockaddr_un address_of(unsigned rank)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/wire%u", job_folder, rank);
    return address;
}

static bool receive_all(int connection, void *data, size_t bytes)
{
    return bytes == 0 || recv(connection, data, bytes, MSG_WAITALL) == (ssize_t)bytes;
}

static bool send_all(int connection, const void *data, size_t bytes)
{
    return bytes == 0 || send(connection, data, bytes, MSG_NOSIGNAL) == (ssize_t)bytes;
}

static struct mock_queue_pair *find_listening(const struct packet *packet)
{
    struct mock_queue_pair *found = mock.queue_pairs;
    while (found && found->qp.qp_num != packet->queue_pair)
        found = found->next;
    if (!found || found->qp.state != IBV_QPS_RTS || found->ece_options != packet->ece_options)
        return NULL;
    const struct mock_adapter *adapter = mock_adapter_of(found->qp.context);
    bool is_addressed =
        adapter->port.link_layer == IBV_LINK_LAYER_ETHERNET || adapter->port.lid == packet->lid;
    return is_addressed && adapter->fabric == packet->fabric ? found : NULL;
}

/* Returns the sender's status, or DROPPED. */
static uint8_t land(const struct packet *packet, const uint8_t *payload)
{
    struct mock_queue_pair *target = find_listening(packet);
    if (!target)
        return DROPPED;
    if (packet->bytes) {
        uint8_t *memory = mock_find_memory(target->qp.pd, packet->key, packet->address, packet->bytes,
                                           IBV_ACCESS_REMOTE_WRITE);
        if (!memory)
            return IBV_WC_REM_ACCESS_ERR;
        memcpy(memory, payload, packet->bytes);
    }
    if (packet->opcode == IBV_WR_RDMA_WRITE)
        return IBV_WC_SUCCESS;
    if (target->receives == 0)
        return IBV_WC_RNR_RETRY_EXC_ERR;
    target->receives--;
    mock_push_completion(
        target->qp.recv_cq,
        (struct ibv_wc){.wr_id = target->receive_id,
                        .opcode = packet->opcode == IBV_WR_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
                        .imm_data = packet->immediate});
    return IBV_WC_SUCCESS;
}

static bool serve_packet(int connection)
{
    struct packet packet;
    uint8_t *payload = receive_all(connection, &packet, sizeof packet) ? malloc(packet.bytes + 1UL) : NULL;
    bool has_come = payload && receive_all(connection, payload, packet.bytes);
    pthread_mutex_lock(&mock_lock);
    uint8_t status = has_come ? land(&packet, payload) : DROPPED;
    pthread_mutex_unlock(&mock_lock);
    free(payload);
    return has_come && send_all(connection, &status, 1);
}

static void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0 || pthread_detach(thread) != 0)
        abort();
}

/* Each thread takes one connection, and leaves the listener to a new one. */
static void *serve(void *listener)
{
    int connection = accept(*(int *)listener, NULL, NULL);
    if (connection >= 0)
        start_thread(serve, listener);
    while (serve_packet(connection))
        continue;
    return NULL;
}

static uint8_t carry(const struct packet *packet, const void *payload)
{
    unsigned rank = packet->queue_pair >> RANK_SHIFT;
    struct sockaddr_un address = address_of(rank);
    uint8_t status;
    pthread_mutex_lock(&sending);
    int *connection = &connections[rank];
    if (!*connection) {
        *connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        (void)!connect(*connection, (struct sockaddr *)&address, sizeof address);
    }
    if (!send_all(*connection, packet, sizeof *packet) || !send_all(*connection, payload, packet->bytes) ||
        !receive_all(*connection, &status, 1))
        status = DROPPED;
    pthread_mutex_unlock(&sending);
    return status;
}

/* Only a port's last GID is this host's. The ones before it belong to other containers. */
static bool can_be_answered(const struct mock_queue_pair *queue_pair)
{
    const struct mock_adapter *adapter = mock_adapter_of(queue_pair->qp.context);
    unsigned next = queue_pair->receiving.ah_attr.grh.sgid_index + 1U;
    return adapter->fabric && (next == MOCK_GIDS || !adapter->gids[next]);
}

static uint8_t send_request(struct mock_queue_pair *queue_pair, const struct ibv_send_wr *request)
{
    struct mock_adapter *adapter = mock_adapter_of(queue_pair->qp.context);
    struct ibv_sge piece = request->num_sge ? *request->sg_list : (struct ibv_sge){0};
    bool is_inline = request->send_flags & IBV_SEND_INLINE && !mock.ignores_inline;
    pthread_mutex_lock(&mock_lock);
    const void *source = (const void *)(uintptr_t)piece.addr; /* NOLINT(performance-no-int-to-ptr) */
    if (!is_inline)
        source = mock_find_memory(queue_pair->qp.pd, piece.lkey, piece.addr, piece.length, 0);
    pthread_mutex_unlock(&mock_lock);
    if (piece.length && !source)
        return IBV_WC_LOC_PROT_ERR;
    if (queue_pair->is_stuck || !can_be_answered(queue_pair))
        return DROPPED;
    adapter->bytes_sent += piece.length;
    adapter->plain_writes += request->opcode == IBV_WR_RDMA_WRITE;
    struct packet packet = {queue_pair->receiving.dest_qp_num,
                            adapter->fabric,
                            queue_pair->ece_options,
                            queue_pair->receiving.ah_attr.dlid,
                            request->opcode,
                            request->imm_data,
                            request->wr.rdma.rkey,
                            piece.length,
                            request->wr.rdma.remote_addr};
    return carry(&packet, source);
}

static void transmit(struct mock_queue_pair *queue_pair, const struct ibv_send_wr *request)
{
    uint8_t status = send_request(queue_pair, request);
    queue_pair->is_stuck |= status != IBV_WC_SUCCESS;
    if (status == DROPPED || (status == IBV_WC_SUCCESS && !(request->send_flags & IBV_SEND_SIGNALED)))
        return;
    pthread_mutex_lock(&mock_lock);
    mock_push_completion(
        queue_pair->qp.send_cq,
        (struct ibv_wc){.wr_id = request->wr_id, .status = status, .opcode = IBV_WC_RDMA_WRITE});
    pthread_mutex_unlock(&mock_lock);
}

void mock_join_wire(const char *folder, unsigned rank)
{
    static int listener;
    job_folder = folder;
    mock.last_queue_pair_number = rank << RANK_SHIFT;
    mock.transmit = transmit;
    struct sockaddr_un address = address_of(rank);
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (rank >= MOST_RANKS || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, MOST_RANKS) != 0)
        abort();
    start_thread(serve, &listener);
}
