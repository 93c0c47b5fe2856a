/* Calls on words that differ by rank, index and seed. A rank gives up if a success has a wrong one. */
#include "work.h"

#include "reference.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_MESSAGES = 3
};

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

struct team team_of_rank(const struct rank *self)
{
    struct team team = {.comm = self->comm};
    for (int id = 0, count = 0; id < MOST_RANKS; id++)
        if (self->members >> id & 1)
            team.ids[count++] = id;
    return team;
}

static uint32_t weight_of_rank(const struct work *work, int rank)
{
    return weight(work->seed, work->team.ids[rank]);
}

static void check_share(const struct work *work, size_t share, uint32_t factor, size_t source_share)
{
    const uint32_t *words = work->out + share * work->count;
    for (size_t i = 0; i < work->count; i++)
        if (words[i] != multiple(factor, source_share * work->count + i))
            give_up("WRONG RESULT: %s of %zu words succeeded with %#" PRIx32 " at index %zu of share %zu",
                    names[work->collective], work->count, words[i], i, share);
}

static void check(const struct work *work)
{
    int own = xylem_comm_rank(work->team.comm), size = xylem_comm_size(work->team.comm);
    enum collective collective = work->collective;
    if (collective == BARRIER || ((collective == REDUCE || collective == GATHER) && own != work->root))
        return;
    size_t source = collective == REDUCE_SCATTER || collective == SCATTER || collective == ALLTOALL ? own : 0;
    uint32_t total = 0;
    for (int rank = 0; rank < size; rank++) {
        total += weight_of_rank(work, rank);
        if (collective >= GATHER)
            check_share(work, rank, weight_of_rank(work, rank), source);
    }
    if (collective <= REDUCE_SCATTER)
        check_share(work, 0, total, source);
    else if (collective <= SCATTER)
        check_share(work, 0, weight_of_rank(work, work->root), source);
}

static void allocate(struct work *work, size_t in, size_t out)
{
    size_t bytes = (in + out + 1) * sizeof(uint32_t);
    void *memory = NULL;
    if (work->allocated)
        must(xylem_mem_alloc(bytes, &memory));
    else if (!(memory = malloc(bytes)))
        give_up("out of memory");
    work->in = memory;
    work->out = work->in + in;
}

static void release(struct work *work)
{
    if (work->allocated)
        must(xylem_mem_free(work->in));
    else
        free(work->in);
}

static void prepare(const struct rank *self, struct work *work)
{
    if (!work->team.comm)
        work->team = team_of_rank(self);
    enum collective collective = work->collective;
    size_t all = work->count * (size_t)xylem_comm_size(work->team.comm);
    size_t in =
        collective == REDUCE_SCATTER || collective == SCATTER || collective == ALLTOALL ? all : work->count;
    size_t out = collective >= GATHER ? all : work->count;
    allocate(work, in, out);
    work_fill(work->in, in, work->seed, self->id);
    if (collective == BROADCAST)
        work_fill(work->out, out, work->seed, self->id);
    else
        memset(work->out, 0, out * sizeof(uint32_t));
}

static xylem_status call(const struct work *w, xylem_request **request)
{
    xylem_comm *comm = w->team.comm;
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
static xylem_status conclude(struct work *work, xylem_status status)
{
    memset(work->in, 0xee, (size_t)(work->out - work->in) * sizeof(uint32_t));
    if (status == XYLEM_OK)
        check(work);
    release(work);
    return status;
}

xylem_status work_run(struct rank *self, struct work work)
{
    prepare(self, &work);
    return conclude(&work, call(&work, NULL));
}

xylem_status work_start(struct rank *self, struct work *work)
{
    prepare(self, work);
    xylem_status status = call(work, &work->request);
    return status == XYLEM_OK ? status : conclude(work, status);
}

xylem_status work_wait(struct rank *self, struct work *work)
{
    (void)self;
    return conclude(work, xylem_wait(work->request));
}

static xylem_status first_failure(xylem_status earlier, xylem_status later)
{
    return earlier == XYLEM_OK ? later : earlier;
}

static void check_message(const struct work *message, int sender)
{
    uint32_t factor = weight(message->seed, sender);
    for (size_t i = 0; i < message->count; i++)
        if (message->out[i] != multiple(factor, i))
            give_up("WRONG RESULT: a receive of %zu words from rank %d succeeded with %#" PRIx32
                    " at index %zu",
                    message->count, sender, message->out[i], i);
}

xylem_status work_exchange(const struct rank *self, const struct team *team, uint64_t seed)
{
    int own = xylem_comm_rank(team->comm), size = xylem_comm_size(team->comm);
    int distance = (int)(reference_random(seed, 0, 1) % (unsigned)size);
    int to = (own + distance) % size, from = (own + size - distance) % size;
    int count = 1 + (int)(reference_random(seed, 0, 2) % MOST_MESSAGES);
    struct work messages[MOST_MESSAGES];
    xylem_status status = XYLEM_OK;
    for (int tag = 0; tag < count; tag++) {
        struct work *message = &messages[tag];
        *message = work_at_random(reference_random(seed, 1, (size_t)tag), size);
        allocate(message, message->count, message->count);
        work_fill(message->in, message->count, message->seed, self->id);
        memset(message->out, 0, message->count * sizeof(uint32_t));
        if (status == XYLEM_OK)
            status =
                xylem_send(team->comm, message->in, message->count, XYLEM_UINT32, to, tag, &message->request);
    }
    for (int tag = count - 1; tag >= 0 && status == XYLEM_OK; tag--) {
        status =
            xylem_recv(team->comm, messages[tag].out, messages[tag].count, XYLEM_UINT32, from, tag, NULL);
        if (status == XYLEM_OK)
            check_message(&messages[tag], team->ids[from]);
    }
    for (struct work *message = messages; message < messages + count; message++) {
        if (message->request)
            status = first_failure(status, xylem_wait(message->request));
        memset(message->in, 0xee, message->count * sizeof(uint32_t));
        release(message);
    }
    return status;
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
