/* NCCL's entry points: they check arguments, and turn a failure into NCCL's code and log line. */
#include "caretaker.h"
#include "meeting.h"
#include "protocols.h"
#include "registration.h"
#include "util/numbers.h"

#include <limits.h>
#include <stdlib.h>

enum {
    MOST_CONNECTIONS = 65536,
    LONGEST_MESSAGE = 1 << 30 /* NCCL splits longer ones; `test` must report the length as an int */
};

static _Atomic nccl_logger logger;
static const struct host *_Atomic host;

static nccl_result answer(xylem_status status)
{
    if (status == XYLEM_OK)
        return NCCL_OK;
    nccl_logger write_line = logger;
    if (write_line)
        write_line(NCCL_LEVEL_WARN, ~0UL, "xylem", 0, "NET/xylem: %s", error_latest());
    switch (status) {
    case XYLEM_ERR_ARGUMENT:
        return NCCL_INVALID_ARGUMENT;
    case XYLEM_ERR_MISMATCH:
        return NCCL_INVALID_USAGE;
    case XYLEM_ERR_PEER_LOST:
    case XYLEM_ERR_TRANSPORT:
    case XYLEM_ERR_TIMEOUT:
        return NCCL_REMOTE_ERROR;
    default:
        return NCCL_SYSTEM_ERROR;
    }
}

#define INFORM(write_line, ...)                                                                              \
    (write_line)(NCCL_LEVEL_INFO, NCCL_TOPIC_INIT | NCCL_TOPIC_NET, "xylem", 0, "NET/xylem: " __VA_ARGS__)

static void introduce_device(nccl_logger write_line, int index)
{
    const struct device *device = host->route.devices[index];
    const struct adapter *adapter = &host->adapters[index];
    INFORM(write_line, "version %s, device %d is %s over %s, %s", xylem_version(), index, device->info.name,
           device->transport->name,
           adapter->memory_kinds == NCCL_HOST_MEMORY ? "host memory only" : "with GPUDirect");
    if (!(adapter->memory_kinds & NCCL_DMA_BUF))
        INFORM(write_line, "%s has no GPUDirect by dma-buf: %s", device->info.name,
               adapter->why_no_dma_buf.text);
    if (!(adapter->memory_kinds & NCCL_GPU_MEMORY))
        INFORM(write_line, "%s has no GPUDirect by address: %s", device->info.name,
               adapter->why_no_peer_memory.text);
}

static nccl_result init(nccl_logger write_line)
{
    logger = write_line;
    const struct host *opened;
    xylem_status status = host_open(&opened);
    if (status != XYLEM_OK)
        return answer(status);
    host = opened;
    for (int i = 0; write_line && i < (int)opened->route.device_count; i++)
        introduce_device(write_line, i);
    if (protocols_turn_ll128_off() && write_line)
        INFORM(write_line, "adding ^LL128 to NCCL_PROTO, since that protocol needs bytes to land in order");
    return NCCL_OK;
}

/* A context holds nothing. Its address marks what its communicator has opened. */
static nccl_result init_v11(void **context, uint64_t communicator, void *config, nccl_logger write_line,
                            void *profiler)
{
    (void)communicator, (void)config, (void)profiler;
    nccl_result result = init(write_line);
    if (result == NCCL_OK && !(*context = malloc(1)))
        return answer(fail_no_memory("a communicator"));
    return result;
}

/* After an abort, NCCL leaves open whatever it had not finished setting up. A connection with memory is
 * spared, since NCCL 2.28.3 calls this while a communicator that shares them is still running. */
static nccl_result finalize(void *context)
{
    if (!context)
        return NCCL_OK;
    meetings_abandon(context);
    for (struct connection *connection; (connection = caretaker_find_unused(context));)
        connection_close(connection);
    free(context);
    return NCCL_OK;
}

static nccl_result count_devices(int *count)
{
    *count = host ? (int)host->route.device_count : 0;
    return NCCL_OK;
}

static xylem_status check_device(int index)
{
    if (!host || index < 0 || index >= (int)host->route.device_count)
        return fail(XYLEM_ERR_ARGUMENT, "there is no device %d", index);
    return XYLEM_OK;
}

