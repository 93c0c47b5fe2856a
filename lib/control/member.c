/* What members tell each other about themselves, and what follows from it. */
#include "control/job.h"

#include "memory/lock_limit.h"
#include "util/numbers.h"
#include "util/process.h"
#include "util/system.h"

#include <ctype.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum column {
    COLUMN_HOST,
    COLUMN_LOCATION,
    COLUMN_TERMS,
    COLUMN_RESOURCES,
    COLUMNS
};

/* The settings that must be the same on all members. */
struct terms {
    int32_t algorithm, reproducible;
    char transports[96];
};

struct resources {
    uint64_t core_cache_bytes, shared_cache_bytes, descriptor_limit, lock_limit;
    int64_t numa_node;
    cpu_set_t allowed;
};

struct process {
    int32_t pid;
    uint32_t port;
};

static uint64_t cache_bytes(int name, uint64_t usual)
{
    long bytes = sysconf(name);
    return bytes > 0 ? (uint64_t)bytes : usual;
}

static int find_bound_node(const cpu_set_t *allowed)
{
    unsigned node = 0;
    syscall(SYS_getcpu, NULL, &node, NULL);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, allowed) &&
            access(phrase("/sys/devices/system/node/node%u/cpu%zu", node, cpu).text, F_OK) != 0)
            return -1;
    return (int)node;
}

/* Slurm parts the names with dots, and people with slashes and stray spaces. */
static void tidy_location(char location[LOCATION_BYTES], const char *text)
{
    static const char separators[] = "/.", padding[] = "/. \t\r\n";
    while (*(text += strspn(text, padding))) {
        size_t length = strcspn(text, separators);
        while (strchr(padding, text[length - 1]))
            length--;
        text_append(location, LOCATION_BYTES, "%s%.*s", *location ? "/" : "", (int)length, text);
        text += length;
    }
    for (char *letter = location; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
}

void member_find_location(char location[LOCATION_BYTES], const struct settings *settings)
{
    const char *from_slurm = getenv("SLURM_TOPOLOGY_ADDR");
    memset(location, 0, LOCATION_BYTES);
    tidy_location(location, settings->location[0] || !from_slurm ? settings->location : from_slurm);
}

void host_describe(struct host_info *host)
{
    uint64_t space = process_space();
    memset(host, 0, sizeof *host);
    host->machine = machine_id();
    host->pid_space = space ? hash_number(interfaces_identity(), space) : 0;
    text_copy(host->name, sizeof host->name, host_name().text);
}

static xylem_status share_self(const struct settings *settings, struct rendezvous *rendezvous,
                               const struct host_info *host, uint16_t port, struct roster *all)
{
    struct process process = {getpid(), port};
    struct terms terms = {settings->algorithm, settings->reproducible, ""};
    text_copy(terms.transports, sizeof terms.transports,
              settings->transport.count ? transport_list_text(&settings->transport).text : "auto");
    struct resources resources = {cache_bytes(_SC_LEVEL2_CACHE_SIZE, MIB),
                                  .descriptor_limit = (uint64_t)sysconf(_SC_OPEN_MAX),
                                  .lock_limit = locked_memory_limit(),
                                  .shared_cache_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, 32 * MIB)};
    if (sched_getaffinity(0, sizeof resources.allowed, &resources.allowed) != 0)
        memset(&resources.allowed, 0xff, sizeof resources.allowed); /* more than the set can hold */
    resources.numa_node = find_bound_node(&resources.allowed);
    char location[LOCATION_BYTES];
    member_find_location(location, settings);

    struct roster_row row = {&process,
                             sizeof process,
                             COLUMNS,
                             {[COLUMN_HOST] = {host, sizeof *host},
                              [COLUMN_LOCATION] = {location, sizeof location},
                              [COLUMN_TERMS] = {&terms, sizeof terms},
                              [COLUMN_RESOURCES] = {&resources, sizeof resources}}};
    if (rendezvous)
        return rendezvous_share(rendezvous, &row, all);
    TRY(roster_pack_row(0, &row, &all->packed));
    TRY(roster_unpack(all, &row));
    return roster_index_by_rank(all, 1);
}

