/* Finds transports: shm is built in, and the others are modules that lie beside the library. */
#include "memory/device.h"
#include "util/streams.h"
#include "util/text.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef XYLEM_HAS_SHM
extern const xylem_transport shm_transport;
#endif

static char library_folder[PATH_MAX];

/* At load time, because the loader's path may be relative to a working folder that changes later. */
__attribute__((constructor)) static void find_library_folder(void)
{
    Dl_info library;
    if (!dladdr(library_folder, &library) || !realpath(library.dli_fname, library_folder))
        library_folder[0] = '\0';
    char *slash = strrchr(library_folder, '/');
    if (slash)
        slash[1] = '\0';
}

void transport_set_folder(const char *folder)
{
    text_copy(library_folder, sizeof library_folder, folder);
}

static bool is_complete(const xylem_transport *t)
{
    bool connects = t->name && t->open_device && t->close_device && t->reaches && t->open_endpoint &&
                    t->close_endpoint && t->open_link && t->connect && t->poll && t->arm;
    bool writes = t->register_memory && t->deregister_memory && t->write;
    return connects && (t->map ? t->share && t->wake : writes);
}

static xylem_status load_module(const char *path, const xylem_transport **transport)
{
    /* Never unloaded: vendors' libraries leave threads and exit handlers behind. */
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module)
        return fail(XYLEM_ERR_UNSUPPORTED, "cannot load its module: %s", dlerror());
    const xylem_transport *table = dlsym(module, "xylem_transport_module");
    if (!table)
        return fail(XYLEM_ERR_ARGUMENT, "%s is no transport: it lacks the symbol xylem_transport_module",
                    path);
    if (table->version < 1 || table->version > XYLEM_TRANSPORT_VERSION)
        return fail(XYLEM_ERR_ARGUMENT, "%s has transport interface %u, and this library knows up to %d",
                    path, table->version, XYLEM_TRANSPORT_VERSION);
    const size_t first_release_bytes = offsetof(xylem_transport, wake) + sizeof table->wake;
    if (table->size < first_release_bytes || !is_complete(table))
        return fail(XYLEM_ERR_ARGUMENT, "%s leaves out entry points that a transport must have", path);
    *transport = table;
    return XYLEM_OK;
}

static xylem_status find_transport(const char *name, const xylem_transport **transport)
{
#ifdef XYLEM_HAS_SHM
    if (strcmp(name, "shm") == 0) {
        *transport = &shm_transport;
        return XYLEM_OK;
    }
#endif
    if (strchr(name, '/'))
        return load_module(name, transport);
    char path[PATH_MAX] = "";
    text_append(path, sizeof path, "%slibxylem-%s.so", library_folder, name);
    if (library_folder[0] && access(path, F_OK) != 0)
        return fail(XYLEM_ERR_UNSUPPORTED, "xylem was built without it; configure with -D%s=enabled", name);
    return load_module(path, transport);
}

static bool host_has_rdma_device(void)
{
    DIR *folder = opendir("/sys/class/infiniband");
    bool found = false;
    for (const struct dirent *entry; folder && !found && (entry = readdir(folder));)
        found = entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return found;
}

xylem_status transport_load(const char *name, const xylem_transport **transport)
{
    RESERVE_STANDARD_STREAMS();
    xylem_status status = find_transport(name, transport);
    if (status != XYLEM_OK && strcmp(name, "verbs") == 0 && host_has_rdma_device())
        return fail(XYLEM_ERR_TRANSPORT, "this host has an RDMA device, but %s; is rdma-core installed?",
                    error_latest());
    return status;
}
