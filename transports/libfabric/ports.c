/* Keeps a TCP provider's listeners to the job's range of ports. */
#include "fabric.h"

#include <netinet/in.h>
#include <unistd.h>

static void set_port(struct sockaddr *address, unsigned port)
{
    if (address->sa_family == AF_INET6)
        ((struct sockaddr_in6 *)address)->sin6_port = htons((uint16_t)port);
    else
        ((struct sockaddr_in *)address)->sin_port = htons((uint16_t)port);
}

int listen_in_range(xylem_endpoint *endpoint, int (*start)(xylem_endpoint *endpoint, struct fi_info *info))
{
    const xylem_device *device = endpoint->device;
    if (!device->first_port)
        return start(endpoint, device->info);
    struct fi_info *info = libfabric.dupinfo(device->info);
    if (!info)
        return -FI_ENOMEM;
    /* A host's ranks begin at different ports, so most need one try. */
    unsigned count = device->last_port - device->first_port + 1U, offset = (unsigned)getpid();
    int error = -FI_EADDRINUSE;
    for (unsigned i = 0; i < count && error == -FI_EADDRINUSE; i++) {
        set_port(info->src_addr, device->first_port + (offset + i) % count);
        error = start(endpoint, info);
    }
    libfabric.freeinfo(info);
    return error;
}

xylem_status fail_to_listen(const xylem_device *device, const char *action, int error)
{
    if (!device->first_port || (error != -FI_EADDRINUSE && error != -FI_EACCES))
        return device_fail(device, action, error);
    return device->services->fail(XYLEM_ERR_RESOURCE, "libfabric %s: cannot listen on ports %u-%u: %s",
                                  device->name, device->first_port, device->last_port,
                                  error == -FI_EACCES ? "they are privileged; raise XYLEM_PORTS above 1023"
                                                      : "all are in use; widen XYLEM_PORTS, since each "
                                                        "communicator of each rank takes one");
}