static xylem_status read_members(struct job *job, const struct roster *all)
{
    uint32_t location_count = all->columns[COLUMN_LOCATION].count;
    job->host_count = all->columns[COLUMN_HOST].count;
    job->hosts = calloc(job->host_count, sizeof *job->hosts);
    job->locations = calloc(location_count, sizeof *job->locations);
    if (!job->hosts || !job->locations)
        return fail_no_memory("the table of hosts");
    for (uint32_t i = 0; i < job->host_count; i++) {
        roster_read_value(all, COLUMN_HOST, i, &job->hosts[i], sizeof *job->hosts);
        job->hosts[i].name[sizeof job->hosts->name - 1] = '\0';
    }
    for (uint32_t i = 0; i < location_count; i++) {
        roster_read_value(all, COLUMN_LOCATION, i, job->locations[i], LOCATION_BYTES);
        job->locations[i][LOCATION_BYTES - 1] = '\0';
    }
    for (int i = 0; i < job->settings.size; i++) {
        struct process process;
        struct resources resources;
        roster_read_own(all, i, &process);
        roster_read_cell(all, i, COLUMN_RESOURCES, &resources, sizeof resources);
        job->members[i] = (struct member){&job->hosts[roster_value_of(all, i, COLUMN_HOST)],
                                          job->locations[roster_value_of(all, i, COLUMN_LOCATION)],
                                          process.pid,
                                          (uint16_t)process.port,
                                          (int16_t)resources.numa_node,
                                          .rate = INFINITY,
                                          .slowness = 1};
    }
    return XYLEM_OK;
}

static struct terms terms_of(const struct roster *all, int member)
{
    struct terms terms;
    roster_read_cell(all, member, COLUMN_TERMS, &terms, sizeof terms);
    terms.transports[sizeof terms.transports - 1] = '\0';
    return terms;
}

static xylem_status fail_differing(const struct job *job, int member, const char *setting, const char *theirs,
                                   const char *first)
{
    return fail(
        XYLEM_ERR_MISMATCH,
        "start-up: the setting %s is %s on rank %d (%s), and %s on rank 0; it must be the same on all",
        setting, theirs, member, job->members[member].host->name, first);
}

static xylem_status check_terms(const struct job *job, const struct roster *all)
{
    int odd = 0;
    while (odd < job->settings.size &&
           roster_value_of(all, odd, COLUMN_TERMS) == roster_value_of(all, 0, COLUMN_TERMS))
        odd++;
    if (odd == job->settings.size)
        return XYLEM_OK;
    struct terms first = terms_of(all, 0), theirs = terms_of(all, odd);
    if ((uint32_t)first.algorithm >= ALGORITHM_COUNT || (uint32_t)theirs.algorithm >= ALGORITHM_COUNT)
        return fail(XYLEM_ERR_TRANSPORT, "start-up: rank %d sent a malformed record", odd);
    if (theirs.algorithm != first.algorithm)
        return fail_differing(job, odd, "algorithm", algorithm_names[theirs.algorithm],
                              algorithm_names[first.algorithm]);
    if (theirs.reproducible != first.reproducible)
        return fail_differing(job, odd, "reproducible", theirs.reproducible ? "1" : "0",
                              first.reproducible ? "1" : "0");
    return fail_differing(job, odd, "transport", theirs.transports, first.transports);
}

static double members_per_processor(const struct job *job, const struct roster *all, int beside)
{
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    int members = 0;
    for (int i = 0; i < job->settings.size; i++)
        if (job->members[i].host->machine == job->members[beside].host->machine) {
            struct resources theirs;
            roster_read_cell(all, i, COLUMN_RESOURCES, &theirs, sizeof theirs);
            CPU_OR(&allowed, &allowed, &theirs.allowed);
            members++;
        }
    return members / (double)larger((uint64_t)CPU_COUNT(&allowed), 1);
}

static void read_resources(struct job *job, const struct roster *all)
{
    job->core_cache_bytes = job->shared_cache_bytes = SIZE_MAX;
    job->descriptor_limit = job->lock_limit = UINT64_MAX;
    for (uint32_t i = 0; i < all->columns[COLUMN_RESOURCES].count; i++) {
        struct resources some;
        roster_read_value(all, COLUMN_RESOURCES, i, &some, sizeof some);
        job->core_cache_bytes = smaller(job->core_cache_bytes, larger(some.core_cache_bytes, 128 * KIB));
        job->shared_cache_bytes = smaller(job->shared_cache_bytes, some.shared_cache_bytes);
        job->descriptor_limit = smaller(job->descriptor_limit, some.descriptor_limit);
        job->lock_limit = smaller(job->lock_limit, larger(some.lock_limit, 1));
    }
    job->crowded = members_per_processor(job, all, job->settings.rank) > 1;
    /* The cost model needs a figure that all members agree on, and rank 0's machine stands for the rest. */
    job->crowding = fmax(members_per_processor(job, all, 0), 1);
}

xylem_status job_find_members(struct job *job, struct rendezvous *rendezvous, const struct host_info *host,
                              uint16_t port)
{
    struct roster all = {0};
    xylem_status status = share_self(&job->settings, rendezvous, host, port, &all);
    if (status == XYLEM_OK)
        status = read_members(job, &all);
    if (status == XYLEM_OK && (status = check_terms(job, &all)) != XYLEM_OK && rendezvous)
        rendezvous->failure_is_shared = true;
    if (status == XYLEM_OK)
        read_resources(job, &all);
    roster_free(&all);
    return status;
}
