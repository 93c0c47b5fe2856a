/* What AWS's Elastic Fabric Adapter needs beyond the other providers. */
#include "fabric.h"

#include <stdatomic.h>

enum {
    /* An endpoint pins about 9 KB for each entry of its queues, which by default have thousands. */
    SEND_QUEUE_ENTRIES = 256,
    RECEIVE_QUEUE_ENTRIES = 512,
    OPTION_EMULATED_READ = 1 - (0xefa << 16), /* headers before 1.18 lack these names */
    OPTION_EMULATED_WRITE = 2 - (0xefa << 16)
};

void efa_shrink_queues(struct fi_info *info)
{
    if (!provider_is(info, "efa"))
        return;
    if (info->tx_attr->size > SEND_QUEUE_ENTRIES)
        info->tx_attr->size = SEND_QUEUE_ENTRIES;
    if (info->rx_attr->size > RECEIVE_QUEUE_ENTRIES)
        info->rx_attr->size = RECEIVE_QUEUE_ENTRIES;
}

/* A library that does not know the option has no RDMA write either. */
static bool emulates(struct fid_ep *ep, int option)
{
    bool is_emulated = true;
    (void)fi_getopt(&ep->fid, FI_OPT_ENDPOINT, option, &is_emulated, &(size_t){sizeof is_emulated});
    return is_emulated;
}

bool efa_emulates_rdma(struct fid_ep *ep)
{
    return emulates(ep, OPTION_EMULATED_WRITE) || emulates(ep, OPTION_EMULATED_READ);
}

void efa_check_rdma(const xylem_endpoint *endpoint)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    const xylem_device *device = endpoint->device;
    if (!provider_is(device->info, "efa"))
        return;
    if (emulates(endpoint->shared, OPTION_EMULATED_WRITE) && !atomic_flag_test_and_set(&warned))
        device->services->log(
            XYLEM_LOG_WARN,
            "libfabric %s emulates RDMA writes with sends and copies, which is slow; real ones need "
            "libfabric 1.18 or later (this is %u.%u), an instance type that has them, and no "
            "FI_EFA_USE_DEVICE_RDMA=0",
            device->name, FI_MAJOR(libfabric.release), FI_MINOR(libfabric.release));
}
