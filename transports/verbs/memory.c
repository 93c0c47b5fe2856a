/* Registers memory, and explains a refusal to pin it. A region is the ibv_mr itself. */
#include "../common/pinning.h"
#include "verbs.h"

#include <errno.h>
#include <string.h>

static xylem_status explain_refusal(const xylem_device *device, size_t bytes, bool writable, int error)
{
    struct pinning_text remedy = pinning_remedy();
    const char *reason = is_pinning_refusal(error) ? remedy.text : strerror(error);
    if (error == EFAULT)
        reason = writable ? "it is not all ordinary, mapped, writable memory"
                          : "it is not all ordinary, mapped memory";
    return device->services->fail(XYLEM_ERR_RESOURCE, "cannot pin %s for %s: %s", size_text(bytes).text,
                                  device->port.name, reason);
}

xylem_status memory_register(xylem_device *device, void *memory, size_t bytes, bool writable,
                             xylem_region **region, xylem_remote *remote)
{
    /* Relaxed ordering is safe because nobody reads a payload before its completion, which stays ordered.
     * The flag is an optional one: a driver that lacks it ignores it. */
    unsigned access = IBV_ACCESS_RELAXED_ORDERING;
    if (writable)
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    struct ibv_mr *registration = ibv_reg_mr_iova2(device->domain, memory, bytes, (uintptr_t)memory, access);
    if (!registration)
        return explain_refusal(device, bytes, writable, errno);
    *region = (xylem_region *)registration;
    *remote = (xylem_remote){.address = (uintptr_t)memory, .key = registration->rkey};
    return XYLEM_OK;
}

void memory_deregister(xylem_device *device, xylem_region *region)
{
    int error = ibv_dereg_mr((struct ibv_mr *)region);
    if (error)
        device->services->log(XYLEM_LOG_WARN, "verbs: cannot unpin memory from %s: %s", device->port.name,
                              strerror(error));
}