static nccl_result describe_v11(int index, struct nccl_properties_v11 *properties)
{
    if (check_device(index) != XYLEM_OK)
        return answer(XYLEM_ERR_ARGUMENT);
    const xylem_device_info *info = &host->route.devices[index]->info;
    const struct adapter *adapter = &host->adapters[index];
    /* The latency stays 0. NCCL chooses algorithms by it, and does not check that all ranks have the same. */
    *properties = (struct nccl_properties_v11){.name = info->name,
                                               .pci_path = adapter->pci_path,
                                               .guid = adapter->guid,
                                               .memory_kinds = adapter->memory_kinds,
                                               .megabits = (int)(info->bandwidth * 8 / 1e6),
                                               .most_connections = MOST_CONNECTIONS,
                                               .most_grouped_receives = 1,
                                               .part_count = 1,
                                               .parts = {index},
                                               .longest_message = LONGEST_MESSAGE,
                                               .longest_collective = LONGEST_MESSAGE,
                                               .most_grouped_requests = 1};
    return NCCL_OK;
}

static nccl_result describe_v8(int index, struct nccl_properties_v8 *properties)
{
    struct nccl_properties_v11 all;
    nccl_result result = describe_v11(index, &all);
    if (result == NCCL_OK)
        *properties = (struct nccl_properties_v8){.name = all.name,
                                                  .pci_path = all.pci_path,
                                                  .guid = all.guid,
                                                  .memory_kinds = all.memory_kinds,
                                                  .megabits = all.megabits,
                                                  .most_connections = all.most_connections,
                                                  .most_grouped_receives = all.most_grouped_receives};
    return result;
}

/* Not at init, since a job that stays on one host may use any protocol. */
static xylem_status check_may_connect(const void *context, int index)
{
    TRY(check_device(index));
    return protocols_check(context == NULL);
}

static nccl_result listen_v11(void *context, int index, void *handle, void **out)
{
    struct listener *listener = NULL;
    xylem_status status = check_may_connect(context, index);
    if (status == XYLEM_OK)
        status = listener_open((struct origin){host, context, index}, handle, &listener);
    *out = listener;
    return answer(status);
}

static nccl_result listen_v8(int index, void *handle, void **out)
{
    return listen_v11(NULL, index, handle, out);
}

static nccl_result connect_v11(void *context, int index, void *handle, void **out, void **offload)
{
    (void)offload;
    struct connection *connection = NULL;
    xylem_status status = check_may_connect(context, index);
    if (status == XYLEM_OK)
        status = dial((struct origin){host, context, index}, handle, &connection);
    *out = connection;
    return answer(status);
}

static nccl_result connect_v8(int index, void *handle, void **out, void **offload)
{
    return connect_v11(NULL, index, handle, out, offload);
}

static nccl_result accept_caller(void *listener, void **out, void **offload)
{
    (void)offload;
    struct connection *connection;
    xylem_status status = listener_accept(listener, &connection);
    *out = connection;
    return answer(status);
}

static struct keyed_list *leases_of(struct connection *connection)
{
    return &connection->leases;
}

static xylem_status register_gpu_memory(struct connection *connection, const xylem_gpu_memory *gpu,
                                        struct region **region)
{
    const struct adapter *adapter = &host->adapters[connection->origin.device];
    bool is_dma_buf = gpu->access == XYLEM_GPU_BY_DMA_BUF;
    if (!(adapter->memory_kinds & (is_dma_buf ? NCCL_DMA_BUF : NCCL_GPU_MEMORY)))
        return fail(XYLEM_ERR_UNSUPPORTED, "%s has no GPUDirect by %s: %s",
                    origin_device(connection->origin)->info.name, is_dma_buf ? "dma-buf" : "address",
                    is_dma_buf ? adapter->why_no_dma_buf.text : adapter->why_no_peer_memory.text);
    TRY(registration_acquire(&connection->leases, gpu->address, gpu->bytes, gpu, region));
    xylem_status status = connection_pin(connection, *region);
    if (status != XYLEM_OK) {
        registration_release(&connection->leases, *region);
        *region = NULL;
    }
    return status;
}

static nccl_result register_dma_buf(void *connection, void *data, size_t bytes, int kind, uint64_t offset,
                                    int dma_buf, void **memory)
{
    xylem_gpu_memory gpu = {.size = sizeof gpu,
                            .access = dma_buf < 0 ? XYLEM_GPU_BY_ADDRESS : XYLEM_GPU_BY_DMA_BUF,
                            .dma_buf = dma_buf,
                            .offset = offset,
                            .address = data,
                            .bytes = bytes};
    struct region *region = NULL;
    xylem_status status = kind == NCCL_HOST_MEMORY
                              ? registration_acquire(leases_of(connection), data, bytes, NULL, &region)
                              : register_gpu_memory(connection, &gpu, &region);
    *memory = region;
    return answer(status);
}

