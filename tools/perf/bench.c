/* Opens and closes the communicators and the buffers. */
#include "bench.h"
#include "footprint.h"
#include "gpu.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool succeeded(const struct bench *bench, xylem_status status)
{
    if (status == XYLEM_OK)
        return true;
    if (bench->ranks == 0)
        return complain("%s", xylem_last_error());
    return complain("rank %d: %s", bench->rank, xylem_last_error());
}

bool bench_gather(const struct bench *bench, const void *mine, void *all, size_t bytes_each)
{
    size_t bytes = (size_t)bench->ranks * bytes_each;

    memset(all, 0, bytes);
    memcpy((char *)all + (size_t)bench->rank * bytes_each, mine, bytes_each);
    return succeeded(bench, xylem_allreduce(bench->comm, all, all, bytes / sizeof(uint64_t), XYLEM_UINT64,
                                            XYLEM_SUM, NULL));
}

size_t slot_bytes(size_t message_bytes)
{
    size_t lines = (message_bytes + SLOT_ALIGNMENT - 1) / SLOT_ALIGNMENT;
    return (lines > 0 ? lines : 1) * SLOT_ALIGNMENT;
}

size_t buffer_bytes(const struct bench *bench)
{
    return bench->capacity + (size_t)bench->options->unalign * sizeof(uint64_t);
}

static bool open_buffers(struct bench *bench)
{
    const struct options *options = bench->options;
    size_t slot = slot_bytes(bench->max_bytes);
    double needed = 2 * ((double)slot * options->aggregated + (double)options->unalign * sizeof(uint64_t));
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);

    /* Linux grants more than it has, and then kills whoever touches it. */
    if (needed > installed)
        return complain("the buffers need %.0f bytes a rank, and this host has %.0f; lower -e or -m", needed,
                        installed);
    bench->capacity = slot * (size_t)options->aggregated;
    return buffer_open(bench, options->memory, buffer_bytes(bench), &bench->in) &&
           buffer_open(bench, options->memory, buffer_bytes(bench), &bench->out);
}

static bool open_requests(struct bench *bench)
{
    int calls = bench->options->aggregated;

    bench->requests = calloc((size_t)calls * REQUESTS_PER_CALL, sizeof(xylem_request *));
    return bench->requests || complain("cannot allocate %d requests; lower -m", calls);
}

bool bench_replace_buffers(struct bench *bench, size_t max_bytes)
{
    bench->max_bytes = max_bytes;
    return buffer_close(bench, &bench->in) && buffer_close(bench, &bench->out) && open_buffers(bench);
}

static int group_of(struct split split, int rank)
{
    switch (split.operation) {
    case '&':
        return rank & split.operand;
    case '|':
        return rank | split.operand;
    case '%':
        return rank % split.operand;
    case '/':
        return rank / split.operand;
    default:
        return 0;
    }
}

/* Barriers between the timed calls stay on the job's communicator, so that the group's counts and its latest
 * algorithm are those of the collective. */
static bool open_groups(struct bench *bench)
{
    const struct options *options = bench->options;

    if (!options->split.operation && options->memory != MEMORY_CUDA &&
        options->blocking != BLOCKING_BARRIER && options->blocking != BLOCKING_UNTIMED_BARRIER)
        return true;
    for (int i = 0; i < bench->entrant_count; i++) {
        xylem_comm *group;
        if (!succeeded(bench, xylem_comm_split(bench->entrants[i].comm, group_of(options->split, bench->rank),
                                               0, &group)))
            return false;
        bench->entrants[i].group = group;
    }
    return true;
}

/* All groups run each line of the table together, so each must have every root. */
static bool check_root(const struct bench *bench)
{
    int root = bench->options->root;

    for (const struct identity *each = bench->identities; each < bench->identities + bench->ranks; each++) {
        if (root >= (int)each->group_ranks)
            return complain("-r (--root) is %d, but the ranks are 0 to %d", root, (int)each->group_ranks - 1);
        if (root == ALL_RANKS && each->group_ranks != bench->identities[0].group_ranks)
            return complain("-r (--root) is all, but the groups differ in size; name one root");
    }
    return true;
}

