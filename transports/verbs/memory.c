/* Registers memory, and explains a refusal to pin it. A region is the ibv_mr itself. */
#include "verbs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

struct size_text {
    char text[32];
};

static struct size_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        amount /= 1024;
    struct size_text result;
    (void)snprintf(result.text, sizeof result.text, "%.4g %s", amount, units[unit]);
    return result;
}

void memory_describe_limit(char *text, size_t capacity)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        (void)snprintf(text, capacity, "`ulimit -l` sets no limit, so the host or the adapter has run out");
    else
        (void)snprintf(text, capacity, "the locked-memory limit is %s; raise it with `ulimit -l`",
                       size_text(limit.rlim_cur).text);
}

static xylem_status explain_refusal(const xylem_device *device, size_t bytes, bool writable, int error)
{
    char reason[CAUSE_BYTES];
    if (error == ENOMEM || error == EPERM)
        memory_describe_limit(reason, sizeof reason);
    else if (error == EFAULT)
        (void)snprintf(reason, sizeof reason, "it is not all ordinary, mapped%s memory",
                       writable ? ", writable" : "");
    else
        (void)snprintf(reason, sizeof reason, "%s", strerror(error));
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
