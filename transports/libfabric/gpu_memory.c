/* Finds out whether a provider's adapter reaches a GPU's memory by itself, and registers such memory. */
#include "../common/pinning.h"
#include "fabric.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define USE_VERBS "for InfiniBand and RoCE, use xylem's own transport: XYLEM_TRANSPORT=verbs"

/* Headers before 1.20 lack these names. The values and the layout are part of libfabric's ABI. */
#define DMA_BUF_SINCE FI_VERSION(1, 20)
#define REGISTER_DMA_BUF (UINT64_C(1) << 40)
enum {
    OPTION_CUDA_PERMITTED = 10,
    OPTION_SHARED_MEMORY_PERMITTED = 11
};
struct dma_buf_range {
    int descriptor;
    uint64_t offset;
    size_t bytes;
    uintptr_t base; /* the address of the dma-buf's first byte */
};

__attribute__((format(printf, 2, 3))) static bool refuse(xylem_device *device, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(device->gpu_refusal, sizeof device->gpu_refusal, format, arguments);
    va_end(arguments);
    return false;
}

static bool vet_provider(xylem_device *device)
{
    const struct fi_info *info = device->info;
    const char *name = info->fabric_attr->prov_name;
    if (provider_uses_tcp(info))
        return refuse(device, "TCP moves data with the CPU; GPUDirect takes an RDMA adapter");
    if (info->ep_attr->type == FI_EP_MSG)
        return refuse(
            device,
            "xylem cannot flush writes to a GPU over the %s provider's connected endpoints; " USE_VERBS,
            name);
    if (info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        return refuse(device,
                      "the %s provider ties memory to one endpoint, so xylem cannot flush writes to a GPU "
                      "from another; for GPUDirect, use the NCCL plugin of the network's vendor",
                      name);
    /* Others accept GPU memory too, and then may copy it. */
    if (!provider_is(info, "efa"))
        return refuse(device,
                      "the %s provider does not tell whether its adapter or the CPU moves the data, as efa "
                      "does; " USE_VERBS,
                      name);
    if (libfabric.release < LEAST_FOR_EFA)
        return refuse(device, "libfabric %u.%u emulates EFA's writes with copies; install 1.18 or later",
                      FI_MAJOR(libfabric.release), FI_MINOR(libfabric.release));
    return true;
}

static bool is_same_device(const struct fi_info *a, const struct fi_info *b)
{
    return strcmp(a->domain_attr->name, b->domain_attr->name) == 0 &&
           a->ep_attr->protocol == b->ep_attr->protocol && offer_is_usable(a, "");
}

struct fi_info *gpu_find_offer(xylem_device *device)
{
    if (!vet_provider(device))
        return NULL;
    uint32_t version = libfabric.version;
    if (version < DMA_BUF_SINCE && libfabric.release >= DMA_BUF_SINCE)
        version = DMA_BUF_SINCE;
    struct fi_info *offers = NULL;
    int error = list_gpu_offers(device->info, version, &offers);
    const struct fi_info *offer = offers;
    while (offer && !is_same_device(offer, device->info))
        offer = offer->next;
    struct fi_info *found = offer ? libfabric.dupinfo(offer) : NULL;
    if (!found && (offer || error == -FI_ENOMEM))
        refuse(device, "memory ran out for the provider's description");
    else if (!found)
        refuse(device, "the provider offers no FI_HMEM; that takes a libfabric built with CUDA, and a GPU "
                       "that this process can see; FI_LOG_LEVEL=warn shows the provider's reasons");
    libfabric.freeinfo(offers);
    return found;
}

static int forbid(struct fid_ep *ep, int option)
{
    return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, option, &(bool){false}, sizeof(bool));
}

int gpu_forbid_copies(const xylem_device *device, struct fid_ep *ep)
{
    if (!device->reaches_gpu)
        return 0;
    int error = forbid(ep, OPTION_CUDA_PERMITTED);
    if (error)
        return error;
    /* A release that lacks this option leaves shared memory off, since FI_LOCAL_COMM was not asked for. */
    error = forbid(ep, OPTION_SHARED_MEMORY_PERMITTED);
    return error == -FI_ENOPROTOOPT ? 0 : error;
}