static bool check_matrix(const struct bench *bench)
{
    const struct traffic *traffic = &bench->options->traffic;
    int ranks = xylem_comm_size(bench->entrants[0].group);

    if (!traffic->matrix)
        return true;
    if (ranks > traffic->dimension)
        return complain("the traffic matrix has %d rows, and there are %d ranks; add rows and columns",
                        traffic->dimension, ranks);
    size_t needed = traffic_peak(traffic, ranks, 0);
    return needed <= bench->max_bytes || complain("the traffic matrix needs buffers of %zu bytes, and they "
                                                  "have %zu; raise -b and -e, or scale it down",
                                                  needed, bench->max_bytes);
}

int unsuitable_group_size(const struct bench *bench)
{
    for (int rank = 0; bench->options->collective->needs_power_of_two && rank < bench->ranks; rank++) {
        uint64_t ranks = bench->identities[rank].group_ranks;
        if (ranks & (ranks - 1))
            return (int)ranks;
    }
    return 0;
}

int ranks_on_this_host(const struct bench *bench, int end)
{
    int count = 0;

    for (int rank = 0; rank < end; rank++)
        count += strcmp(bench->identities[rank].host, bench->identities[bench->rank].host) == 0;
    return count;
}

static bool gather_identities(struct bench *bench)
{
    struct identity mine = {.pid = (uint64_t)getpid(),
                            .group = (uint64_t)group_of(bench->options->split, bench->rank),
                            .group_ranks = (uint64_t)xylem_comm_size(bench->entrants[0].group)};

    gethostname(mine.host, sizeof mine.host - 1);
    bench->identities = calloc((size_t)bench->ranks, sizeof mine);
    if (!bench->identities)
        return complain("out of memory");
    if (!bench_gather(bench, &mine, bench->identities, sizeof mine))
        return false;
    /* A second round spares rank 0 from comparing every pair of names. */
    mine.place_on_host = (uint64_t)ranks_on_this_host(bench, bench->rank);
    return !bench->options->program || bench_gather(bench, &mine, bench->identities, sizeof mine);
}

static bool open_gpu(struct bench *bench)
{
    struct identity mine = bench->identities[bench->rank];

    return bench->options->memory != MEMORY_CUDA ||
           (gpu_open(bench, &mine) && bench_gather(bench, &mine, bench->identities, sizeof mine));
}

bool bench_configure(const struct options *options, xylem_config **config)
{
    if (xylem_config_create(config) != XYLEM_OK)
        return complain("%s", xylem_last_error());
    if (options->timeout && xylem_config_set(*config, "timeout", options->timeout) != XYLEM_OK)
        return complain("-T (--timeout): %s", xylem_last_error());
    return true;
}

static bool add_entrant(struct bench *bench, xylem_config *config, const char *name, bool forced)
{
    if ((name && !succeeded(bench, xylem_config_set(config, "algorithm", name))) ||
        !succeeded(bench, xylem_comm_create(config, &bench->comm)))
        return false;
    bench->entrants[bench->entrant_count++] = (struct entrant){name, forced, bench->comm, bench->comm};
    return true;
}

static bool add_entrants(struct bench *bench, xylem_config *config)
{
    if (!bench->options->algorithms)
        return add_entrant(bench, config, NULL, false);
    for (int i = 0; i < ALGORITHMS; i++) {
        bool chosen = bench->options->algorithms >> i & 1;
        if (chosen && !add_entrant(bench, config, algorithm_choices[i][0], i != ALGORITHM_AUTO))
            return false;
    }
    return true;
}

bool bench_open(struct bench *bench, xylem_config *config)
{
    if (!add_entrants(bench, config))
        return false;
    bench->rank = xylem_comm_rank(bench->comm);
    bench->ranks = xylem_comm_size(bench->comm);
    bench->min_bytes = bench->options->min_bytes;
    bench->max_bytes = bench->options->max_bytes;
    return open_groups(bench) && library_bytes(bench, &bench->library_bytes_at_start) &&
           gather_identities(bench) && check_root(bench) &&
           (!bench->options->program || fit_sizes_to_memory(bench)) && check_matrix(bench) &&
           open_gpu(bench) && open_buffers(bench) && open_requests(bench);
}

bool bench_close(struct bench *bench)
{
    bool closed = true;

    for (const struct entrant *each = bench->entrants; each < bench->entrants + bench->entrant_count;
         each++) {
        if (each->group != each->comm)
            closed &= succeeded(bench, xylem_comm_destroy(each->group));
        closed &= succeeded(bench, xylem_comm_destroy(each->comm));
    }
    closed &= buffer_close(bench, &bench->in);
    closed &= buffer_close(bench, &bench->out);
    closed &= gpu_close(bench);
    free((void *)bench->requests);
    free(bench->identities);
    return closed;
}
