/* Opens and closes the communicators and the three kinds of buffer. */
#include "bench.h"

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

static bool open_buffer(const struct bench *bench, struct buffer *buffer)
{
    void *memory = NULL;

    if (bench->options->memory != MEMORY_ALLOCATED)
        memory = malloc(bench->capacity);
    else if (!succeeded(bench, xylem_mem_alloc(bench->capacity, &memory)))
        return false;
    if (!memory)
        return complain("cannot allocate %zu bytes; lower -e or -m", bench->capacity);
    buffer->memory = memset(memory, 0, bench->capacity); /* so that no page fault is timed */
    if (bench->options->memory != MEMORY_REGISTERED)
        return true;
    buffer->registered = succeeded(bench, xylem_mem_register(memory, bench->capacity));
    return buffer->registered;
}

static bool close_buffer(const struct bench *bench, const struct buffer *buffer)
{
    if (buffer->memory && bench->options->memory == MEMORY_ALLOCATED)
        return succeeded(bench, xylem_mem_free(buffer->memory));
    bool released = !buffer->registered || succeeded(bench, xylem_mem_deregister(buffer->memory));
    free(buffer->memory);
    return released;
}

static bool open_buffers(struct bench *bench)
{
    const struct options *options = bench->options;
    size_t slot = slot_bytes(options->max_bytes);
    double needed = 2.0 * (double)slot * options->aggregated;
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);

    /* Linux grants more than it has, and then kills whoever touches it. */
    if (needed > installed)
        return complain("the buffers need %.0f bytes a rank, and this host has %.0f; lower -e or -m", needed,
                        installed);
    bench->capacity = slot * (size_t)options->aggregated;
    bench->requests = calloc((size_t)options->aggregated * REQUESTS_PER_CALL, sizeof(xylem_request *));
    if (!bench->requests)
        return complain("cannot allocate %d requests; lower -m", options->aggregated);
    return open_buffer(bench, &bench->in) && open_buffer(bench, &bench->out);
}

static bool gather_identities(struct bench *bench)
{
    struct identity mine = {.pid = (uint64_t)getpid()};

    gethostname(mine.host, sizeof mine.host - 1);
    bench->identities = calloc((size_t)bench->ranks, sizeof mine);
    if (!bench->identities)
        return complain("out of memory");
    return bench_gather(bench, &mine, bench->identities, sizeof mine);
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
    bench->entrants[bench->entrant_count++] = (struct entrant){name, forced, bench->comm};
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
    if (bench->options->root >= bench->ranks)
        return complain("-r (--root) is %d, but the ranks are 0 to %d", bench->options->root,
                        bench->ranks - 1);
    return open_buffers(bench) && gather_identities(bench);
}

bool bench_close(struct bench *bench)
{
    bool closed = true;

    for (int i = 0; i < bench->entrant_count; i++)
        closed &= succeeded(bench, xylem_comm_destroy(bench->entrants[i].comm));
    closed &= close_buffer(bench, &bench->in);
    closed &= close_buffer(bench, &bench->out);
    free((void *)bench->requests);
    free(bench->identities);
    return closed;
}
