/* GPU memory through the verbs transport: the checks, the registrations and the flush. */
#include "subject.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGES = 8
};

static size_t page;
static uint8_t *gpu; /* the CPU faults on it */
static int dma_buf;
static xylem_region *region;
static xylem_remote remote;

static void begin_with_gpu(void)
{
    begin();
    mock_add_infiniband("mlx5_0", INFINIBAND_GID);
    subject.request.for_gpu_memory = true;
    page = (size_t)sysconf(_SC_PAGESIZE);
    dma_buf = memfd_create("gpu", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(dma_buf, (off_t)(PAGES * page)), 0);
    gpu = mmap(NULL, PAGES * page, PROT_NONE, MAP_SHARED, dma_buf, 0);
}

static void end_with_gpu(void)
{
    if (region)
        transport->deregister_memory(subject.device, region);
    region = NULL;
    end();
}

static xylem_status check(xylem_gpu_access access)
{
    if (!subject.device)
        cr_assert_eq(open_device(), XYLEM_OK);
    return transport->check_gpu_access(subject.device, access);
}

/* It starts 8 bytes before the end of the third page. */
static xylem_status pin(xylem_gpu_access access, size_t bytes)
{
    xylem_gpu_memory memory = {sizeof memory, access, dma_buf, 2 * page, gpu + 3 * page - 8, bytes};
    return transport->register_gpu_memory(subject.device, &memory, &region, &remote);
}

static void begin_with_region(void)
{
    begin_with_gpu();
    cr_assert_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_OK, "%s", subject.error);
    cr_assert_eq(pin(XYLEM_GPU_BY_DMA_BUF, 16), XYLEM_OK, "%s", subject.error);
}

static xylem_status flush(void)
{
    return transport->flush(subject.device, region, remote);
}

Test(gpu, a_driver_has_dma_buf_if_it_finds_the_descriptor_bad)
{
    static const int lacks[] = {EOPNOTSUPP, EPROTONOSUPPORT, ENOSYS, ENOTTY};
    begin_with_gpu();
    cr_expect_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_OK, "%s", subject.error);
    cr_expect_eq(mock.reads, 1);
    table_each(error, lacks) {
        refuse("ibv_reg_dmabuf_mr", *error);
        cr_expect_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_ERR_UNSUPPORTED);
        expect_words(subject.error, "Linux 5.12");
    }
    end_with_gpu();
}

Test(gpu, access_by_address_needs_the_module_under_one_of_its_names)
{
    static const char *const signs[] = {"/sys/module/nvidia_peermem/version",
                                        "/sys/kernel/mm/memory_peers/nv_mem/version"};
    begin_with_gpu();
    cr_expect_eq(check(XYLEM_GPU_BY_ADDRESS), XYLEM_ERR_UNSUPPORTED);
    expect_words(subject.error, "modprobe nvidia-peermem");
    table_each(sign, signs) {
        mock.only_file = *sign;
        cr_expect_eq(check(XYLEM_GPU_BY_ADDRESS), XYLEM_OK, "%s", subject.error);
    }
    end_with_gpu();
}

Test(gpu, a_region_is_widened_to_pages_and_can_be_written_and_read)
{
    for (xylem_gpu_access access = XYLEM_GPU_BY_ADDRESS; access <= XYLEM_GPU_BY_DMA_BUF; access++)
        for (size_t bytes = 8; bytes <= 9; bytes++) {
            begin_with_gpu();
            cr_assert(open_device() == XYLEM_OK && pin(access, bytes) == XYLEM_OK, "%s", subject.error);
            const struct mock_region *made = mock.regions;
            cr_expect_eq(made->address, (uintptr_t)gpu + 2 * page);
            cr_expect_eq(made->mr.length, (bytes - 7) * page);
            cr_expect_eq((uintptr_t)made->mr.addr, access == XYLEM_GPU_BY_DMA_BUF ? 2 * page : made->address);
            cr_expect_eq(made->access, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                           IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING);
            cr_expect(remote.address == (uintptr_t)gpu + 3 * page - 8 && remote.key == made->mr.rkey);
            cr_expect_eq(flush(), XYLEM_OK, "%s", subject.error);
            end_with_gpu();
        }
}

Test(gpu, a_refused_registration_names_the_way_and_the_cause)
{
    begin_with_gpu();
    cr_assert_eq(open_device(), XYLEM_OK);
    refuse("ibv_reg_mr", EFAULT);
    cr_expect_eq(pin(XYLEM_GPU_BY_ADDRESS, 16), XYLEM_ERR_RESOURCE);
    expect_words(subject.error, "mlx5_0:1 through nvidia-peermem: Bad address");
    dma_buf = -1;
    cr_expect_eq(pin(XYLEM_GPU_BY_DMA_BUF, 16), XYLEM_ERR_RESOURCE);
    expect_words(subject.error, "as a dma-buf: Bad file descriptor");
    end_with_gpu();
}

