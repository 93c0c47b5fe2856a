/* Finds and loads the libpmix that suits the launcher. */
#include "control/pmix_library.h"

#include "util/log.h"
#include "util/numbers.h"
#include "util/process.h"
#include "util/text.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static const char library_name[] = "libpmix.so.2";

static void *open_library_of(pid_t process)
{
    FILE *maps = fopen(phrase("/proc/%d/maps", process).text, "re");
    if (!maps)
        return NULL;
    char line[PATH_MAX + 128], *path = NULL;
    while (!path && fgets(line, sizeof line, maps))
        if (strchr(line, '/') && strncmp(strrchr(line, '/') + 1, library_name, strlen(library_name)) == 0)
            path = strchr(line, '/');
    fclose(maps);
    return path ? dlopen(strsep(&path, "\n"), RTLD_NOW | RTLD_LOCAL) : NULL;
}

/* An MPI library in this process must share one client with xylem. Failing that, the launcher's daemon is an
 * ancestor, and its own copy is sure to suit it, wherever that is installed. Under sudo the ancestors
 * include another user's, who must not choose the code that root runs. */
static void *open_library(void)
{
    void *library = dlopen(library_name, RTLD_NOW | RTLD_NOLOAD);
    bool trusts_ancestors = !getauxval(AT_SECURE);
    for (pid_t above = getppid(); !library && trusts_ancestors && above > 0; above = process_parent(above))
        library = process_is_trusted(above) ? open_library_of(above) : NULL;
    return library ? library : dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
}

xylem_status pmix_library_load(struct pmix_library *library)
{
    void *handle = open_library(); /* never unloaded, since it starts a thread */
    if (!handle)
        return fail(XYLEM_ERR_UNSUPPORTED, "PMIx's library cannot be loaded (%s)", dlerror());
    const struct {
        const char *name;
        void *field;
    } entries[] = {{"PMIx_Init", &library->init},
                   {"PMIx_Finalize", &library->finalize},
                   {"PMIx_Put", &library->put},
                   {"PMIx_Commit", &library->commit},
                   {"PMIx_Fence", &library->fence},
                   {"PMIx_Get", &library->get},
                   {"PMIx_Error_string", &library->error_string}};
    void *symbol = NULL;
    for (size_t i = 0; i < LENGTH_OF(entries); i++) {
        if (!(symbol = dlsym(handle, entries[i].name)))
            return fail(XYLEM_ERR_UNSUPPORTED, "%s lacks %s", library_name, entries[i].name);
        memcpy(entries[i].field, &symbol, sizeof symbol);
    }
    Dl_info origin;
    if (dladdr(symbol, &origin))
        log_at(XYLEM_LOG_INFO, "PMIx comes from %s", origin.dli_fname);
    return XYLEM_OK;
}
