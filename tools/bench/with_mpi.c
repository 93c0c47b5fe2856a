/* The timing loop's adapter for any MPI, whose default error handler ends the job. */
#include "library.h"

#include <mpi.h>

void library_start(int *rank, int *ranks)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, ranks);
}

void library_stop(void)
{
    MPI_Finalize();
}

void *library_alloc(size_t bytes)
{
    void *memory = NULL;
    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    return memory;
}

void library_free(void *memory)
{
    MPI_Free_mem(memory);
}

void library_call(const struct call *call)
{
    /* MPI has no 16-bit floats, and refuses the null type. */
    MPI_Datatype types[ELEMENT_COUNT] = {MPI_FLOAT, MPI_DOUBLE, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    MPI_Datatype type = types[call->element];
    int count = (int)call->count;

    switch (call->collective) {
    case COLLECTIVE_ALLREDUCE:
        MPI_Allreduce(call->in, call->out, count, type, MPI_SUM, MPI_COMM_WORLD);
        break;
    case COLLECTIVE_BROADCAST:
        MPI_Bcast(call->out, count, type, 0, MPI_COMM_WORLD);
        break;
    case COLLECTIVE_ALLGATHER:
        MPI_Allgather(call->in, count, type, call->out, count, type, MPI_COMM_WORLD);
        break;
    case COLLECTIVE_REDUCE_SCATTER:
        MPI_Reduce_scatter_block(call->in, call->out, count, type, MPI_SUM, MPI_COMM_WORLD);
        break;
    case COLLECTIVE_ALLTOALL:
        MPI_Alltoall(call->in, count, type, call->out, count, type, MPI_COMM_WORLD);
        break;
    case COLLECTIVE_COUNT:
        break;
    }
}

const char *library_algorithm(void)
{
    return "unknown";
}

double library_max(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}
