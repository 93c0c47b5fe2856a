/* A float16 average is its exact sum, divided and rounded once, however large or small its terms are. */
#include "trial.h"

#include <math.h>

enum {
    PERIOD = 509
};

/* All sums are exact in float32. The first two kinds are equal on all ranks. */
static double term(int rank, size_t index)
{
    size_t place = index % PERIOD;
    double sign = place % 2 ? -1 : 1, random = (double)(reference_random(1, rank, place) % 2048);
    switch (place % 5) {
    case 0:
        return sign * (65504 - 32 * (double)place);
    case 1:
        return sign * ldexp((double)place, -24);
    case 2:
        return sign * 32 * random;
    case 3:
        return rank % 4 < 2 ? 32 * random : -32 * random;
    default:
        return sign * ldexp(floor(random / 128), -24);
    }
}

static void check_averages(xylem_comm *comm, size_t each)
{
    const xylem_type half = XYLEM_FLOAT16;
    int rank = xylem_comm_rank(comm), ranks = xylem_comm_size(comm),
        root = (int)(case_seed() % (uint64_t)ranks);
    size_t count = each * (size_t)ranks, bytes = count * sizeof(uint16_t);
    struct buffer in = buffer_create(MEMORY_MALLOC, bytes, 0), out = buffer_create(MEMORY_MALLOC, bytes, 0),
                  wanted = buffer_create(MEMORY_MALLOC, bytes, 0);
    for (size_t i = 0; i < count; i++) {
        double sum = term(0, i);
        for (int other = 1; other < ranks; other++)
            sum += term(other, i);
        reference_store(half, in.data, i, reference_float_bits(half, term(rank, i)));
        reference_store(half, wanted.data, i, reference_float_bits(half, (float)(sum / ranks)));
    }

    assert_ok(xylem_reduce_scatter(comm, in.data, out.data, each, half, XYLEM_AVG, NULL));
    assert_same(half, out.data, wanted.data + (size_t)rank * each * sizeof(uint16_t), each, "reduce_scatter",
                "avg");
    assert_ok(xylem_reduce(comm, in.data, out.data, count, half, XYLEM_AVG, root, NULL));
    assert_same(half, out.data, wanted.data, rank == root ? count : 0, "reduce", "avg");
    assert_ok(xylem_allreduce(comm, in.data, out.data, count, half, XYLEM_AVG, NULL));
    assert_same(half, out.data, wanted.data, count, "allreduce", "avg");
    assert_ok(xylem_allreduce(comm, in.data, in.data, count, half, XYLEM_AVG, NULL));
    assert_same(half, in.data, wanted.data, count, "allreduce in place", "avg");
    buffer_destroy(&in);
    buffer_destroy(&out);
    buffer_destroy(&wanted);
}

Case(property, float16_averages_neither_overflow_nor_lose_small_values, ON_EVERY_ALGORITHM)
{
    check_averages(comm, 1);
    check_averages(comm, PERIOD);
    check_averages(comm, largest_bytes() / 4 / (size_t)xylem_comm_size(comm) + 3);
}
