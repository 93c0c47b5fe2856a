/* "GPU memory" for soft-RoCE: a range of addresses on which the CPU faults, and a memfd that holds its bytes.
 * Only the two registration calls are replaced. They register the memfd's pages under the range's addresses,
 * so real RDMA reaches them. */
#include "harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_BUFFERS = 8
};

_Atomic bool gpu_refuses_registration;
static struct buffer buffers[MOST_BUFFERS];
static size_t buffer_count;

void *ibv_reg_mr_iova2(void *domain, void *pages, size_t bytes, uint64_t address, unsigned access);
void *ibv_reg_dmabuf_mr(void *domain, uint64_t offset, size_t bytes, uint64_t address, int dma_buf,
                        int access);

struct buffer gpu_allocate(size_t bytes)
{
    struct buffer buffer = {.bytes = bytes, .dma_buf = memfd_create("gpu", 0)};
    CHECK(buffer_count < MOST_BUFFERS && buffer.dma_buf >= 0 && ftruncate(buffer.dma_buf, (off_t)bytes) == 0);
    buffer.address = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    buffer.view = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, buffer.dma_buf, 0);
    CHECK(buffer.address != MAP_FAILED && buffer.view != MAP_FAILED);
    return buffers[buffer_count++] = buffer;
}

static void *register_pages(void *domain, void *pages, size_t bytes, uint64_t address, unsigned access)
{
    __typeof__(ibv_reg_mr_iova2) *real =
        dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), "ibv_reg_mr_iova2");
    CHECK(real);
    return real(domain, pages, bytes, address, access);
}

static void *refuse(int error)
{
    errno = error;
    return NULL;
}

/* As under nvidia-peermem. */
void *ibv_reg_mr_iova2(void *domain, void *pages, size_t bytes, uint64_t address, unsigned access)
{
    for (const struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
        size_t offset = (uintptr_t)pages - (uintptr_t)buffer->address;
        if (offset < buffer->bytes)
            return gpu_refuses_registration
                       ? refuse(EFAULT)
                       : register_pages(domain, buffer->view + offset, bytes, address, access);
    }
    return register_pages(domain, pages, bytes, address, access);
}

void *ibv_reg_dmabuf_mr(void *domain, uint64_t offset, size_t bytes, uint64_t address, int dma_buf,
                        int access)
{
    if (buffer_count == 0)
        return refuse(EOPNOTSUPP); /* as soft-RoCE itself does */
    if (dma_buf < 0 || gpu_refuses_registration)
        return refuse(dma_buf < 0 ? EBADF : ENOMEM);
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, dma_buf, (off_t)offset);
    return pages == MAP_FAILED ? NULL : register_pages(domain, pages, bytes, address, (unsigned)access);
}
