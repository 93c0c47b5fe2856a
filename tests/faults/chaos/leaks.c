/* Counts what a rank holds of the kernel's: descriptors, threads, mappings and queue pairs. */
#include "chaos.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

/* The kernel lists a thread for a moment after it has been joined. */
static const double settling_seconds = 5;

struct stock {
    int descriptors, threads, mappings;
};

static struct stock at_start;

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        give_up("cannot read %s", path);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Segments and adapters' queues are shared mappings. Private ones are the C library's to keep. */
static int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        give_up("cannot read /proc/self/maps");
    int count = 0;
    for (char modes[5]; fscanf(maps, "%*s %4s%*[^\n]", modes) == 1;)
        count += modes[3] == 's';
    fclose(maps);
    return count;
}

static struct stock take_stock(void)
{
    return (struct stock){count_entries("/proc/self/fd"), count_entries("/proc/self/task"),
                          count_shared_mappings()};
}

/* librdmacm opens each device once, and keeps it for as long as the process lives. */
static void let_rdmacm_open_its_devices(void)
{
    const char *transport = getenv("XYLEM_TRANSPORT");
    void *library = transport && strstr(transport, "verbs") ? dlopen("librdmacm.so.1", RTLD_NOW) : NULL;
    if (!library)
        return;
    void *(*list_devices)(int *) = dlsym(library, "rdma_get_devices");
    void (*free_list)(void *) = dlsym(library, "rdma_free_devices");
    void *devices = list_devices && free_list ? list_devices(NULL) : NULL;
    if (devices)
        free_list(devices);
}

static void show_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[128];
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, target, sizeof target);
        if (length > 0)
            dprintf(STDERR_FILENO, "%s=%.*s ", entry->d_name, (int)length, target);
    }
    closedir(folder);
}

void leaks_take_stock(struct rank *self)
{
    (void)self;
    let_rdmacm_open_its_devices();
    /* The heap's first arena lasts as long as the process. */
    void *memory;
    must(xylem_mem_alloc(1, &memory));
    must(xylem_mem_free(memory));
    at_start = take_stock();
}

void leaks_check(struct rank *self)
{
    (void)self;
    for (double deadline = seconds_now() + settling_seconds;; sleep_for(0.01)) {
        struct stock now = take_stock();
        if (memcmp(&now, &at_start, sizeof now) == 0)
            break;
        if (seconds_now() < deadline)
            continue;
        show_descriptors();
        give_up("LEAK: %d descriptors, %d threads, %d mappings", now.descriptors - at_start.descriptors,
                now.threads - at_start.threads, now.mappings - at_start.mappings);
    }
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
}

int leaks_count_queue_pairs(const struct job *job)
{
    FILE *listing = popen("rdma resource show qp", "re");
    if (!listing)
        return -1;
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, listing);) {
        const char *field = strstr(line, " pid ");
        long pid = field ? strtol(field + strlen(" pid "), NULL, 10) : 0;
        for (int rank = 0; rank < job->plan.ranks; rank++)
            count += !job->ranks[rank].ended && job->ranks[rank].pid == pid;
    }
    return pclose(listing) == 0 ? count : -1;
}
