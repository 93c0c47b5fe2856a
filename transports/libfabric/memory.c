/* Registers memory with a domain, and with its endpoint where the provider ties the two. */
#include "../common/pinning.h"
#include "fabric.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    KEY_ATTEMPTS = 8 /* short keys can collide */
};

/* Under FI_MR_ENDPOINT, a region that is still open. */
struct binding {
    struct binding *next;
    struct fid_mr *mr;
};

/* A region is the provider's fid_mr, or this one for a source that the provider need not know of. */
static struct fid_mr unregistered;

static bool has_mode(const xylem_device *device, int bit)
{
    return (device->info->domain_attr->mr_mode & bit) != 0;
}

static int draw_key(xylem_device *device, uint64_t *key)
{
    int error = 0;
    pthread_mutex_lock(&device->lock);
    if (device->keys_left == 0 && getrandom(device->keys, sizeof device->keys, 0) == sizeof device->keys)
        device->keys_left = KEY_BATCH;
    if (device->keys_left > 0)
        *key = device->keys[--device->keys_left];
    else
        error = -errno;
    pthread_mutex_unlock(&device->lock);

    size_t key_bytes = device->info->domain_attr->mr_key_size;
    if (key_bytes < sizeof *key)
        *key &= (UINT64_C(1) << key_bytes * CHAR_BIT) - 1;
    return error;
}

static int bind_region(xylem_device *device, struct fid_mr *mr)
{
    struct binding *binding = calloc(1, sizeof *binding);
    if (!binding)
        return -FI_ENOMEM;
    pthread_mutex_lock(&device->lock);
    int error = device->region_owner ? fi_mr_bind(mr, &device->region_owner->fid, 0) : -FI_EOPBADSTATE;
    if (!error)
        error = fi_mr_enable(mr);
    if (error) {
        free(binding);
    } else {
        *binding = (struct binding){device->bindings, mr};
        device->bindings = binding;
    }
    pthread_mutex_unlock(&device->lock);
    return error;
}

static int create_region(xylem_device *device, void *memory, size_t bytes, bool writable, struct fid_mr **mr)
{
    uint64_t access = writable ? FI_WRITE | FI_REMOTE_WRITE : FI_WRITE;
    int error = -FI_ENOKEY;
    for (int attempt = 0; error == -FI_ENOKEY && attempt < KEY_ATTEMPTS; attempt++) {
        uint64_t key = 0;
        error = has_mode(device, FI_MR_PROV_KEY) ? 0 : draw_key(device, &key);
        if (!error)
            error = fi_mr_reg(device->domain, memory, bytes, access, 0, key, 0, mr, NULL);
    }
    if (error || !has_mode(device, FI_MR_ENDPOINT))
        return error;
    error = bind_region(device, *mr);
    if (error)
        CLOSE(*mr);
    return error;
}

static xylem_status fail_to_register(const xylem_device *device, size_t bytes, int error)
{
    if (device->over_tcp || !is_pinning_refusal(-error))
        return device_fail(device, "register memory", error);
    return device->services->fail(XYLEM_ERR_RESOURCE, "cannot pin %s for libfabric %s: %s",
                                  size_text(bytes).text, device->name, pinning_remedy().text);
}

xylem_status memory_register(xylem_device *device, void *memory, size_t bytes, bool writable,
                             xylem_region **region, xylem_remote *remote)
{
    struct fid_mr *mr = &unregistered;
    /* An adapter's provider that accepts an unregistered source pins it anew for every write. */
    if (writable || !device->over_tcp || has_mode(device, FI_MR_LOCAL)) {
        int error = create_region(device, memory, bytes, writable, &mr);
        if (error)
            return fail_to_register(device, bytes, error);
    }
    *region = (xylem_region *)mr;
    *remote = (xylem_remote){.address = has_mode(device, FI_MR_VIRT_ADDR) ? (uintptr_t)memory : 0,
                             .key = fi_mr_key(mr)};
    return XYLEM_OK;
}

static void close_region(const xylem_device *device, struct fid_mr *mr)
{
    int error = mr == &unregistered ? 0 : fi_close(&mr->fid);
    if (error)
        device->services->log(XYLEM_LOG_WARN, "libfabric %s: cannot deregister memory: %s", device->name,
                              libfabric.strerror(-error));
}

static void remove_binding(const xylem_device *device, struct binding **place)
{
    struct binding *binding = *place;
    *place = binding->next;
    close_region(device, binding->mr);
    free(binding);
}

void memory_deregister(xylem_device *device, xylem_region *region)
{
    struct fid_mr *mr = (struct fid_mr *)region;
    if (!has_mode(device, FI_MR_ENDPOINT)) {
        close_region(device, mr);
        return;
    }
    pthread_mutex_lock(&device->lock);
    struct binding **place = &device->bindings;
    while (*place && (*place)->mr != mr)
        place = &(*place)->next;
    if (*place)
        remove_binding(device, place);
    pthread_mutex_unlock(&device->lock);
}

void memory_set_owner(xylem_device *device, struct fid_ep *owner)
{
    if (!has_mode(device, FI_MR_ENDPOINT))
        return;
    pthread_mutex_lock(&device->lock);
    while (device->bindings)
        remove_binding(device, &device->bindings);
    device->region_owner = owner;
    pthread_mutex_unlock(&device->lock);
}

void *region_descriptor(xylem_region *region)
{
    return region ? fi_mr_desc((struct fid_mr *)region) : NULL;
}
