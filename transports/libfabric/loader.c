/* Loads and starts libfabric, and leaves the process's signal handlers and environment as they were. */
#include "fabric.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY_NAME "libfabric.so.1"

/* libfabric reads these once, as it starts, and has no other way to take them. The user's own values win. */
static char start_settings[][32] = {
    /* With a staging buffer, a completed write can sit in this process until its next call. */
    "FI_TCP_STAGING_SBUF_SIZE=0",
    "FI_NET_STAGING_SBUF_SIZE=0",
    /* The cache hooks the allocator, and keeps a key valid after deregistration. */
    "FI_MR_CACHE_MAX_COUNT=0",
    /* Slingshot writes with completion data only on request. */
    "FI_CXI_ENABLE_WRITEDATA=1",
    /* libinfinipath, which some builds link, would take over SIGTERM, SIGSEGV and others. */
    "IPATH_NO_BACKTRACE=1",
};
enum {
    SETTING_COUNT = sizeof start_settings / sizeof *start_settings,
    STAGING_SETTING_COUNT = 2
};

struct library libfabric;

static char load_error[256];
/* Never freed: another thread may be reading it, or it may still be the environment. */
static char **extended_environment;

sigset_t block_signals(void)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    return previous;
}

void restore_signals(const sigset_t *previous)
{
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}

struct setting_name {
    char text[sizeof *start_settings];
};

static struct setting_name name_of(const char *setting)
{
    struct setting_name name = {0};
    memcpy(name.text, setting, strcspn(setting, "="));
    return name;
}

/* setenv could free the array under another thread's getenv, so the settings go into a copy. */
static bool extend_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    extended_environment = (char **)calloc(count + SETTING_COUNT + 1, sizeof *extended_environment);
    if (!extended_environment)
        return false;
    for (size_t i = 0; i < count; i++)
        extended_environment[i] = environ[i];
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (!getenv(name_of(start_settings[i]).text))
            extended_environment[count++] = start_settings[i];
    environ = extended_environment;
    return true;
}

static void retract_environment(void)
{
    for (size_t i = SETTING_COUNT; i-- > 0;) {
        struct setting_name name = name_of(start_settings[i]);
        if (getenv(name.text) == start_settings[i] + strlen(name.text) + 1)
            unsetenv(name.text);
    }
}

static bool staging_is_off(void)
{
    for (size_t i = 0; i < STAGING_SETTING_COUNT; i++) {
        const char *value = getenv(name_of(start_settings[i]).text);
        if (!value || strcmp(value, "0") != 0)
            return false;
    }
    return true;
}

static bool find_functions(void *handle)
{
    __typeof__(fi_version) *version = dlsym(handle, "fi_version");
    libfabric.getinfo = dlsym(handle, "fi_getinfo");
    libfabric.dupinfo = dlsym(handle, "fi_dupinfo");
    libfabric.freeinfo = dlsym(handle, "fi_freeinfo");
    libfabric.fabric = dlsym(handle, "fi_fabric");
    libfabric.strerror = dlsym(handle, "fi_strerror");
    if (!version || !libfabric.getinfo || !libfabric.dupinfo || !libfabric.freeinfo || !libfabric.fabric ||
        !libfabric.strerror)
        return false;
    uint32_t compiled = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
    libfabric.release = version();
    uint32_t wanted = compiled > LEAST_FOR_EFA ? compiled : LEAST_FOR_EFA;
    libfabric.version = libfabric.release < wanted ? libfabric.release : wanted;
    return true;
}

static void open_and_start(void)
{
    void *handle = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
    if (!handle || !find_functions(handle)) {
        const char *reason = dlerror();
        (void)snprintf(load_error, sizeof load_error, "%s", reason ? reason : "it lacks a function");
        return;
    }
    /* The first query starts every provider. This one only lists them, and probes no hardware. */
    struct fi_info *providers = NULL;
    if (libfabric.getinfo(libfabric.version, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers) == 0)
        libfabric.freeinfo(providers);
}

static void load(void)
{
    static struct sigaction handlers[NSIG];
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &handlers[number]);

    /* If the program has libfabric already, that may have started with none of the settings. */
    bool started_by_others = dlopen(LIBRARY_NAME, RTLD_LAZY | RTLD_NOLOAD) != NULL;
    bool off_for_others = staging_is_off();
    bool extended = extend_environment();
    libfabric.unbuffered = started_by_others ? off_for_others : staging_is_off();
    open_and_start();
    if (extended)
        retract_environment();

    for (int number = 1; number < NSIG; number++) {
        struct sigaction handler;
        if (sigaction(number, NULL, &handler) == 0 && handler.sa_handler != handlers[number].sa_handler)
            sigaction(number, &handlers[number], NULL);
    }
}

xylem_status load_libfabric(const xylem_services *services)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_error[0])
        return services->fail(XYLEM_ERR_UNSUPPORTED,
                              "cannot load libfabric (%s); install it (Debian and Ubuntu: libfabric1), or "
                              "add its folder to LD_LIBRARY_PATH",
                              load_error);
    return XYLEM_OK;
}
