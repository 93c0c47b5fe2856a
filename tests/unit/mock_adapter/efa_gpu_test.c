/* GPU memory through the libfabric transport, on the stand-in for EFA and on real TCP. */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xylem/transport.h>

enum {
    GPU_BYTES = 1 << 20,
    MARGIN = 1 << 16 /* whole pages on any host */
};

static const xylem_transport *const transport = &xylem_transport_module;
static const char *kernel = "6.1.0";
static char error[1024];
static xylem_device *device;
static uint8_t *gpu, *view; /* the CPU faults on the first, and the test uses the second */
static int dma_buf;

int uname(struct utsname *name)
{
    *name = (struct utsname){0};
    return snprintf(name->release, sizeof name->release, "%s", kernel) < 0;
}

__attribute__((format(printf, 2, 3))) static xylem_status record(xylem_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error, sizeof error, format, arguments);
    va_end(arguments);
    return status;
}

static void ignore(xylem_log_level level, const char *format, ...)
{
    (void)level, (void)format;
}

#define SUCCEEDS(call) cr_assert_eq(call, XYLEM_OK, "%s", error)

static void fails(xylem_status status, const char *words)
{
    cr_expect(status != XYLEM_OK && strstr(error, words), "status %d, and \"%s\" for \"%s\"", status, error,
              words);
}

static void make_gpu(void)
{
    dma_buf = memfd_create("gpu", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(dma_buf, GPU_BYTES), 0);
    gpu = mmap(NULL, GPU_BYTES, PROT_NONE, MAP_SHARED, dma_buf, 0);
    view = mmap(NULL, GPU_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, dma_buf, 0);
    char text[64];
    (void)snprintf(text, sizeof text, "%d %p", dma_buf, (void *)gpu);
    setenv("MOCK_GPU_MEMORY", text, 1);
    setenv("MOCK_GPU", "direct", 1);
}

static void close_device(void)
{
    if (device)
        transport->close_device(device);
}

TestSuite(gpu, .init = make_gpu, .fini = close_device, .timeout = 60);

static void open_device(const char *provider, bool for_gpu_memory)
{
    static const xylem_services services = {.size = sizeof services, .fail = record, .log = ignore};
    struct sockaddr_in route = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    xylem_device_request request = {.size = sizeof request,
                                    .services = &services,
                                    .route = (struct sockaddr *)&route,
                                    .devices = "",
                                    .provider = provider,
                                    .traffic_class = -1,
                                    .for_gpu_memory = for_gpu_memory};
    SUCCEEDS(
        transport->open_device(&request, &device, &(xylem_device_info){.size = sizeof(xylem_device_info)}));
}

struct place {
    xylem_region *region;
    xylem_remote remote;
};

static xylem_status pin(xylem_gpu_access access, size_t start, size_t bytes, struct place *place)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    xylem_gpu_memory memory = {sizeof memory, access, dma_buf, start / page * page, gpu + start, bytes};
    return transport->register_gpu_memory(device, &memory, &place->region, &place->remote);
}

static unsigned count_events(xylem_endpoint *endpoint, xylem_event_kind kind)
{
    xylem_event event;
    if (transport->poll(endpoint, &event, 1) == 0)
        return 0;
    cr_assert_neq(event.kind, XYLEM_EVENT_FAILED, "%s", error);
    return event.kind == kind;
}

static void write_between_endpoints(const xylem_write *write)
{
    xylem_endpoint *ends[2];
    xylem_link *links[2];
    xylem_link_info infos[2] = {{.size = sizeof *infos}, {.size = sizeof *infos}};
    for (int i = 0; i < 2; i++) {
        xylem_link_request request = {.size = sizeof request, .context = ends, .depth = 4, .active = i == 0};
        SUCCEEDS(transport->open_endpoint(device, &ends[i]));
        SUCCEEDS(transport->open_link(ends[i], &request, &links[i], &infos[i]));
    }
    for (int i = 0; i < 2; i++)
        SUCCEEDS(transport->connect(links[i], infos[1 - i].address));
    for (size_t accepted = 0, ended = 0; ended < 2;) {
        accepted = accepted ? accepted : transport->write(links[0], write, 1);
        ended += count_events(ends[0], XYLEM_EVENT_WRITTEN) + count_events(ends[1], XYLEM_EVENT_NOTIFIED);
    }
    for (int i = 0; i < 2; i++)
        transport->close_endpoint(ends[i]);
}

static void move_within_gpu(xylem_gpu_access access, size_t bytes)
{
    const size_t from = MARGIN + 100, to = GPU_BYTES / 2 - 3;
    struct place source, target;
    memset(view, 0, GPU_BYTES);
    for (size_t i = 0; i < bytes; i++)
        view[from + i] = (uint8_t)(i % 251 + 1);
    SUCCEEDS(transport->check_gpu_access(device, access));
    SUCCEEDS(pin(access, from, bytes, &source));
    SUCCEEDS(pin(access, to, bytes, &target));
    write_between_endpoints(&(xylem_write){gpu + from, source.region, bytes, target.remote, 7, &source});
    target.remote.address += bytes - 1;
    SUCCEEDS(transport->flush(device, target.region, target.remote));
    cr_expect(memcmp(view + from, view + to, bytes) == 0 && view[to - 1] == 0 && view[to + bytes] == 0);
    transport->deregister_memory(device, source.region);
    transport->deregister_memory(device, target.region);
}

