/* The timing loop's adapter for xylem. */
#include "library.h"

#include <stdio.h>
#include <stdlib.h>
#include <xylem.h>

static xylem_comm *world;

static void check(xylem_status status)
{
    if (status == XYLEM_OK)
        return;
    fprintf(stderr, "xylem: %s\n", xylem_last_error());
    exit(EXIT_FAILURE);
}

void library_start(int *rank, int *ranks)
{
    check(xylem_comm_create(NULL, &world));
    *rank = xylem_comm_rank(world);
    *ranks = xylem_comm_size(world);
}

void library_stop(void)
{
    check(xylem_comm_destroy(world));
}

void *library_alloc(size_t bytes)
{
    void *memory = NULL;
    check(xylem_mem_alloc(bytes, &memory));
    return memory;
}

void library_free(void *memory)
{
    check(xylem_mem_free(memory));
}

void library_call(const struct call *call)
{
    static const xylem_type types[ELEMENT_COUNT] = {XYLEM_FLOAT32, XYLEM_FLOAT64, XYLEM_BFLOAT16,
                                                    XYLEM_FLOAT16};
    xylem_type type = types[call->element];

    switch (call->collective) {
    case COLLECTIVE_ALLREDUCE:
        check(xylem_allreduce(world, call->in, call->out, call->count, type, XYLEM_SUM, NULL));
        break;
    case COLLECTIVE_BROADCAST:
        check(xylem_broadcast(world, call->out, call->count, type, 0, NULL));
        break;
    case COLLECTIVE_ALLGATHER:
        check(xylem_allgather(world, call->in, call->out, call->count, type, NULL));
        break;
    case COLLECTIVE_REDUCE_SCATTER:
        check(xylem_reduce_scatter(world, call->in, call->out, call->count, type, XYLEM_SUM, NULL));
        break;
    case COLLECTIVE_ALLTOALL:
        check(xylem_alltoall(world, call->in, call->out, call->count, type, NULL));
        break;
    case COLLECTIVE_COUNT:
        break;
    }
}

const char *library_algorithm(void)
{
    xylem_stats stats = {.size = sizeof stats};
    check(xylem_comm_stats(world, &stats));
    return stats.algorithm;
}

double library_max(double value)
{
    check(xylem_allreduce(world, &value, &value, 1, XYLEM_FLOAT64, XYLEM_MAX, NULL));
    return value;
}
