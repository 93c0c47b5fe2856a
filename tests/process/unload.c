/* unload LIBXYLEM MODULE...: a rank that closes each of them while unused, and then the library while in use.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <xylem.h>

static bool outlasts_dlclose(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library || dlclose(library) != 0)
        return false;
    library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    return library && dlclose(library) == 0;
}

#define FIND(name) __typeof__(name)(*call_##name) = dlsym(library, #name)

static bool communicator_outlasts_dlclose(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    FIND(xylem_comm_create);
    FIND(xylem_barrier);
    FIND(xylem_wait);
    FIND(xylem_comm_destroy);
    xylem_comm *comm;
    xylem_request *request;
    return call_xylem_comm_create(NULL, &comm) == XYLEM_OK &&
           call_xylem_barrier(comm, &request) == XYLEM_OK && dlclose(library) == 0 &&
           call_xylem_wait(request) == XYLEM_OK && call_xylem_comm_destroy(comm) == XYLEM_OK;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (!outlasts_dlclose(argv[i])) {
            (void)fprintf(stderr, "%s did not stay loaded\n", argv[i]);
            return 1;
        }
    return !communicator_outlasts_dlclose(argv[1]);
}
