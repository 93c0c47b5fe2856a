/* Flushes writes to a GPU. The adapter reads a byte back from it, and on PCIe a read passes no write. */
#include "../common/clock.h"
#include "fabric.h"

#include <errno.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    QUEUE_ENTRIES = 64,
    SCRAP_BYTES = 2, /* the first is read into, and a trial reads the second */
    LONGEST_READ_MS = 5000,
    POLLS_BEFORE_YIELDING = 1000
};

/* On a page of its own, because a forked child may lack the pages that are registered. */
static int open_scrap(struct fid_domain *domain, struct loopback *loopback)
{
    void *page = mmap(NULL, SCRAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return -errno;
    loopback->scrap = page;
    return fi_mr_reg(domain, page, SCRAP_BYTES, FI_READ | FI_REMOTE_READ, 0, 0, 0, &loopback->registration,
                     NULL);
}

static int open_queues(const xylem_device *device, struct loopback *loopback)
{
    struct fi_cq_attr queue = {.size = QUEUE_ENTRIES, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_NONE};
    struct fi_av_attr vector = {.type = device->info->domain_attr->av_type};
    int error = fi_cq_open(device->domain, &queue, &loopback->completions, NULL);
    if (!error)
        error = fi_av_open(device->domain, &vector, &loopback->peers, NULL);
    /* EFA aborts the process if an error has no event queue to go to. */
    if (!error)
        error = fi_eq_open(device->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE}, &loopback->errors,
                           NULL);
    return error;
}

static int open_endpoint(const xylem_device *device, struct loopback *loopback)
{
    struct fi_info *info = libfabric.dupinfo(device->info);
    if (!info)
        return -FI_ENOMEM;
    info->tx_attr->size = info->rx_attr->size = QUEUE_ENTRIES;
    int error = fi_endpoint(device->domain, info, &loopback->ep, NULL);
    libfabric.freeinfo(info);
    if (!error)
        error = fi_ep_bind(loopback->ep, &loopback->errors->fid, 0);
    if (!error)
        error = fi_ep_bind(loopback->ep, &loopback->peers->fid, 0);
    if (!error)
        error = fi_ep_bind(loopback->ep, &loopback->completions->fid, FI_TRANSMIT | FI_RECV);
    if (!error)
        error = gpu_forbid_copies(device, loopback->ep);
    return error ? error : fi_enable(loopback->ep);
}

static int meet_itself(struct loopback *loopback)
{
    _Alignas(max_align_t) uint8_t name[XYLEM_LINK_ADDRESS_BYTES];
    int error = fi_getname(&loopback->ep->fid, name, &(size_t){sizeof name});
    if (error)
        return error;
    int count = fi_av_insert(loopback->peers, name, 1, &loopback->itself, 0, NULL);
    if (count < 0)
        return count;
    return count == 1 ? 0 : -FI_EADDRNOTAVAIL;
}

int loopback_open(xylem_device *device)
{
    RESERVE_STREAMS_THROUGH(device->services);
    struct loopback *loopback = &device->loopback;
    sigset_t signals = block_signals();
    int error = open_scrap(device->domain, loopback);
    if (!error)
        error = open_queues(device, loopback);
    if (!error)
        error = open_endpoint(device, loopback);
    restore_signals(&signals);
    return error ? error : meet_itself(loopback);
}

void loopback_close(xylem_device *device)
{
    struct loopback *loopback = &device->loopback;
    CLOSE(loopback->ep);
    CLOSE(loopback->peers);
    CLOSE(loopback->completions);
    CLOSE(loopback->errors);
    CLOSE(loopback->registration);
    if (loopback->scrap)
        munmap(loopback->scrap, SCRAP_BYTES);
    loopback->scrap = NULL;
}

/* -FI_EAGAIN until the read has ended. */
static int poll_read(struct loopback *loopback)
{
    struct fi_cq_data_entry entry;
    ssize_t count = fi_cq_read(loopback->completions, &entry, 1);
    if (count > 0)
        return 0;
    if (count != -FI_EAVAIL)
        return count == 0 ? -FI_EAGAIN : (int)count;
    struct failed_completion failure = {0};
    (void)fi_cq_readerr(loopback->completions, &failure.entry, 0);
    return failure.entry.err && failure.entry.err != FI_EAGAIN ? -abs(failure.entry.err) : -FI_EOTHER;
}

static int read_byte(struct loopback *loopback, xylem_remote place)
{
    int64_t deadline = now_ms() + LONGEST_READ_MS;
    ssize_t refusal = -FI_EAGAIN;
    for (uint64_t polls = 0;; polls++) {
        bool is_late = now_ms() > deadline;
        if (refusal)
            refusal = fi_read(loopback->ep, loopback->scrap, 1, fi_mr_desc(loopback->registration),
                              loopback->itself, place.address, place.key, &loopback->provider_scratch);
        if (refusal && refusal != -FI_EAGAIN)
            return (int)refusal;
        int outcome = poll_read(loopback);
        if (outcome != -FI_EAGAIN)
            return outcome;
        if (is_late)
            return -FI_ETIMEDOUT;
        if (polls > POLLS_BEFORE_YIELDING)
            sched_yield();
    }
}

static xylem_remote own_place(const struct loopback *loopback)
{
    return (xylem_remote){(uintptr_t)&loopback->scrap[1], fi_mr_key(loopback->registration)};
}

/* With no place, it reads its own memory. Closing after a failure keeps a late read from ending the next. */
static xylem_status read_back(xylem_device *device, const xylem_remote *place)
{
    struct loopback *loopback = &device->loopback;
    pthread_mutex_lock(&loopback->lock);
    int error = loopback->ep ? 0 : loopback_open(device);
    if (!error)
        error = read_byte(loopback, place ? *place : own_place(loopback));
    if (error)
        loopback_close(device);
    pthread_mutex_unlock(&loopback->lock);
    return error ? device_fail(device, "flush writes to a GPU, since a read from itself fails", error)
                 : XYLEM_OK;
}

xylem_status loopback_flush(xylem_device *device, xylem_region *region, xylem_remote place)
{
    (void)region;
    return read_back(device, &place);
}

xylem_status loopback_try(xylem_device *device)
{
    return read_back(device, NULL);
}
