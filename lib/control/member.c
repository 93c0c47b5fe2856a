/* What members tell each other about themselves, and what follows from it. */
#include "control/job.h"

#include "util/numbers.h"
#include "util/process.h"
#include "util/system.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t cache_bytes(int name, uint64_t usual)
{
    long bytes = sysconf(name);
    return bytes > 0 ? (uint64_t)bytes : usual;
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

void member_describe_self(struct member *member, const struct settings *settings)
{
    memset(member, 0, sizeof *member);
    member->pid = getpid();
    text_copy(member->host, sizeof member->host, host_name().text);
    member->machine = machine_id();
    uint64_t space = process_space();
    member->pid_space = space ? hash_number(interfaces_identity(), space) : 0;
    if (sched_getaffinity(0, sizeof member->processors, &member->processors) != 0)
        memset(&member->processors, 0xff, sizeof member->processors); /* more than the set can hold */
    member->core_cache_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, MIB);
    member->shared_cache_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, 32 * MIB);
    const char *from_slurm = getenv("SLURM_TOPOLOGY_ADDR");
    tidy_location(member->location, settings->location[0] || !from_slurm ? settings->location : from_slurm);
    member->algorithm = settings->algorithm;
    member->reproducible = settings->reproducible;
    text_copy(member->transports, sizeof member->transports,
              settings->transport.count ? transport_list_text(&settings->transport).text : "auto");
}

static xylem_status fail_differing(const struct job *job, int member, const char *setting, const char *theirs,
                                   const char *first)
{
    return fail(
        XYLEM_ERR_MISMATCH,
        "start-up: the setting %s is %s on rank %d (%s), and %s on rank 0; it must be the same on all",
        setting, theirs, member, job->members[member].host, first);
}

static xylem_status check_member(const struct job *job, int index)
{
    struct member *member = &job->members[index];
    const struct member *first = &job->members[0];
    member->host[sizeof member->host - 1] = member->transports[sizeof member->transports - 1] = '\0';
    member->location[sizeof member->location - 1] = '\0';
    if (member->algorithm < 0 || member->algorithm >= ALGORITHM_COUNT)
        return fail(XYLEM_ERR_TRANSPORT, "start-up: rank %d sent a malformed record", index);
    if (member->algorithm != first->algorithm)
        return fail_differing(job, index, "algorithm", algorithm_names[member->algorithm],
                              algorithm_names[first->algorithm]);
    if (member->reproducible != first->reproducible)
        return fail_differing(job, index, "reproducible", member->reproducible ? "1" : "0",
                              first->reproducible ? "1" : "0");
    if (strcmp(member->transports, first->transports) != 0)
        return fail_differing(job, index, "transport", member->transports, first->transports);
    return XYLEM_OK;
}

static double members_per_processor(const struct job *job, uint64_t machine)
{
    cpu_set_t processors;
    CPU_ZERO(&processors);
    int members = 0;
    for (int i = 0; i < job->settings.size; i++)
        if (job->members[i].machine == machine) {
            CPU_OR(&processors, &processors, &job->members[i].processors);
            members++;
        }
    return members / (double)larger((uint64_t)CPU_COUNT(&processors), 1);
}

xylem_status members_reconcile(struct job *job)
{
    job->core_cache_bytes = job->shared_cache_bytes = SIZE_MAX;
    for (int i = 0; i < job->settings.size; i++) {
        struct member *member = &job->members[i];
        TRY(check_member(job, i));
        member->rate = INFINITY;
        member->slowness = 1;
        job->core_cache_bytes = smaller(job->core_cache_bytes, larger(member->core_cache_bytes, 128 * KIB));
        job->shared_cache_bytes = smaller(job->shared_cache_bytes, member->shared_cache_bytes);
    }
    job->crowded = members_per_processor(job, job->members[job->settings.rank].machine) > 1;
    /* The cost model needs a figure that all members agree on, and rank 0's machine stands for the rest. */
    job->crowding = members_per_processor(job, job->members[0].machine);
    if (job->crowding < 1)
        job->crowding = 1;
    return XYLEM_OK;
}