Test(gpu, small_and_large_writes_go_between_dma_bufs_that_the_cpu_cannot_touch)
{
    open_device("efa", true);
    move_within_gpu(XYLEM_GPU_BY_DMA_BUF, 8);
    move_within_gpu(XYLEM_GPU_BY_DMA_BUF, 200001);
}

Test(gpu, a_release_without_dma_buf_still_works_by_address)
{
    setenv("MOCK_LIBFABRIC", "1.19", 1);
    open_device("efa", true);
    fails(transport->check_gpu_access(device, XYLEM_GPU_BY_DMA_BUF), "install 1.20");
    move_within_gpu(XYLEM_GPU_BY_ADDRESS, 5000);
}

Test(gpu, a_kernel_without_dma_buf_still_works_by_address)
{
    open_device("efa", true);
    kernel = "5.10.220";
    fails(transport->check_gpu_access(device, XYLEM_GPU_BY_DMA_BUF), "Linux 5.12");
    SUCCEEDS(transport->check_gpu_access(device, XYLEM_GPU_BY_ADDRESS));
    kernel = "5.15.0-1051-aws";
    SUCCEEDS(transport->check_gpu_access(device, XYLEM_GPU_BY_DMA_BUF));
}

Test(gpu, a_refused_registration_gives_its_size_and_cause)
{
    open_device("efa", true);
    dma_buf = -1;
    fails(pin(XYLEM_GPU_BY_DMA_BUF, 0, GPU_BYTES, &(struct place){0}),
          "1 MiB of GPU memory with libfabric efa:efa_0-rdm as a dma-buf: Bad file");
}

Test(gpu, a_flush_that_fails_or_never_ends_does_not_spoil_the_next)
{
    struct place place;
    open_device("efa", true);
    SUCCEEDS(pin(XYLEM_GPU_BY_DMA_BUF, 0, MARGIN, &place));
    setenv("MOCK_READS", "refused", 1);
    fails(transport->check_gpu_access(device, XYLEM_GPU_BY_DMA_BUF), "a read from itself fails");
    setenv("MOCK_READS", "lost", 1);
    fails(transport->flush(device, place.region, place.remote), "timed out");
    unsetenv("MOCK_READS");
    xylem_remote outside = {place.remote.address + MARGIN, place.remote.key};
    fails(transport->flush(device, place.region, outside), "a read from itself fails");
    SUCCEEDS(transport->flush(device, place.region, place.remote));
    transport->deregister_memory(device, place.region);
}

static void expect_host_memory_only(const char *provider, bool for_gpu_memory, const char *words)
{
    open_device(provider, for_gpu_memory);
    fails(transport->check_gpu_access(device, XYLEM_GPU_BY_DMA_BUF), words);
    fails(transport->check_gpu_access(device, XYLEM_GPU_BY_ADDRESS), words);
    if (strcmp(provider, "efa") != 0)
        return;
    char text[2] = "x";
    struct place place;
    SUCCEEDS(transport->register_memory(device, text, sizeof text, true, &place.region, &place.remote));
    place.remote.address++;
    write_between_endpoints(&(xylem_write){text, place.region, 1, place.remote, 7, &place});
    cr_expect_eq(text[1], 'x');
    transport->deregister_memory(device, place.region);
}

Test(gpu, a_device_that_was_not_asked_for_it_has_none)
{
    expect_host_memory_only("efa", false, "not opened for GPU memory");
}

Test(gpu, a_provider_that_sees_no_gpu_falls_back)
{
    unsetenv("MOCK_GPU");
    expect_host_memory_only("efa", true, "built with CUDA");
}

Test(gpu, a_provider_that_would_call_cuda_falls_back)
{
    setenv("MOCK_GPU", "copies", 1);
    expect_host_memory_only("efa", true, "would copy with CUDA");
}

Test(gpu, emulated_writes_are_refused)
{
    setenv("FI_EFA_USE_DEVICE_RDMA", "0", 1);
    expect_host_memory_only("efa", true, "emulates RDMA");
}

Test(gpu, emulated_reads_are_refused)
{
    setenv("MOCK_READS", "emulated", 1);
    expect_host_memory_only("efa", true, "emulates RDMA");
}

Test(gpu, a_release_without_real_writes_is_refused)
{
    setenv("MOCK_LIBFABRIC", "1.17", 1);
    expect_host_memory_only("efa", true, "install 1.18");
}

Test(gpu, a_provider_that_ties_memory_to_an_endpoint_is_refused)
{
    setenv("MOCK_PROVIDER", "cxi", 1);
    setenv("MOCK_LIBFABRIC", "2.5", 1);
    setenv("MOCK_MR_ENDPOINT", "1", 1);
    expect_host_memory_only("cxi", true, "ties memory to one endpoint");
}

Test(gpu, a_provider_that_may_copy_unseen_is_refused)
{
    setenv("MOCK_PROVIDER", "psm3", 1);
    expect_host_memory_only("psm3", true, "does not tell");
}

Test(gpu, tcp_is_refused)
{
    expect_host_memory_only("tcp", true, "TCP moves data with the CPU");
}

Test(gpu, layered_tcp_is_refused)
{
    expect_host_memory_only("tcp;ofi_rxm", true, "TCP moves data with the CPU");
}
