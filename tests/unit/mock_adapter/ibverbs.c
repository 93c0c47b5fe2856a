/* The mock's libibverbs: devices, ports and memory. */
#include "mock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_query_port

enum {
    LARGE_BYTES = 8 << 20 /* more than any of the library's own regions */
};

static struct ibv_async_event async_event;

void mock_async_event(struct ibv_async_event event)
{
    async_event = event;
    mock_raise(mock.queue_pairs->qp.context->async_fd);
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    /* The real libfabric asks for the number, and is shown nothing that its own providers could take. */
    if (num_devices)
        *num_devices = 0;
    struct ibv_device **list = mock_make(sizeof(struct ibv_device * [MOCK_ADAPTERS + 1]));
    for (size_t i = 0; i < mock.adapter_count && !num_devices; i++)
        list[i] = &mock.adapters[i].device;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    mock_destroy(list);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (mock_refuses(__func__))
        return NULL;
    struct ibv_context *context = mock_make(sizeof *context);
    context->device = device;
    context->async_fd = mock_open_signal();
    context->ops = mock_queue_calls;
    mock_adapter_of(context)->opens++;
    return context;
}

int ibv_close_device(struct ibv_context *context)
{
    close(context->async_fd);
    return mock_destroy(context);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    (void)context;
    *device_attr = mock.limits;
    return mock_result(__func__);
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
    *(struct ibv_port_attr *)port_attr = mock_adapter_of(context)->port;
    return port_num == 1 ? mock_result(__func__) : EINVAL;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    static const uint16_t keys[] = {0xffff, 0x8001, 0x8002};
    (void)context, (void)port_num;
    *pkey = htons(keys[index]);
    return 0;
}

static struct ibv_gid_entry gid_entry(const struct mock_adapter *adapter, uint32_t index)
{
    bool is_roce = adapter->port.link_layer == IBV_LINK_LAYER_ETHERNET;
    struct ibv_gid_entry entry = {
        .gid_index = index, .port_num = 1, .gid_type = is_roce ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
    if (adapter->gids[index])
        inet_pton(AF_INET6, adapter->gids[index], entry.gid.raw);
    return entry;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    (void)port_num, (void)flags, (void)entry_size;
    *entry = gid_entry(mock_adapter_of(context), gid_index);
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
                             uint32_t flags, size_t entry_size)
{
    (void)flags, (void)entry_size;
    uint32_t count = 0;
    for (; count < max_entries && count < MOCK_GIDS && mock_adapter_of(context)->gids[count]; count++)
        entries[count] = gid_entry(mock_adapter_of(context), count);
    return count;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return mock_refuses("ibv_fork_init") ? IBV_FORK_DISABLED : IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void)
{
    return mock_result(__func__);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (mock_refuses(__func__))
        return NULL;
    struct ibv_pd *pd = mock_make(sizeof *pd);
    pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return mock_destroy(pd);
}

static struct ibv_mr *add_region(struct ibv_pd *pd, struct mock_region like)
{
    static uint32_t last_key;
    mock_adapter_of(pd->context)->large_registrations += like.mr.length > LARGE_BYTES;
    struct mock_region *region = mock_make(sizeof *region);
    *region = like;
    region->mr.context = pd->context;
    region->mr.pd = pd;
    pthread_mutex_lock(&mock_lock);
    region->mr.lkey = region->mr.rkey = ++last_key;
    region->next = mock.regions;
    mock.regions = region;
    pthread_mutex_unlock(&mock_lock);
    return &region->mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    if (mock_refuses("ibv_reg_mr"))
        return NULL;
    return add_region(
        pd, (struct mock_region){
                .mr = {.addr = addr, .length = length}, .access = access, .address = iova, .memory = addr});
}

/* Any file that can be mapped passes for a dma-buf. As in libibverbs, `addr` holds the offset. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                                 int access)
{
    if (mock_refuses(__func__) || fcntl(fd, F_GETFD) < 0)
        return NULL;
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (memory == MAP_FAILED)
        return NULL;
    void *start = (void *)(uintptr_t)offset; /* NOLINT(performance-no-int-to-ptr) */
    return add_region(pd, (struct mock_region){.mr = {.addr = start, .length = length},
                                               .access = (unsigned)access,
                                               .address = iova,
                                               .memory = memory,
                                               .is_dma_buf = true});
}

uint8_t *mock_find_memory(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint32_t bytes,
                          unsigned access)
{
    for (const struct mock_region *region = mock.regions; region; region = region->next) {
        uint64_t offset = address - region->address;
        if (region->mr.rkey == key && region->mr.pd == domain && (region->access & access) == access &&
            offset <= region->mr.length && bytes <= region->mr.length - offset)
            return region->memory + offset;
    }
    return NULL;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    pthread_mutex_lock(&mock_lock);
    struct mock_region **place = &mock.regions;
    while (&(*place)->mr != mr)
        place = &(*place)->next;
    if ((*place)->is_dma_buf)
        munmap((*place)->memory, mr->length);
    *place = (*place)->next;
    pthread_mutex_unlock(&mock_lock);
    mock_destroy(mr);
    return mock_result(__func__);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (!mock_take(context->async_fd))
        return -1;
    *event = async_event;
    mock.objects++;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    (void)event;
    mock.objects--;
}