Test(gpu, a_flush_that_fails_does_not_spoil_the_next)
{
    begin_with_region();
    xylem_remote outside = {remote.address + 2 * page, remote.key};
    cr_expect_eq(transport->flush(subject.device, region, outside), XYLEM_ERR_TRANSPORT);
    expect_words(subject.error, "remote access error");
    cr_expect_eq(flush(), XYLEM_OK, "%s", subject.error);
    mock.queue_pairs->is_stuck = true;
    cr_expect_eq(flush(), XYLEM_ERR_TRANSPORT);
    expect_words(subject.error, "does not answer");
    cr_expect_eq(flush(), XYLEM_OK, "%s", subject.error);
    end_with_gpu();
}

Test(gpu, a_check_fails_with_each_call_that_a_flush_needs_and_leaves_nothing)
{
    static const char *const calls[] = {"ibv_reg_mr",    "ibv_create_cq", "ibv_create_qp",
                                        "ibv_modify_qp", "ibv_post_send", "ibv_poll_cq"};
    table_each(call, calls) {
        begin_with_gpu();
        cr_assert_eq(open_device(), XYLEM_OK);
        int objects = mock.objects;
        refuse(*call, EIO);
        cr_expect_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_ERR_TRANSPORT, "%s", *call);
        cr_expect_eq(mock.objects, objects, "%s", *call);
        refuse(NULL, 0);
        cr_expect_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_OK, "%s", subject.error);
        end_with_gpu();
    }
}

Test(gpu, a_flush_pins_no_page_of_the_heap)
{
    begin_with_gpu();
    cr_assert_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_OK);
    cr_expect_eq(mock.regions->address % page, 0);
    end_with_gpu();
}

Test(gpu, a_flush_joins_the_partition_of_the_ipoib_interface)
{
    begin_with_gpu();
    mock.adapters[0].ip = ROUTE;
    subject.request.devices = "mlx5_0/rdmacm";
    cr_assert_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_OK, "%s", subject.error);
    cr_assert(subject.device->port.uses_rdmacm);
    cr_expect_eq(mock.queue_pairs->pkey_index, 2);
    end_with_gpu();
}

Test(gpu, a_flush_on_roce_goes_to_the_ports_own_address)
{
    begin_with_gpu();
    mock.adapter_count = 0;
    mock_add_roce("mlx5_0", ROUTE_GID);
    cr_assert_eq(check(XYLEM_GPU_BY_DMA_BUF), XYLEM_OK, "%s", subject.error);
    const struct ibv_ah_attr *vector = &mock.queue_pairs->receiving.ah_attr;
    cr_expect(vector->is_global);
    cr_expect_arr_eq(&vector->grh.dgid, &subject.device->port.gid.gid, sizeof vector->grh.dgid);
    end_with_gpu();
}

Test(gpu, a_small_write_with_a_region_is_not_inline)
{
    begin_with_region();
    cr_assert_eq(open_link(true), XYLEM_OK);
    connect_link();
    xylem_write write = {.source = gpu + 3 * page, .region = region, .bytes = 1, .context = &subject};
    cr_assert_eq(transport->write(subject.link, &write, 1), 1);
    cr_expect_eq(mock.inline_writes, 0);
    cr_assert_eq(transport->write(subject.link, &(xylem_write){.source = "x", .bytes = 1}, 1), 1);
    cr_expect_eq(mock.inline_writes, 1);
    end_with_gpu();
}

Test(gpu, an_event_of_the_flushs_queues_harms_no_link)
{
    begin_with_region();
    struct ibv_qp *own = &mock.queue_pairs->qp;
    const struct ibv_async_event events[] = {{.event_type = IBV_EVENT_QP_FATAL, .element.qp = own},
                                             {.event_type = IBV_EVENT_QP_ACCESS_ERR, .element.qp = own},
                                             {.event_type = IBV_EVENT_CQ_ERR, .element.cq = own->send_cq}};
    cr_assert_eq(open_link(true), XYLEM_OK);
    connect_link();
    table_each(event, events) {
        mock_async_event(*event);
        settle();
    }
    cr_expect(subject.connected == 1 && subject.link_failures == 0 && subject.endpoint_failures == 0);
    cr_expect_eq(flush(), XYLEM_OK, "%s", subject.error);
    end_with_gpu();
}