bool gpu_vet_domain(xylem_device *device, int error)
{
    if (!error)
        error = loopback_open(device);
    if (error == -FI_EOPNOTSUPP)
        return refuse(device, "the adapter cannot reach the GPU, so the provider would copy with CUDA; that "
                              "takes an instance type with GPUDirect RDMA, and AWS's EFA driver");
    if (error)
        return refuse(device,
                      "the provider does not open for CUDA memory: %s; FI_LOG_LEVEL=warn shows its reasons",
                      libfabric.strerror(-error));
    if (efa_emulates_rdma(device->loopback.ep))
        return refuse(device, "the provider emulates RDMA with sends and copies; real writes and reads need "
                              "an instance type that has them, and no FI_EFA_USE_DEVICE_RDMA=0");
    return true;
}

/* Some releases give one error for every failed registration, so a trial with no GPU would tell nothing. */
static bool kernel_has_dma_buf(void)
{
    struct utsname system;
    if (uname(&system) != 0)
        return false;
    char *rest;
    unsigned long major = strtoul(system.release, &rest, 10);
    return major > 5 || (major == 5 && *rest && strtoul(rest + 1, NULL, 10) >= 12);
}

static const char *find_obstacle(const xylem_device *device, xylem_gpu_access access)
{
    if (!device->reaches_gpu)
        return *device->gpu_refusal ? device->gpu_refusal : "the device was not opened for GPU memory";
    if (access == XYLEM_GPU_BY_DMA_BUF && libfabric.release < DMA_BUF_SINCE)
        return "this libfabric cannot register a dma-buf; install 1.20 or later";
    if (access == XYLEM_GPU_BY_DMA_BUF && !kernel_has_dma_buf())
        return "this kernel cannot register a dma-buf; that takes Linux 5.12";
    return NULL;
}

xylem_status gpu_check_access(xylem_device *device, xylem_gpu_access access)
{
    const char *obstacle = find_obstacle(device, access);
    return obstacle ? device->services->fail(XYLEM_ERR_UNSUPPORTED, "%s", obstacle) : loopback_try(device);
}

xylem_status gpu_register_memory(xylem_device *device, const xylem_gpu_memory *memory, xylem_region **region,
                                 xylem_remote *remote)
{
    struct iovec pages = pages_holding(memory->address, memory->bytes);
    struct dma_buf_range range = {memory->dma_buf, memory->offset, pages.iov_len,
                                  (uintptr_t)pages.iov_base - memory->offset};
    bool is_dma_buf = memory->access == XYLEM_GPU_BY_DMA_BUF;
    /* `device.cuda` stays 0. EFA only hands it on to its copies and its shared memory, and both are off. */
    struct {
        struct fi_mr_attr known;
        void *hmem_data; /* which the provider reads, and headers before 1.19 lack */
    } attributes = {.known = {.mr_iov = is_dma_buf ? (const void *)&range : &pages,
                              .iov_count = 1,
                              .access = FI_WRITE | FI_REMOTE_WRITE | FI_REMOTE_READ,
                              .iface = FI_HMEM_CUDA}};
    struct fid_mr *mr; /* EFA chooses the key, and peers name the memory by its address */
    int error = fi_mr_regattr(device->domain, &attributes.known, is_dma_buf ? REGISTER_DMA_BUF : 0, &mr);
    if (error)
        return device->services->fail(XYLEM_ERR_RESOURCE,
                                      "cannot register %s of GPU memory with libfabric %s %s: %s; "
                                      "FI_LOG_LEVEL=warn shows the provider's reasons",
                                      size_text(memory->bytes).text, device->name,
                                      is_dma_buf ? "as a dma-buf" : "by its address",
                                      libfabric.strerror(-error));
    *region = (xylem_region *)mr;
    *remote = (xylem_remote){.address = (uintptr_t)memory->address, .key = fi_mr_key(mr)};
    return XYLEM_OK;
}
