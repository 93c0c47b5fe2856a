/* One rank's part in a short job that uses each kind of resource. */
#include "job.h"

#include "util/error.h"
#include "util/numbers.h"

#include <stdio.h>
#include <unistd.h>

enum {
    SMALL = 5,
    LARGE = 40000, /* past every transport's slots */
    THREAD_CHECKS = 200,
    THREAD_CHECK_MICROSECONDS = 10000
};

struct rank {
    xylem_comm *comm, *child;
    int self, size;
    int32_t *allocated;
    int32_t in[LARGE], out[LARGE];
    bool wrong;
};

static int32_t value(int rank, size_t index)
{
    return (rank + 1) * 100003 + (int32_t)index * (rank + 7);
}

static void fill(int32_t *data, size_t count, int rank)
{
    for (size_t i = 0; i < count; i++)
        data[i] = value(rank, i);
}

static void expect_from(struct rank *rank, const int32_t *data, size_t count, int sender)
{
    for (size_t i = 0; i < count; i++)
        rank->wrong |= data[i] != value(sender, i);
}

static xylem_status sum(struct rank *rank, xylem_comm *comm, int32_t *in, size_t count)
{
    fill(in, count, xylem_comm_rank(comm));
    TRY(xylem_allreduce(comm, in, rank->out, count, XYLEM_INT32, XYLEM_SUM, NULL));
    for (size_t i = 0; i < count; i++) {
        int32_t total = 0;
        for (int other = 0; other < rank->size; other++)
            total += value(other, i);
        rank->wrong |= rank->out[i] != total;
    }
    return XYLEM_OK;
}

static xylem_status create(struct rank *rank)
{
    TRY(xylem_comm_create(NULL, &rank->comm));
    rank->self = xylem_comm_rank(rank->comm);
    rank->size = xylem_comm_size(rank->comm);
    return XYLEM_OK;
}

/* The call belongs to no communicator, so it is for its caller to tell the other ranks. */
static xylem_status allocate(struct rank *rank)
{
    xylem_status status = xylem_mem_alloc(sizeof rank->in, (void **)&rank->allocated);
    if (status != XYLEM_OK)
        xylem_comm_abort(rank->comm);
    return status;
}

static xylem_status sum_small(struct rank *rank)
{
    return sum(rank, rank->comm, rank->in, SMALL);
}

static xylem_status sum_large(struct rank *rank)
{
    TRY(sum(rank, rank->comm, rank->allocated, LARGE));
    return sum(rank, rank->comm, rank->in, LARGE - 1);
}

static xylem_status gather_unevenly(struct rank *rank)
{
    static const size_t counts[MOST_RANKS] = {3, LARGE / 2, 700};
    fill(rank->in, counts[rank->self], rank->self);
    TRY(xylem_allgatherv(rank->comm, rank->in, rank->out, counts, NULL, XYLEM_INT32, NULL));
    const int32_t *share = rank->out;
    for (int other = 0; other < rank->size && other < MOST_RANKS; share += counts[other++])
        expect_from(rank, share, counts[other], other);
    return XYLEM_OK;
}

static xylem_status pass_round(struct rank *rank)
{
    int next = (rank->self + 1) % rank->size, previous = (rank->self + rank->size - 1) % rank->size;
    xylem_request *receive;
    fill(rank->in, LARGE, rank->self);
    TRY(xylem_recv(rank->comm, rank->out, LARGE, XYLEM_INT32, previous, 0, &receive));
    xylem_status sent = xylem_send(rank->comm, rank->in, LARGE, XYLEM_INT32, next, 0, NULL);
    TRY(xylem_wait(receive));
    expect_from(rank, rank->out, LARGE, previous);
    return sent;
}

static xylem_status split(struct rank *rank)
{
    TRY(xylem_comm_split(rank->comm, 0, -rank->self, &rank->child));
    return sum(rank, rank->child, rank->in, SMALL);
}

static xylem_status meet(struct rank *rank)
{
    return xylem_barrier(rank->comm, NULL);
}

static void take_steps(struct rank *rank, struct outcome *outcome)
{
    static const struct {
        const char *name;
        xylem_status (*take)(struct rank *rank);
    } steps[] = {{"create", create},
                 {"mem_alloc", allocate},
                 {"a small allreduce", sum_small},
                 {"a large allreduce", sum_large},
                 {"allgatherv", gather_unevenly},
                 {"send and recv", pass_round},
                 {"split", split},
                 {"barrier", meet}};
    for (size_t i = 0; i < LENGTH_OF(steps) && outcome->status == XYLEM_OK; i++) {
        outcome->step = steps[i].name;
        outcome->status = steps[i].take(rank);
    }
    if (outcome->status != XYLEM_OK)
        (void)snprintf(outcome->error, sizeof outcome->error, "%s", xylem_last_error());
    outcome->created = rank->comm != NULL;
}

/* Also makes sure that the heap has its first arena, whichever step the job ended in. */
static bool cycle_memory(void)
{
    void *memory;
    return xylem_mem_alloc(1, &memory) == XYLEM_OK && xylem_mem_free(memory) == XYLEM_OK;
}

/* /proc lists a thread for a moment after it has been joined. */
static struct holdings gained_since(struct holdings before)
{
    for (int i = 0; i < THREAD_CHECKS && holdings_now().threads > before.threads; i++)
        usleep(THREAD_CHECK_MICROSECONDS);
    struct holdings now = holdings_now();
    return (struct holdings){now.allocations - before.allocations,
                             now.mappings - before.mappings,
                             now.adapter_objects - before.adapter_objects,
                             now.descriptors - before.descriptors,
                             now.threads - before.threads,
                             now.providers_sockets - before.providers_sockets};
}

void job_run(struct injection *injection, struct outcome *outcome)
{
    static struct rank rank;
    struct holdings before = holdings_now();
    /* The heap's arena stays for the life of the process. */
    before.mappings++;
    before.descriptors++;
    injection_set(injection);
    take_steps(&rank, outcome);
    rank.wrong |= xylem_comm_destroy(rank.child) != XYLEM_OK;
    rank.wrong |= xylem_comm_destroy(rank.comm) != XYLEM_OK;
    rank.wrong |= rank.allocated && xylem_mem_free(rank.allocated) != XYLEM_OK;
    injection_set(NULL);
    outcome->wrong = rank.wrong || !cycle_memory();
    outcome->gained = gained_since(before);
}