static nccl_result register_memory(void *connection, void *data, size_t bytes, int kind, void **memory)
{
    return register_dma_buf(connection, data, bytes, kind, 0, -1, memory);
}

static nccl_result deregister_memory(void *connection, void *memory)
{
    if (memory) {
        connection_leave_region(connection, memory);
        registration_release(leases_of(connection), memory);
    }
    return NCCL_OK;
}

static nccl_result post(void *connection, void *data, size_t bytes, void *memory, void **out)
{
    struct request *request;
    xylem_status status = connection_post(connection, data, bytes, memory, &request);
    *out = request;
    return answer(status);
}

/* Tags only tell apart the buffers of a grouped receive, and none is offered. */
static nccl_result send_v11(void *connection, void *data, size_t bytes, int tag, void *memory, void *profile,
                            void **request)
{
    (void)tag, (void)profile;
    *request = NULL;
    if (bytes > INT_MAX)
        return answer(fail(XYLEM_ERR_ARGUMENT, "a message must have from 0 to %d bytes", INT_MAX));
    return post(connection, data, bytes, memory, request);
}

static nccl_result send_v8(void *connection, void *data, int bytes, int tag, void *memory, void **request)
{
    return send_v11(connection, data, (size_t)bytes, tag, memory, NULL, request);
}

/* NCCL may pass a mark in *request to say that it needs no completion. It tests the request all the same. */
static nccl_result receive_v11(void *connection, int count, void **data, size_t *bytes, int *tags,
                               void **memories, void **profiles, void **request)
{
    (void)tags, (void)profiles;
    *request = NULL;
    if (count != 1)
        return answer(fail(XYLEM_ERR_ARGUMENT, "a receive takes one buffer, not %d", count));
    if (bytes[0] > PTRDIFF_MAX)
        return answer(fail(XYLEM_ERR_ARGUMENT, "a receive cannot have a negative length"));
    return post(connection, data[0], smaller(bytes[0], INT_MAX), memories ? memories[0] : NULL, request);
}

static nccl_result receive_v8(void *connection, int count, void **data, int *bytes, int *tags,
                              void **memories, void **request)
{
    size_t room = count > 0 ? (size_t)bytes[0] : 0;
    return receive_v11(connection, count, data, &room, tags, memories, NULL, request);
}

/* It takes one read across the bus, so it is done here and leaves no request. Host memory needs none. */
static nccl_result flush(void *connection, int count, void **data, int *bytes, void **memories,
                         void **request)
{
    *request = NULL;
    for (int i = 0; i < count; i++)
        if (bytes[i] > 0 && region_is_on_gpu(memories[i]))
            return answer(connection_flush(connection, memories[i], data[i]));
    return NCCL_OK;
}

static nccl_result test(void *request, int *done, int *bytes)
{
    bool finished;
    size_t length;
    xylem_status status = connection_test(request, &finished, &length);
    *done = finished;
    if (finished && bytes)
        *bytes = (int)length;
    return answer(status);
}

static nccl_result close_connection(void *connection)
{
    if (connection)
        connection_close(connection);
    return NCCL_OK;
}

static nccl_result close_listener(void *listener)
{
    if (listener)
        listener_close(listener);
    return NCCL_OK;
}

const struct nccl_net_v8 ncclNetPlugin_v8 = {
    .name = "xylem",
    .init = init,
    .count_devices = count_devices,
    .describe = describe_v8,
    .listen = listen_v8,
    .connect = connect_v8,
    .accept = accept_caller,
    .register_memory = register_memory,
    .register_dma_buf = register_dma_buf,
    .deregister_memory = deregister_memory,
    .send = send_v8,
    .receive = receive_v8,
    .flush = flush,
    .test = test,
    .close_sender = close_connection,
    .close_receiver = close_connection,
    .close_listener = close_listener,
};

const struct nccl_net_v11 ncclNetPlugin_v11 = {
    .name = "xylem",
    .init = init_v11,
    .count_devices = count_devices,
    .describe = describe_v11,
    .listen = listen_v11,
    .connect = connect_v11,
    .accept = accept_caller,
    .register_memory = register_memory,
    .register_dma_buf = register_dma_buf,
    .deregister_memory = deregister_memory,
    .send = send_v11,
    .receive = receive_v11,
    .flush = flush,
    .test = test,
    .close_sender = close_connection,
    .close_receiver = close_connection,
    .close_listener = close_listener,
    .finalize = finalize,
};
