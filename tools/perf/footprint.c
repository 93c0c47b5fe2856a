/* Fits the sizes to the hosts' memory, and reports the memory used. */
#include "footprint.h"
#include "util/numbers.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
    BUFFERS = 2,
    NUMBER_BYTES = 32
};

static const double usable_part = 0.5; /* the rest is for the library's scratch and for other programs */

static bool read_line_starting(const char *path, const char *start, char *line, int room)
{
    FILE *file = fopen(path, "re");
    bool found = false;

    if (!file)
        return false;
    while (!found && fgets(line, room, file))
        found = strncmp(line, start, strlen(start)) == 0;
    fclose(file);
    return found;
}

/* The lowest limit of this process's control group and those above it. Containers and Slurm set one. */
static double control_group_limit(void)
{
    static const char unified[] = "0::";
    char line[PATH_MAX], path[2 * PATH_MAX], number[NUMBER_BYTES];
    double limit = INFINITY;

    if (!read_line_starting("/proc/self/cgroup", unified, line, sizeof line))
        return limit;
    char *group = line + strlen(unified);
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = '\0';
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max", group);
        double bytes = read_line_starting(path, "", number, sizeof number) ? strtod(number, NULL) : 0;
        if (bytes > 0) /* and so not "max" */
            limit = fmin(limit, bytes);
    }
    return limit;
}

bool fit_sizes_to_memory(struct bench *bench)
{
    double installed = (double)get_phys_pages() * (double)sysconf(_SC_PAGESIZE);
    double usable = usable_part * fmin(installed, control_group_limit());
    uint64_t most =
        (uint64_t)(usable / ranks_on_this_host(bench, bench->ranks) / BUFFERS / bench->options->aggregated);

    if (!succeeded(bench, xylem_allreduce(bench->comm, &most, &most, 1, XYLEM_UINT64, XYLEM_MIN, NULL)))
        return false;
    bench->max_bytes = smaller(bench->max_bytes, most);
    bench->min_bytes = smaller(bench->min_bytes, most);
    return true;
}

bool library_bytes(const struct bench *bench, uint64_t *bytes)
{
    *bytes = 0;
    for (int i = 0; i < bench->entrant_count; i++) {
        xylem_stats stats = {.size = sizeof stats};
        if (!succeeded(bench, xylem_comm_stats(bench->entrants[i].group, &stats)))
            return false;
        *bytes += stats.buffer_bytes;
    }
    return true;
}

bool measure_memory_usage(const struct bench *bench, struct memory_usage *usage)
{
    uint64_t start = bench->library_bytes_at_start, now;

    if (!library_bytes(bench, &now))
        return false;
    *usage = (struct memory_usage){start, BUFFERS * buffer_bytes(bench), now > start ? now - start : 0};
    return succeeded(bench, xylem_allreduce(bench->comm, usage, usage, sizeof *usage / sizeof(uint64_t),
                                            XYLEM_UINT64, XYLEM_MAX, NULL));
}

/* With three digits, in powers of 1024. */
static void print_amount(FILE *to, const char *lead, uint64_t bytes)
{
    static const char *const units[] = {"B", "KB", "MB", "GB"};
    double amount = (double)bytes;
    size_t unit = 0;

    for (; amount >= 1024 && unit + 1 < LENGTH_OF(units); unit++)
        amount /= 1024;
    fprintf(to, "%s %.*f %s", lead, (amount < 10) + (amount < 100), amount, units[unit]);
}

void print_memory_usage(FILE *to, const char *label, const struct memory_usage *usage)
{
    fprintf(to, "# %-20s : ", label);
    print_amount(to, "Initialization", usage->start);
    print_amount(to, " | User-Allocated", usage->buffers);
    print_amount(to, " | Collective", usage->calls);
    print_amount(to, " | Total ", usage->start + usage->buffers + usage->calls);
    fputc('\n', to);
}
