/* Loads and calls the plugin as NCCL does, which also wraps older versions in its newest. */
#include "harness.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct nccl_net_v11 net;
void *context;
char last_warning[1024], information[8192];
static const struct nccl_net_v8 *old;

__attribute__((format(printf, 5, 6))) static void logger(int level, unsigned long topics, const char *file,
                                                         int line, const char *format, ...)
{
    CHECK(topics && file && line >= 0);
    va_list arguments;
    va_start(arguments, format);
    if (level == NCCL_LEVEL_WARN)
        vsnprintf(last_warning, sizeof last_warning, format, arguments);
    else
        vsnprintf(information + strlen(information), sizeof information - strlen(information), format,
                  arguments);
    va_end(arguments);
}

/* NOLINTBEGIN(misc-unused-parameters): version 8 has no use for them */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
static nccl_result old_init(void **out, uint64_t communicator, void *config, nccl_logger log, void *profiler)
{
    return old->init(log);
}

static nccl_result old_describe(int device, struct nccl_properties_v11 *properties)
{
    struct nccl_properties_v8 few = {0};
    nccl_result result = old->describe(device, &few);
    *properties = (struct nccl_properties_v11){.name = few.name,
                                               .pci_path = few.pci_path,
                                               .guid = few.guid,
                                               .memory_kinds = few.memory_kinds,
                                               .megabits = few.megabits,
                                               .microseconds = few.microseconds,
                                               .most_connections = few.most_connections,
                                               .most_grouped_receives = few.most_grouped_receives,
                                               .offload_kind = few.offload_kind,
                                               .part_count = 1,
                                               .parts = {device},
                                               .longest_message = 1 << 30};
    return result;
}

static nccl_result old_listen(void *unused, int device, void *handle, void **listener)
{
    return old->listen(device, handle, listener);
}

static nccl_result old_connect(void *unused, int device, void *handle, void **connection, void **offload)
{
    return old->connect(device, handle, connection, offload);
}

static nccl_result old_send(void *connection, void *data, size_t bytes, int tag, void *memory, void *profile,
                            void **request)
{
    return old->send(connection, data, (int)bytes, tag, memory, request);
}

static nccl_result old_receive(void *connection, int count, void **data, size_t *bytes, int *tags,
                               void **memories, void **profiles, void **request)
{
    return old->receive(connection, count, data, &(int){(int)bytes[0]}, tags, memories, request);
}

static nccl_result old_finalize(void *unused)
{
    return NCCL_OK;
}
#pragma GCC diagnostic pop
/* NOLINTEND(misc-unused-parameters) */

void load(const char *path, int version)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    CHECK(!dlsym(library, "xylem_last_error") && !dlsym(library, "channel_create"));
    const void *table = dlsym(library, version == 8 ? "ncclNetPlugin_v8" : "ncclNetPlugin_v11");
    CHECK(table);
    /* NCCL does this between communicators, and the plugin must stay. */
    dlclose(library);
    if (version != 8) {
        net = *(const struct nccl_net_v11 *)table;
        return;
    }
    old = table;
    net = (struct nccl_net_v11){.name = old->name,
                                .init = old_init,
                                .count_devices = old->count_devices,
                                .describe = old_describe,
                                .listen = old_listen,
                                .connect = old_connect,
                                .accept = old->accept,
                                .register_memory = old->register_memory,
                                .register_dma_buf = old->register_dma_buf,
                                .deregister_memory = old->deregister_memory,
                                .send = old_send,
                                .receive = old_receive,
                                .flush = old->flush,
                                .test = old->test,
                                .close_sender = old->close_sender,
                                .close_receiver = old->close_receiver,
                                .close_listener = old->close_listener,
                                .finalize = old_finalize};
}

nccl_result try_to_start(void)
{
    int traffic_class = -1;
    return net.init(&context, 1, &traffic_class, logger, NULL);
}

void start(void)
{
    OK(try_to_start());
}

void *finish_connecting(int device, void *handle)
{
    void *connection = NULL, *offload = NULL;
    for (; !connection; sched_yield())
        OK(net.connect(context, device, handle, &connection, &offload));
    CHECK(!offload);
    return connection;
}

void *finish_accepting(void *listener)
{
    void *connection = NULL;
    for (; !connection; sched_yield())
        OK(net.accept(listener, &connection, NULL));
    OK(net.close_listener(listener));
    return connection;
}

void *open_connection(int sender, int device)
{
    char handle[NCCL_HANDLE_BYTES];
    if (side == sender) {
        hear(handle, sizeof handle);
        return finish_connecting(device, handle);
    }
    void *listener;
    OK(net.listen(context, device, handle, &listener));
    tell(handle, sizeof handle);
    return finish_accepting(listener);
}

void close_connection(int sender, void *connection)
{
    OK((side == sender ? net.close_sender : net.close_receiver)(connection));
}

void *register_memory(void *connection, void *data, size_t bytes)
{
    void *memory;
    OK(net.register_memory(connection, data, bytes, NCCL_HOST_MEMORY, &memory));
    return memory;
}

void *post_as(int sender, void *connection, void *data, size_t bytes, void *memory)
{
    void *request = (void *)1; /* NCCL's mark for a receive that needs no completion */
    int tag = 7;
    if (side == sender)
        OK(net.send(connection, data, bytes, tag, memory, NULL, &request));
    else
        OK(net.receive(connection, 1, &data, &bytes, &tag, &memory, NULL, &request));
    CHECK(request != (void *)1);
    return request;
}

void *post(void *connection, void *data, size_t bytes, void *memory)
{
    return post_as(SENDER, connection, data, bytes, memory);
}

nccl_result await_result(void *request, size_t *bytes)
{
    CHECK(request);
    for (int done = 0, length = -1;; sched_yield()) {
        nccl_result result = net.test(request, &done, &length);
        *bytes = (size_t)length;
        if (done || result != NCCL_OK)
            return result;
    }
}

size_t await(void *request)
{
    size_t bytes;
    OK(await_result(request, &bytes));
    return bytes;
}

uint8_t *allocate(size_t bytes)
{
    uint8_t *data = calloc(1, bytes);
    CHECK(data);
    return data;
}

static uint8_t byte_at(size_t index, unsigned seed)
{
    return (uint8_t)((uint32_t)(index + 1 + seed * 7919) * 2654435761u >> 24);
}

void fill(uint8_t *data, size_t bytes, unsigned seed)
{
    for (size_t i = 0; i < bytes; i++)
        data[i] = byte_at(i, seed);
}

bool holds(const uint8_t *data, size_t bytes, unsigned seed)
{
    for (size_t i = 0; i < bytes; i++)
        if (data[i] != byte_at(i, seed))
            return false;
    return true;
}

void pass_message(void *connection, size_t bytes)
{
    uint8_t *data = allocate(bytes);
    if (side == SENDER)
        fill(data, bytes, 1);
    CHECK(await(post(connection, data, bytes, NULL)) == bytes && holds(data, bytes, 1));
    free(data);
}
