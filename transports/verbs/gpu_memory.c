/* Registers a GPU's memory, by its address or as a dma-buf, and finds out which of the two will work. */
#include "../common/pinning.h"
#include "verbs.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Only a flush reads: a link's queue pair allows its peer nothing but writes. */
static const int gpu_access =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING;

static xylem_status check_peer_memory(const xylem_device *device)
{
    /* The others are the module's older names. */
    static const char *const signs[] = {"/sys/module/nvidia_peermem/version",
                                        "/sys/kernel/mm/memory_peers/nv_mem/version",
                                        "/sys/kernel/mm/memory_peers/nv_mem_nc/version"};
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (access(signs[i], F_OK) == 0)
            return XYLEM_OK;
    return device->services->fail(XYLEM_ERR_UNSUPPORTED,
                                  "nvidia-peermem is not loaded; with NVIDIA's GPU and adapter drivers "
                                  "installed, run `modprobe nvidia-peermem`");
}

/* A driver that has dma-buf gets as far as finding that the descriptor is bad. */
static xylem_status check_dma_buf(const xylem_device *device)
{
    struct ibv_mr *registration = ibv_reg_dmabuf_mr(device->domain, 0, 0, 0, -1, 0);
    if (registration)
        ibv_dereg_mr(registration);
    else if (errno == EOPNOTSUPP || errno == EPROTONOSUPPORT || errno == ENOSYS || errno == ENOTTY)
        return device->services->fail(XYLEM_ERR_UNSUPPORTED,
                                      "its driver cannot register a dma-buf; that takes Linux 5.12 and an "
                                      "adapter with a driver such as mlx5, irdma or bnxt_re");
    return XYLEM_OK;
}

xylem_status gpu_check_access(xylem_device *device, xylem_gpu_access access)
{
    xylem_status status = access == XYLEM_GPU_BY_DMA_BUF ? check_dma_buf(device) : check_peer_memory(device);
    return status == XYLEM_OK ? loopback_try(device) : status;
}

/* Both kinds of driver deal in whole pages. */
static struct ibv_mr *register_pages(const xylem_device *device, const xylem_gpu_memory *memory)
{
    struct iovec pages = pages_holding(memory->address, memory->bytes);
    uintptr_t start = (uintptr_t)pages.iov_base;
    if (memory->access == XYLEM_GPU_BY_ADDRESS)
        return ibv_reg_mr_iova2(device->domain, pages.iov_base, pages.iov_len, start, (unsigned)gpu_access);
    return ibv_reg_dmabuf_mr(device->domain, memory->offset, pages.iov_len, start, memory->dma_buf,
                             gpu_access);
}

xylem_status gpu_register_memory(xylem_device *device, const xylem_gpu_memory *memory, xylem_region **region,
                                 xylem_remote *remote)
{
    struct ibv_mr *registration = register_pages(device, memory);
    if (!registration) {
        const char *cause = strerror(errno);
        return device->services->fail(
            XYLEM_ERR_RESOURCE, "cannot register %s of GPU memory with %s %s: %s",
            size_text(memory->bytes).text, device->port.name,
            memory->access == XYLEM_GPU_BY_ADDRESS ? "through nvidia-peermem" : "as a dma-buf", cause);
    }
    *region = (xylem_region *)registration;
    *remote = (xylem_remote){.address = (uintptr_t)memory->address, .key = registration->rkey};
    return XYLEM_OK;
}
