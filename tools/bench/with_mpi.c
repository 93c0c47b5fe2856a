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
    MPI_Datatype type = call->element == ELEMENT_FLOAT32 ? MPI_FLOAT : MPI_DOUBLE;
    switch (call->collective) {
    case COLLECTIVE_ALLREDUCE:
        MPI_Allreduce(call->in, call->out, (int)call->count, type, MPI_SUM, MPI_COMM_WORLD);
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
