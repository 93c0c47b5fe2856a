/* Hides the locked-memory limit while the hostile transport is loaded. It claims to pin, so that the library
 * takes an adapter's paths, but locks nothing, and its tests must not need root. */
#include <link.h>
#include <string.h>
#include <sys/resource.h>

static int is_hostile(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    return strstr(object->dlpi_name, "/libxylem-hostile.so") != NULL;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    int result = prlimit(0, resource, NULL, limit);
    if (result == 0 && resource == RLIMIT_MEMLOCK && dl_iterate_phdr(is_hostile, NULL))
        limit->rlim_cur = RLIM_INFINITY;
    return result;
}
