/* What the plugin knows of this host: the settings, its address, and the devices that NCCL is shown. */
#ifndef XYLEM_NCCL_HOST_H
#define XYLEM_NCCL_HOST_H

#include "channel/route.h"
#include "control/net.h"

/* Constant once open. It lasts as long as the process, since NCCL keeps pointers to the devices' names. */
struct host {
    struct settings settings;
    union address address;
    struct route route;         /* only its devices are used: each connection has a route of its own */
    char *pci_paths[MAX_RAILS]; /* null for a device that has none */
};

/* Any thread may call it, any number of times. */
xylem_status host_open(const struct host **host);

/* Under LL128 the GPU takes the end of each 128 bytes as proof of the rest, without waiting for the receive.
 * A copy may store them in any order. NCCL leaves LL128 off where there is no GPUDirect, unless forced. */
xylem_status host_check_protocols(void);

#endif
