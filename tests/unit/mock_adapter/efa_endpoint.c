/* The stand-in for libfabric: an endpoint's options, and its writes and reads. */
#include "efa.h"

#include <rdma/fi_rma.h>

enum {
    OPTION_CUDA_PERMITTED = 10,
    OPTION_SHARED_MEMORY_PERMITTED = 11,
    OPTION_EMULATED_READ = 1 - (0xefa << 16),
    OPTION_EMULATED_WRITE = 2 - (0xefa << 16)
};

static struct fi_ops_rma real;
/* Which of the two an endpoint points to tells whether it may call CUDA. */
static struct fi_ops_ep with_cuda, without_cuda;

static int get_option(fid_t fid, int level, int name, void *value, size_t *bytes)
{
    (void)fid;
    if (level != FI_OPT_ENDPOINT || (name != OPTION_EMULATED_WRITE && name != OPTION_EMULATED_READ) ||
        *bytes != sizeof(bool) || fi_version() < FI_VERSION(1, 18))
        return -FI_ENOPROTOOPT;
    *(bool *)value = mock_version < FI_VERSION(1, 18) || getenv("FI_EFA_USE_DEVICE_RDMA") ||
                     (name == OPTION_EMULATED_READ && variable_is("MOCK_READS", "emulated"));
    return 0;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t bytes)
{
    if (level != FI_OPT_ENDPOINT || bytes != sizeof(bool))
        return -FI_ENOPROTOOPT;
    if (name == OPTION_SHARED_MEMORY_PERMITTED && fi_version() >= FI_VERSION(1, 20))
        return 0;
    if (name != OPTION_CUDA_PERMITTED || fi_version() < FI_VERSION(1, 18))
        return -FI_ENOPROTOOPT;
    if (!getenv("MOCK_GPU"))
        return -FI_EINVAL;
    bool is_permitted = *(const bool *)value;
    if (!is_permitted && !variable_is("MOCK_GPU", "direct"))
        return -FI_EOPNOTSUPP;
    ((struct fid_ep *)fid)->ops = is_permitted ? &with_cuda : &without_cuda;
    return 0;
}

/* Where the real provider would call CUDA, this one lets the CPU fault. */
static ssize_t write_data(struct fid_ep *ep, const void *source, size_t bytes, void *descriptor,
                          uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    if (ep->ops == &without_cuda)
        source = mock_adapters_view(source, descriptor);
    return real.writedata(ep, source, bytes, descriptor, data, peer, mock_offset_of(address, key), key,
                          context);
}

static ssize_t read_data(struct fid_ep *ep, void *target, size_t bytes, void *descriptor, fi_addr_t peer,
                         uint64_t address, uint64_t key, void *context)
{
    if (!descriptor || !(mock_capabilities & FI_READ) || !(mock_capabilities & FI_REMOTE_READ) ||
        variable_is("MOCK_READS", "refused"))
        return -FI_EINVAL;
    if (variable_is("MOCK_READS", "lost"))
        return 0;
    return real.read(ep, target, bytes, descriptor, peer, mock_offset_of(address, key), key, context);
}

void mock_adapt_endpoint(struct fid_ep *ep)
{
    static struct fi_ops_rma calls;
    if (!calls.size) {
        with_cuda = *ep->ops;
        with_cuda.getopt = get_option;
        with_cuda.setopt = set_option;
        without_cuda = with_cuda;
        calls = real = *ep->rma;
        calls.writedata = write_data;
        calls.read = read_data;
    }
    ep->ops = &with_cuda;
    ep->rma = &calls;
}
