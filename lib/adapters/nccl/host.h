/* What the plugin knows of this host: the settings, its address, and the devices that NCCL is shown. */
#ifndef XYLEM_NCCL_HOST_H
#define XYLEM_NCCL_HOST_H

#include "channel/route.h"
#include "control/net.h"

/* What NCCL is told of a device. */
struct adapter {
    char *pci_path; /* may be null */
    uint64_t guid;
    int memory_kinds;
    struct error_text why_no_dma_buf, why_no_peer_memory;
};

/* Constant once open. It lasts as long as the process, since NCCL keeps pointers to the devices' names. */
struct host {
    struct settings settings;
    union address address;
    struct route route; /* only its devices are used: each connection has a route of its own */
    struct adapter adapters[MAX_RAILS];
};

/* Any thread may call it, any number of times. */
xylem_status host_open(const struct host **host);

/* The chosen device, and as spares those that could do its work. The route holds no reference to them. */
void host_make_route(const struct host *host, int chosen, struct route *route);

#endif
