/* The process's open devices, shared by all communicators that ask for the same one. */
#ifndef XYLEM_DEVICE_H
#define XYLEM_DEVICE_H

#include "util/list.h"
#include "util/settings.h"

#include <sys/socket.h>
#include <xylem/transport.h>

/* Everything that decides which device a transport opens. Zeroed first, because it is compared as bytes. */
struct device_choice {
    const xylem_transport *transport;
    struct sockaddr_storage route;
    char devices[SETTING_TEXT_BYTES];
    char provider[SETTING_TEXT_BYTES];
    char gid[GID_SETTING_BYTES];
    struct port_range ports;
    uint32_t index;
    int for_gpu_memory;
    int traffic_class, service_level, ack_timeout, adaptive_routing, pkey;
};

/* The best device that the settings allow, with no route yet. */
void device_choose(struct device_choice *choice, const xylem_transport *transport,
                   const struct settings *settings);

/* Whether the user has named the devices, and so has also given their order. */
bool device_choice_is_listed(const struct device_choice *choice);

/* Constant once open, but for what the two locks guard. */
struct device {
    struct list node;
    const xylem_transport *transport;
    xylem_device *handle;
    xylem_device_info info;
    struct device_choice choice;
    int numa_node;        /* -1 if it is unknown */
    uint64_t pci_address; /* the same on hosts of one model; 0 if it is unknown */

    unsigned unpinning; /* registrations that are being undone, under the lock on pins */

    /* The device list's lock guards the rest. */
    unsigned users, endpoints;
    bool is_retired; /* it has failed, and is given to nobody else */
    bool is_closed;  /* it is retired and has no endpoint, so only its description is left */
};

/* An exclusive device is opened afresh for each caller. */
xylem_status device_acquire(const struct device_choice *choice, struct device **device);
void device_release(struct device *device);

/* For an endpoint: this device, or the same adapter opened afresh if it is exclusive or retired. */
xylem_status device_attach(const struct device *like, struct device **device);

/* The last endpoint closes a device that has failed, since the kernel may need that to make it anew. */
void device_detach(struct device *device, bool has_failed);

/* One that is closed might reach any. */
bool device_might_reach(const struct device *device, const uint8_t *address);

/* Whether the device can write between GPUs in this way. If not, the thread's last error says why. */
bool device_reaches_gpu(const struct device *device, xylem_gpu_access access);

static inline bool device_can(const struct device *device, xylem_device_ability ability)
{
    return device->info.abilities & ability;
}

/* Finds a transport by its name, or by the path of its module. Modules stay loaded. UNSUPPORTED says that
 * it is not to be had, and not missed; a host that has an RDMA device misses verbs. */
xylem_status transport_load(const char *name, const xylem_transport **transport);

/* For a program that holds its own copy of the library, and so does not lie beside the modules. The path
 * ends with a slash. */
void transport_set_folder(const char *folder);

static inline bool transport_maps(const xylem_transport *transport)
{
    return transport->map != NULL;
}

#endif
