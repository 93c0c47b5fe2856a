/* GPUDirect, between two of the rig's guests and on the memory of fake_gpu.c. */
#include "harness.h"

#include "adapters/nccl/connection.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static int offered_kinds(void)
{
    struct nccl_properties_v11 device;
    OK(net.describe(0, &device));
    return device.memory_kinds;
}

/* NCCL closes the descriptor straight away. */
static nccl_result register_as_dma_buf(void *connection, struct buffer *buffer)
{
    int dma_buf = dup(buffer->dma_buf);
    nccl_result result = net.register_dma_buf(connection, buffer->address, buffer->bytes, NCCL_GPU_MEMORY, 0,
                                              dma_buf, &buffer->memory);
    CHECK(close(dma_buf) == 0);
    return result;
}

static struct connection *open_with(struct buffer *buffer)
{
    start();
    CHECK(offered_kinds() == (NCCL_HOST_MEMORY | NCCL_DMA_BUF));
    void *connection = open_connection(SENDER, 0);
    OK(register_as_dma_buf(connection, buffer));
    return connection;
}

static void close_with(struct connection *connection, struct buffer buffer)
{
    CHECK(connection->stats.bytes_copied == 0);
    meet();
    OK(net.deregister_memory(connection, buffer.memory));
    close_connection(SENDER, connection);
}

static void gpu_memory_is_not_offered_where_it_would_not_work(void)
{
    start();
    CHECK(offered_kinds() == NCCL_HOST_MEMORY && strstr(information, "host memory only"));
    CHECK(strstr(information, "cannot register a dma-buf") && strstr(information, "modprobe nvidia-peermem"));
}

static void gpu_messages_of_any_length_go_uncopied_and_are_flushed(void)
{
    const size_t lengths[] = {0, 1, 8, 200, 4 * KIB, 8 * KIB + 1, MIB + 1, PIECE_BYTES + 3, 64 * MIB};
    struct buffer buffer = gpu_allocate(64 * MIB + 5);
    struct connection *connection = open_with(&buffer);
    uint64_t before = bytes_on_cable(0) + bytes_on_cable(1), total = 0;
    for (size_t i = 0; i < LENGTH_OF(lengths); total += lengths[i++]) {
        uint64_t flushes = connection->stats.gpu_flushes;
        pass_checked(connection, buffer, i % 6, lengths[i]);
        CHECK((connection->stats.gpu_flushes > flushes) == (side == RECEIVER && lengths[i] > 0));
    }
    CHECK(bytes_on_cable(0) + bytes_on_cable(1) - before > total);
    close_with(connection, buffer);
}

static void gpu_messages_go_on_through_a_cut_cable(void)
{
    struct buffer buffer = gpu_allocate(2 * MIB);
    struct connection *connection = open_with(&buffer);
    go_through_a_cut_cable(connection, buffer);
    close_with(connection, buffer);
}

/* NCCL often sends from the host's memory to a GPU's, and may do the reverse. */
static void gpu_memory_meets_host_memory(void)
{
    struct buffer on_gpu = gpu_allocate(MIB), on_host = {.bytes = MIB};
    struct connection *connection = open_with(&on_gpu);
    on_host.address = on_host.view = allocate(MIB);
    on_host.memory = register_memory(connection, on_host.address, MIB);
    for (int with_gpu = SENDER; with_gpu <= RECEIVER; with_gpu++)
        for (size_t bytes = 1; bytes < MIB; bytes *= 30)
            pass_checked(connection, side == with_gpu ? on_gpu : on_host, 3, bytes);
    OK(net.deregister_memory(connection, on_host.memory));
    close_with(connection, on_gpu);
    free(on_host.address);
}

/* NCCL closes a connection without deregistering its user's buffers. */
static void gpu_memory_at_an_address_that_was_left_registered_is_registered_afresh(void)
{
    struct buffer old = gpu_allocate(MIB), buffer = gpu_allocate(MIB);
    buffer.address = old.address;
    close_connection(SENDER, open_with(&old));
    struct connection *connection = open_connection(SENDER, 0);
    OK(register_as_dma_buf(connection, &buffer));
    pass_checked(connection, buffer, 0, MIB);
    close_with(connection, buffer);
}

static void pretend_to_load_nvidia_peermem(void)
{
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK(mount("tmpfs", "/sys/module", "tmpfs", 0, NULL) == 0 &&
          mkdir("/sys/module/nvidia_peermem", 0700) == 0);
    CHECK(close(creat("/sys/module/nvidia_peermem/version", 0600)) == 0);
}

static void gpu_memory_is_registered_by_its_address_too(void)
{
    pretend_to_load_nvidia_peermem();
    start();
    CHECK(offered_kinds() == (NCCL_HOST_MEMORY | NCCL_GPU_MEMORY));
    struct connection *connection = open_connection(SENDER, 0);
    struct buffer buffer = gpu_allocate(MIB);
    buffer.address += 100, buffer.view += 100, buffer.bytes -= 200;
    OK(net.register_memory(connection, buffer.address, buffer.bytes, NCCL_GPU_MEMORY, &buffer.memory));
    pass_checked(connection, buffer, 0, 1);
    pass_checked(connection, buffer, 0, buffer.bytes);
    close_with(connection, buffer);
}

static void gpu_memory_that_is_not_registered_is_an_error(void)
{
    struct buffer buffer = gpu_allocate(MIB), refused = gpu_allocate(MIB);
    struct connection *connection = open_with(&buffer);
    gpu_refuses_registration = true;
    CHECK(register_as_dma_buf(connection, &refused) == NCCL_SYSTEM_ERROR && !refused.memory);
    CHECK(strstr(last_warning, "cannot register 1 MiB of GPU memory with rxe1"));
    void *request, *data = buffer.address + 1;
    size_t bytes = MIB;
    CHECK((side == SENDER ? net.send(connection, data, bytes, 0, buffer.memory, NULL, &request)
                          : net.receive(connection, 1, &data, &bytes, NULL, &buffer.memory, NULL,
                                        &request)) == NCCL_INVALID_ARGUMENT);
    pass_checked(connection, buffer, 0, MIB);
    close_with(connection, buffer);
}

const struct test_case gpu_cases[] = {
    {NAMED(gpu_memory_is_not_offered_where_it_would_not_work)},
    {NAMED(gpu_messages_of_any_length_go_uncopied_and_are_flushed)},
    {NAMED(gpu_messages_go_on_through_a_cut_cable)},
    {NAMED(gpu_memory_meets_host_memory)},
    {NAMED(gpu_memory_at_an_address_that_was_left_registered_is_registered_afresh)},
    {NAMED(gpu_memory_is_registered_by_its_address_too)},
    {NAMED(gpu_memory_that_is_not_registered_is_an_error)},
    {0},
};
