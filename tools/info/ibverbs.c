/* Asks libibverbs what the kernel's files do not tell. It is opened at run time, since a host may lack it. */
#include "info.h"

#include <dlfcn.h>
#include <string.h>

static void *library;

const char *ibverbs_load(void)
{
    static struct phrase reason;
    library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library)
        return NULL;
    reason = phrase("%s", dlerror());
    return reason.text;
}

#ifdef HAS_VERBS
#include <infiniband/verbs.h>

#define IBV(name) ((__typeof__(ibv_##name) *)dlsym(library, "ibv_" #name))

static struct ibv_device *find_device(const char *name)
{
    static struct ibv_device **devices;
    if (!devices && library)
        devices = IBV(get_device_list)(NULL);
    for (size_t i = 0; devices && devices[i]; i++)
        if (strcmp(IBV(get_device_name)(devices[i]), name) == 0)
            return devices[i];
    return NULL;
}

bool ibverbs_omits(const char *device)
{
    return !find_device(device);
}

int ibverbs_mtu(const char *device, unsigned port)
{
    struct ibv_device *found = find_device(device);
    struct ibv_context *context = found ? IBV(open_device)(found) : NULL;
    if (!context)
        return 0;
    /* The exported function fills in the structure's older fields, which include the MTU. */
    struct ibv_port_attr attributes = {0};
    int error = IBV(query_port)(context, (uint8_t)port, (struct _compat_ibv_port_attr *)&attributes);
    IBV(close_device)(context);
    return error || attributes.active_mtu < IBV_MTU_256 ? 0 : 256 << (attributes.active_mtu - IBV_MTU_256);
}

#else /* built without rdma-core's headers */

bool ibverbs_omits(const char *device)
{
    (void)device;
    return false;
}

int ibverbs_mtu(const char *device, unsigned port)
{
    (void)device, (void)port;
    return 0;
}

#endif
