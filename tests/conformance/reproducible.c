/* Reproducible results are those of a fold in rank order. That depends on nothing else, so they are the same
 * for any size, position, algorithm setting, transport and placement. */
#include "trial.h"

#include <inttypes.h>
#include <math.h>

enum {
    VECTOR = 61 /* elements; larger buffers repeat it, so that it lies at every alignment and across slices */
};

static double value_of(xylem_type type, uint64_t bits)
{
    int fraction_bits = type == XYLEM_FLOAT16    ? 10
                        : type == XYLEM_BFLOAT16 ? 7
                        : type == XYLEM_FLOAT32  ? 23
                                                 : 52;
    int exponent_bits = 8 * (int)reference_bytes(type) - 1 - fraction_bits;
    uint64_t one = UINT64_C(1) << fraction_bits;
    int field = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
    int exponent = (field ? field : 1) - ((1 << (exponent_bits - 1)) - 1) - fraction_bits;
    double magnitude = ldexp((double)(bits % one + (field ? one : 0)), exponent);
    return bits >> (fraction_bits + exponent_bits) ? -magnitude : magnitude;
}

/* An operation on floats that is done in double and then narrowed rounds as if it were done in float. */
static double accumulated(xylem_type type, double value)
{
    return type == XYLEM_FLOAT64 ? value : (double)(float)value;
}

static uint64_t fold(xylem_type type, xylem_op op, int ranks, size_t index)
{
    double result = value_of(type, inexact_bits(type, 0, index));
    for (int rank = 1; rank < ranks; rank++) {
        double value = value_of(type, inexact_bits(type, rank, index));
        result = accumulated(type, op == XYLEM_PROD ? result * value : result + value);
    }
    return reference_float_bits(type, op == XYLEM_AVG ? accumulated(type, result / ranks) : result);
}

static struct buffer repeated(xylem_type type, const uint64_t *vector, size_t count, enum memory_kind kind)
{
    struct buffer buffer = buffer_create(kind, count * reference_bytes(type), 0);
    for (size_t i = 0; i < count; i++)
        reference_store(type, buffer.data, i, vector[i % VECTOR]);
    return buffer;
}

/* All three reductions of one buffer, which has `each` elements for each rank. */
static void check_fold(xylem_comm *comm, xylem_type type, xylem_op op, size_t each)
{
    int rank = xylem_comm_rank(comm), ranks = xylem_comm_size(comm),
        root = (int)(case_seed() % (uint64_t)ranks);
    size_t count = each * (size_t)ranks;
    uint64_t own[VECTOR], folded[VECTOR];
    for (size_t i = 0; i < VECTOR; i++) {
        own[i] = inexact_bits(type, rank, i);
        folded[i] = fold(type, op, ranks, i);
    }
    struct buffer in = repeated(type, own, count, (enum memory_kind)((rank + root) % MEMORY_KINDS));
    struct buffer wanted = repeated(type, folded, count, MEMORY_MALLOC);
    struct buffer out = buffer_create(MEMORY_MALLOC, in.bytes, 0);

    assert_ok(xylem_reduce_scatter(comm, in.data, out.data, each, type, op, NULL));
    assert_same(type, out.data, wanted.data + (size_t)rank * each * reference_bytes(type), each,
                "reduce_scatter", reference_op_name(op));
    assert_ok(xylem_reduce(comm, in.data, out.data, count, type, op, root, NULL));
    assert_same(type, out.data, wanted.data, rank == root ? count : 0, "reduce", reference_op_name(op));
    assert_ok(xylem_allreduce(comm, in.data, out.data, 1, type, op, NULL));
    assert_same(type, out.data, wanted.data, 1, "allreduce of one", reference_op_name(op));
    assert_ok(xylem_allreduce(comm, in.data, in.data, count, type, op, NULL));
    assert_same(type, in.data, wanted.data, count, "allreduce", reference_op_name(op));
    buffer_destroy(&in);
    buffer_destroy(&wanted);
    buffer_destroy(&out);
}

Case(reproducible, results_are_a_fold_in_rank_order_alone_and_inside_larger_buffers, ON_REPRODUCIBLE)
{
    static const xylem_op ops[] = {XYLEM_SUM, XYLEM_AVG, XYLEM_PROD};
    size_t ranks = (size_t)xylem_comm_size(comm);
    for (xylem_type type = XYLEM_FLOAT16; type <= XYLEM_FLOAT64; type++) {
        for (size_t i = 0; i < LENGTH_OF(ops); i++)
            check_fold(comm, type, ops[i], VECTOR / ranks + 1);
        check_fold(comm, type, XYLEM_AVG, largest_bytes() / 64 / ranks + 1);
        check_fold(comm, type, XYLEM_SUM, largest_bytes() / 8 / ranks + 3);
    }
}

static uint64_t reduce_one(xylem_comm *comm, xylem_type type, xylem_op op, double value)
{
    uint16_t bits = (uint16_t)reference_float_bits(type, value);
    assert_ok(xylem_allreduce(comm, &bits, &bits, 1, type, op, NULL));
    return bits;
}

/* In bfloat16, 256 + 1 is 256; in float16, 60000 + 60000 is infinite. On 9 ranks the sum must be 264. */
Case(reproducible, sixteen_bit_floats_accumulate_in_float32_and_round_once, ON_REPRODUCIBLE)
{
    int ranks = xylem_comm_size(comm);
    for (int holder = 0; holder < ranks; holder++) {
        uint64_t sum = reduce_one(comm, XYLEM_BFLOAT16, XYLEM_SUM, xylem_comm_rank(comm) == holder ? 256 : 1);
        cr_assert_eq(sum, reference_float_bits(XYLEM_BFLOAT16, 255 + ranks),
                     "256 on rank %d and ones gave %g", holder, value_of(XYLEM_BFLOAT16, sum));
    }
    xylem_comm *four = NULL;
    assert_ok(xylem_comm_split(comm, xylem_comm_rank(comm) / 4, 0, &four));
    uint64_t mean = reduce_one(four, XYLEM_FLOAT16, XYLEM_AVG, 60000);
    cr_assert_eq(mean, reference_float_bits(XYLEM_FLOAT16, 60000), "the mean is %#" PRIx64, mean);
    leave(four);
}

Case(reproducible, a_large_allreduce_sends_no_more_than_the_ring, "reproducible-@(auto|ring|naive)")
{
    const size_t bytes = 4 << 20;
    struct buffer zeros = repeated(XYLEM_BFLOAT16, (uint64_t[VECTOR]){0}, bytes / 2, MEMORY_REGISTERED);
    uint64_t before = stats_of(comm).bytes_sent;
    assert_ok(xylem_allreduce(comm, zeros.data, zeros.data, bytes / 2, XYLEM_BFLOAT16, XYLEM_SUM, NULL));
    double sent = (double)(stats_of(comm).bytes_sent - before), ranks = xylem_comm_size(comm);
    double by_ring = 2 * (ranks - 1) / ranks * (double)bytes;
    /* The ring's blocks are whole cache lines too, so one rank's may be a little larger than the mean. */
    cr_assert_leq(sent, 1.01 * by_ring, "sent %.0f bytes by %s, and the ring sends %.0f", sent,
                  stats_of(comm).algorithm, by_ring);
    buffer_destroy(&zeros);
}
