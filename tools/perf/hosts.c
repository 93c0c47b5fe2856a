/* Finds one rank on each host. A host is the ranks that share memory, whatever their host names say. */
#include "links.h"

#include <stdlib.h>
#include <string.h>

static bool names_shm(const char *transports)
{
    for (const char *name = transports; *name; name += strspn(name, ",")) {
        size_t length = strcspn(name, ",");
        if (length == strlen("shm") && strncmp(name, "shm", length) == 0)
            return true;
        name += length;
    }
    return false;
}

/* Whether another rank of this color is on this host. */
static bool has_neighbour(const struct bench *bench, int color, bool *found)
{
    xylem_comm *group;
    xylem_stats stats = {.size = sizeof stats};

    if (!succeeded(bench, xylem_comm_split(bench->comm, color, 0, &group)))
        return false;
    bool asked = !group || succeeded(bench, xylem_comm_stats(group, &stats));
    *found = group && asked && names_shm(stats.transports);
    return succeeded(bench, xylem_comm_destroy(group)) && asked;
}

/* Blocks of ranks merge in twos. Each has one leader left for each of its hosts, so a leader in the upper
 * block that finds a neighbour has found it in the lower one, and stands down. */
static bool elect(const struct bench *bench, bool *leads)
{
    *leads = true;
    for (int block = 1; block < bench->ranks; block *= 2) {
        bool found;
        if (!has_neighbour(bench, *leads ? bench->rank / (2 * block) : -1, &found))
            return false;
        if (found && bench->rank / block % 2 == 1)
            *leads = false;
    }
    return true;
}

bool find_hosts(const struct bench *bench, struct survey *survey)
{
    bool leads = false;
    uint64_t *leaders = calloc((size_t)bench->ranks, sizeof *leaders);

    survey->hosts = calloc((size_t)bench->ranks, sizeof *survey->hosts);
    if (!leaders || !survey->hosts) {
        free(leaders);
        return complain("out of memory");
    }
    bool ok = elect(bench, &leads) && bench_gather(bench, &(uint64_t){leads}, leaders, sizeof *leaders);
    for (int rank = 0; ok && rank < bench->ranks; rank++) {
        if (leaders[rank])
            survey->hosts[survey->host_count++].rank = rank;
    }
    free(leaders);
    return ok;
}
