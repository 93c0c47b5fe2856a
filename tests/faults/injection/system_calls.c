/* Wraps the C library's calls for memory, descriptors and threads. */
#include "injection.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

static struct injection *_Atomic current;
static _Atomic int allocations, mappings, adapter_objects;

void injection_set(struct injection *injection)
{
    current = injection;
}

bool injection_strikes(const char *function, int error, bool is_adapters)
{
    struct injection *injection = current;
    if (!injection || (injection->adapter_only && !is_adapters) || ++injection->calls != injection->doomed)
        return false;
    (void)snprintf(injection->failed, sizeof injection->failed, "%s", function);
    errno = error;
    return true;
}

void injection_count_adapter_objects(int change)
{
    adapter_objects += change;
}

static bool is_providers_socket(const char *name)
{
    int descriptor = (int)strtol(name, NULL, 10);
    struct sockaddr_storage address = {0};
    socklen_t bytes = sizeof address;
    return getsockname(descriptor, (struct sockaddr *)&address, &bytes) == 0 &&
           address.ss_family == AF_INET && fcntl(descriptor, F_GETFD) == 0;
}

/* A null `counts` takes them all. */
static int count_entries(const char *path, bool (*counts)(const char *name))
{
    DIR *folder = opendir(path);
    if (!folder)
        return -1;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.' && (!counts || counts(entry->d_name));
    closedir(folder);
    return count;
}

struct holdings holdings_now(void)
{
    int providers = count_entries("/proc/self/fd", is_providers_socket);
    int descriptors = count_entries("/proc/self/fd", NULL) - providers;
    int threads = count_entries("/proc/self/task", NULL);
    return (struct holdings){allocations, mappings, adapter_objects, descriptors, threads, providers};
}

static bool lacks_memory(const char *function)
{
    return injection_strikes(function, ENOMEM, false);
}

static bool lacks_descriptors(const char *function)
{
    return injection_strikes(function, EMFILE, false);
}

static void *counted(void *memory, const void *replaced)
{
    allocations += memory && !replaced;
    return memory;
}

WRAP(void *, malloc, (size_t bytes))
{
    return lacks_memory("malloc") ? NULL : counted(real_malloc(bytes), NULL);
}

WRAP(void *, calloc, (size_t count, size_t bytes))
{
    return lacks_memory("calloc") ? NULL : counted(real_calloc(count, bytes), NULL);
}

WRAP(void *, realloc, (void *old, size_t bytes))
{
    return lacks_memory("realloc") ? NULL : counted(real_realloc(old, bytes), old);
}

WRAP(void *, reallocarray, (void *old, size_t count, size_t bytes))
{
    return lacks_memory("reallocarray") ? NULL : counted(real_reallocarray(old, count, bytes), old);
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t bytes))
{
    return lacks_memory("aligned_alloc") ? NULL : counted(real_aligned_alloc(alignment, bytes), NULL);
}

WRAP(void, free, (void *memory))
{
    allocations -= memory != NULL;
    real_free(memory);
}

/* Meson's 64-bit file offsets give mmap this name. */
WRAP(void *, mmap64, (void *address, size_t bytes, int protection, int flags, int file, off64_t offset))
{
    void *view =
        lacks_memory("mmap") ? MAP_FAILED : real_mmap64(address, bytes, protection, flags, file, offset);
    mappings += view != MAP_FAILED;
    return view;
}

WRAP(int, munmap, (void *address, size_t bytes))
{
    mappings--;
    return real_munmap(address, bytes);
}

WRAP(int, memfd_create, (const char *name, unsigned flags))
{
    return lacks_descriptors("memfd_create") ? -1 : real_memfd_create(name, flags);
}

WRAP(int, eventfd, (unsigned value, int flags))
{
    return lacks_descriptors("eventfd") ? -1 : real_eventfd(value, flags);
}

WRAP(int, socket, (int domain, int type, int protocol))
{
    return lacks_descriptors("socket") ? -1 : real_socket(domain, type, protocol);
}

WRAP(int, epoll_create1, (int flags))
{
    return lacks_descriptors("epoll_create1") ? -1 : real_epoll_create1(flags);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument))
{
    return injection_strikes("pthread_create", EAGAIN, false)
               ? EAGAIN
               : real_pthread_create(thread, attributes, run, argument);
}
