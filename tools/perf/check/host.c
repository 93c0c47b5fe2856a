/* Describes this host: its kernel, its limit on locked memory, its huge pages and its RDMA ports. */
#include "check.h"
#include "variables.h"

#include "device_list.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#define ADAPTERS "/sys/class/infiniband/"

struct phrase attribute(const char *folder, const char *name)
{
    char path[PATH_MAX] = "";
    struct phrase line = {""};

    text_append(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return line;
    if (!fgets(line.text, sizeof line.text, file))
        line.text[0] = '\0';
    fclose(file);
    line.text[strcspn(line.text, "\n")] = '\0';
    return line;
}

/* The kernel lists the modes, and puts brackets round the one in force. */
static void read_huge_page_mode(char mode[WORD_BYTES], const char *name)
{
    struct phrase modes = attribute("/sys/kernel/mm/transparent_hugepage", name);
    const char *bracket = strchr(modes.text, '[');

    text_copy(mode, WORD_BYTES, bracket ? bracket + 1 : "");
    mode[strcspn(mode, "]")] = '\0';
}

/* A privilege lifts the limit, except in a rootless container, so the kernel is asked. No page is touched. */
static double lockable_bytes(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    size_t beyond = limit.rlim_cur + (size_t)sysconf(_SC_PAGESIZE);
    void *range = mmap(NULL, beyond, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED)
        return (double)limit.rlim_cur;
    bool is_lifted = mlock2(range, beyond, MLOCK_ONFAULT) == 0;
    munmap(range, beyond);
    return is_lifted ? INFINITY : (double)limit.rlim_cur;
}

/* No transport offers a port that is down, so only sysfs shows it. */
static void examine_port(const char *folder, const struct device_list *wanted)
{
    const char *adapter = folder + strlen(ADAPTERS);
    struct phrase name = phrase("%.*s", (int)strcspn(adapter, "/"), adapter);
    struct phrase state = attribute(folder, "state");
    unsigned port = (unsigned)strtoul(strrchr(folder, '/') + 1, NULL, 10);

    if (strstr(state.text, "ACTIVE") || (wanted->count > 0 && device_list_find(wanted, name.text, port) < 0))
        return;
    add_finding(
        SEVERITY_WARNING, "port-down",
        "check its cable and, on InfiniBand, the subnet manager; if it is meant to be unused, name the "
        "others in XYLEM_DEVICES",
        "port %s:%u is not active: its state is %s", name.text, port, state.text);
}

static int examine_ports(void)
{
    struct device_list wanted = {0};
    glob_t ports;

    if (device_list_parse(variable("XYLEM_DEVICES").text, &wanted))
        wanted.count = 0;
    if (glob(ADAPTERS "*/ports/*", 0, NULL, &ports) != 0)
        return 0;
    for (size_t i = 0; i < ports.gl_pathc; i++)
        examine_port(ports.gl_pathv[i], &wanted);
    int count = (int)ports.gl_pathc;
    globfree(&ports);
    return count;
}

void examine_host(struct check *check)
{
    struct host_record *host = &check->hosts[0];
    xylem_stats stats = {.size = sizeof stats};
    struct utsname system = {0};

    check->is_examined = true;
    check->host_count = 1;
    host->rank = check->rank;
    gethostname(host->name, sizeof host->name - 1);
    uname(&system);
    text_copy(host->version, sizeof host->version, xylem_version());
    text_copy(host->kernel, sizeof host->kernel, system.release);
    text_copy(host->machine, sizeof host->machine, system.machine);
    if (check->bench.comm && xylem_comm_stats(check->bench.comm, &stats) == XYLEM_OK)
        text_copy(host->transports, sizeof host->transports, stats.transports);
    read_huge_page_mode(host->huge_pages, "enabled");
    read_huge_page_mode(host->shared_huge_pages, "shmem_enabled");
    host->lockable_bytes = lockable_bytes();
    host->rdma_ports = examine_ports();
    host->copy_seconds_per_byte = time_copy(check);
    examine_devices(check);
}
