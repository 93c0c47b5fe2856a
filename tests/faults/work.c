/* Collectives on words that differ by rank, index and seed. A rank gives up if a success has a wrong one. */
#include "work.h"

#include "reference.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const names[] = {"allreduce", "reduce",    "reduce_scatter", "broadcast", "scatter",
                                    "gather",    "allgather", "alltoall",       "barrier"};

/* A rank's words are the odd multiples of its weight, so their sums are as cheap to check as they are. */
static uint32_t weight(uint64_t seed, int id)
{
    return (uint32_t)reference_random(seed, id, 0) | 1;
}

static uint32_t multiple(uint32_t factor, size_t index)
{
    return factor * (uint32_t)(2 * index + 1);
}

uint32_t work_word(uint64_t seed, int id, size_t index)
{
    return multiple(weight(seed, id), index);
}

void work_fill(uint32_t *words, size_t count, uint64_t seed, int id)
{
    uint32_t factor = weight(seed, id);
    for (size_t i = 0; i < count; i++)
        words[i] = multiple(factor, i);
}

struct work work_at_random(uint64_t seed, int ranks)
{
    static const size_t most_counts[] = {2, SMALL, 300, 3000, LARGE};
    size_t most = most_counts[reference_random(seed, 0, 1) % (sizeof most_counts / sizeof *most_counts)];
    return (struct work){.collective = reference_random(seed, 0, 2) % COLLECTIVES,
                         .count = reference_random(seed, 0, 3) % (most + 1),
                         .root = (int)(reference_random(seed, 0, 4) % (unsigned)ranks),
                         .seed = seed,
                         .allocated = reference_random(seed, 0, 5) % 2};
}

static uint32_t weight_of_rank(const struct rank *self, const struct work *work, int rank)
{
    unsigned members = self->members;
    for (; rank > 0; rank--)
        members &= members - 1;
    return weight(work->seed, __builtin_ctz(members));
}

static void check_share(const struct work *work, size_t share, uint32_t factor, size_t source_share)
{
    const uint32_t *words = work->out + share * work->count;
    for (size_t i = 0; i < work->count; i++)
        if (words[i] != multiple(factor, source_share * work->count + i))
            give_up("WRONG RESULT: %s of %zu words succeeded with %#" PRIx32 " at index %zu of share %zu",
                    names[work->collective], work->count, words[i], i, share);
}

static void check(const struct rank *self, const struct work *work)
{
    int own = xylem_comm_rank(self->comm), size = xylem_comm_size(self->comm);
    enum collective collective = work->collective;
    if (collective == BARRIER || ((collective == REDUCE || collective == GATHER) && own != work->root))
        return;
    size_t source = collective == REDUCE_SCATTER || collective == SCATTER || collective == ALLTOALL ? own : 0;
    uint32_t total = 0;
    for (int rank = 0; rank < size; rank++) {
        total += weight_of_rank(self, work, rank);
        if (collective >= GATHER)
            check_share(work, rank, weight_of_rank(self, work, rank), source);
    }
    if (collective <= REDUCE_SCATTER)
        check_share(work, 0, total, source);
    else if (collective <= SCATTER)
        check_share(work, 0, weight_of_rank(self, work, work->root), source);
}

static void prepare(const struct rank *self, struct work *work)
{
    enum collective collective = work->collective;
    size_t all = work->count * (size_t)xylem_comm_size(self->comm);
    size_t in =
        collective == REDUCE_SCATTER || collective == SCATTER || collective == ALLTOALL ? all : work->count;
    size_t out = collective >= GATHER ? all : work->count, bytes = (in + out + 1) * sizeof(uint32_t);
    void *memory = NULL;
    if (work->allocated)
        must(xylem_mem_alloc(bytes, &memory));
    else if (!(memory = malloc(bytes)))
        give_up("out of memory");
    work->in = memory;
    work->out = work->in + in;
    work_fill(work->in, in, work->seed, self->id);
    if (collective == BROADCAST)
        work_fill(work->out, out, work->seed, self->id);
    else
        memset(work->out, 0, out * sizeof(uint32_t));
}

static xylem_status call(xylem_comm *comm, const struct work *w, xylem_request **request)
{
    switch (w->collective) {
    case ALLREDUCE:
        return xylem_allreduce(comm, w->in, w->out, w->count, XYLEM_UINT32, XYLEM_SUM, request);
    case REDUCE:
        return xylem_reduce(comm, w->in, w->out, w->count, XYLEM_UINT32, XYLEM_SUM, w->root, request);
    case REDUCE_SCATTER:
        return xylem_reduce_scatter(comm, w->in, w->out, w->count, XYLEM_UINT32, XYLEM_SUM, request);
    case BROADCAST:
        return xylem_broadcast(comm, w->out, w->count, XYLEM_UINT32, w->root, request);
    case SCATTER:
        return xylem_scatter(comm, w->in, w->out, w->count, XYLEM_UINT32, w->root, request);
    case GATHER:
        return xylem_gather(comm, w->in, w->out, w->count, XYLEM_UINT32, w->root, request);
    case ALLGATHER:
        return xylem_allgather(comm, w->in, w->out, w->count, XYLEM_UINT32, request);
    case ALLTOALL:
        return xylem_alltoall(comm, w->in, w->out, w->count, XYLEM_UINT32, request);
    default:
        return xylem_barrier(comm, request);
    }
}

/* The input is scribbled on at once, so a peer that still read it would get a wrong result. */
static xylem_status conclude(const struct rank *self, struct work *work, xylem_status status)
{
    memset(work->in, 0xee, (size_t)(work->out - work->in) * sizeof(uint32_t));
    if (status == XYLEM_OK)
        check(self, work);
    if (work->allocated)
        must(xylem_mem_free(work->in));
    else
        free(work->in);
    return status;
}

xylem_status work_run(struct rank *self, struct work work)
{
    prepare(self, &work);
    return conclude(self, &work, call(self->comm, &work, NULL));
}

xylem_status work_start(struct rank *self, struct work *work)
{
    prepare(self, work);
    xylem_status status = call(self->comm, work, &work->request);
    return status == XYLEM_OK ? status : conclude(self, work, status);
}

xylem_status work_wait(struct rank *self, struct work *work)
{
    return conclude(self, work, xylem_wait(work->request));
}

void work_until_failure(struct rank *self)
{
    for (uint64_t seed = 0; self->call.status == XYLEM_OK; seed++) {
        struct work work = {ALLREDUCE, seed % 2 ? SMALL : LARGE, .seed = seed, .allocated = seed % 4 < 2};
        RECORD(&self->call, work_run(self, work));
        if (seed == 1)
            self->stage = 2;
    }
}
