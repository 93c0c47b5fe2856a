/* The stand-in for libfabric: registrations, with keys of the provider's choice, and a GPU's memory.
 *
 * That memory is a file which the program maps with no access. A dma-buf is the file's descriptor. */
#include "efa.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define REGISTER_DMA_BUF (UINT64_C(1) << 40)

enum {
    SERIAL_BITS = 16, /* of a key; the rest is the region's address */
    MOST_GPU_REGIONS = 256
};

struct dma_buf {
    int fd;
    uint64_t offset;
    size_t len;
    char *base_addr;
};

/* Each lasts as long as the process. */
static struct gpu_region {
    const void *descriptor;
    const char *address, *view;
    size_t bytes;
} gpu_regions[MOST_GPU_REGIONS];
static size_t gpu_region_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fi_ops_mr real;

uint64_t mock_offset_of(uint64_t address, uint64_t key)
{
    return address - (key >> SERIAL_BITS);
}

const void *mock_adapters_view(const void *source, const void *descriptor)
{
    const void *view = source;
    pthread_mutex_lock(&lock);
    for (const struct gpu_region *each = gpu_regions; each < gpu_regions + gpu_region_count; each++) {
        size_t offset = (uintptr_t)source - (uintptr_t)each->address;
        if (each->descriptor == descriptor && offset < each->bytes)
            view = each->view + offset;
    }
    pthread_mutex_unlock(&lock);
    return view;
}

static uint64_t key_for(const void *address)
{
    static _Atomic uint16_t serial;
    return (uintptr_t)address << SERIAL_BITS | serial++;
}

static int register_host(struct fid *domain, const void *memory, size_t bytes, uint64_t access,
                         uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    (void)key;
    return real.reg(domain, memory, bytes, access, offset, key_for(memory), flags, mr, context);
}

/* What the GPU's driver would say of an address. */
static struct dma_buf look_up(const struct iovec *range)
{
    const char *text = getenv("MOCK_GPU_MEMORY");
    char *rest;
    int descriptor = (int)strtol(text ? text : "-1", &rest, 10);
    uint64_t offset = (uintptr_t)range->iov_base - strtoull(rest, NULL, 16);
    return (struct dma_buf){descriptor, offset, range->iov_len, (char *)range->iov_base - offset};
}

static int register_gpu(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr)
{
    if (flags & ~(mock_version >= FI_VERSION(1, 20) ? REGISTER_DMA_BUF : 0))
        return -FI_EBADFLAGS;
    const void *hmem_data = NULL;
    if (mock_version >= FI_VERSION(1, 19))
        memcpy((void *)&hmem_data, &attr->device + 1, sizeof hmem_data);
    if (!(mock_capabilities & FI_HMEM) || attr->iface != FI_HMEM_CUDA || attr->iov_count != 1 || hmem_data)
        return -FI_EINVAL;
    struct dma_buf range = flags ? *(const struct dma_buf *)attr->mr_iov : look_up(attr->mr_iov);
    char *view = mmap(NULL, range.len, PROT_READ | PROT_WRITE, MAP_SHARED, range.fd, (off_t)range.offset);
    if (view == MAP_FAILED)
        return -errno;
    const char *address = range.base_addr + range.offset;
    int error = real.reg(domain, view, range.len, attr->access, 0, key_for(address), 0, mr, NULL);
    if (error)
        return error;
    pthread_mutex_lock(&lock);
    if (gpu_region_count == MOST_GPU_REGIONS)
        abort();
    gpu_regions[gpu_region_count++] = (struct gpu_region){fi_mr_desc(*mr), address, view, range.len};
    pthread_mutex_unlock(&lock);
    return 0;
}

void mock_adapt_domain(struct fid_domain *domain)
{
    static struct fi_ops_mr calls;
    calls = real = *domain->mr;
    calls.reg = register_host;
    calls.regattr = register_gpu;
    domain->mr = &calls;
}
