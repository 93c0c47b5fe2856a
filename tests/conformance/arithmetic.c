/* All-reduce keeps the arithmetic contract for every type and operator. */
#include "trial.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

Case(arithmetic, every_type_and_operator_matches_the_reference, ON_MAIN_ALGORITHMS)
{
    for (xylem_type type = XYLEM_INT8; type <= XYLEM_FLOAT64; type++) {
        for (xylem_op op = XYLEM_SUM; op <= XYLEM_BXOR; op++) {
            if (!reference_is_defined(type, op))
                continue;
            struct shape shape = {.type = type, .op = op, .count = 131, .in_place = (type + op) % 2};
            check_collective(comm, shape);
            shape.count = largest_bytes() / 64 / reference_bytes(type) + 5;
            shape.in_place = !shape.in_place;
            check_collective(comm, shape);
        }
    }
}

static struct buffer inexact_input(xylem_comm *comm, xylem_type type, size_t count)
{
    struct buffer in = buffer_create(MEMORY_MALLOC, count * reference_bytes(type), 0);
    for (size_t i = 0; i < count; i++)
        reference_store(type, in.data, i, inexact_bits(type, xylem_comm_rank(comm), i));
    return in;
}

/* The AND over all ranks equals a rank's own bytes on every rank only if all hold the same. */
static void assert_same_on_all_ranks(xylem_comm *comm, const struct buffer *mine, xylem_type type)
{
    struct buffer common = buffer_create(MEMORY_MALLOC, mine->bytes, 0);
    assert_ok(xylem_allreduce(comm, mine->data, common.data, mine->bytes, XYLEM_UINT8, XYLEM_BAND, NULL));
    cr_assert(memcmp(mine->data, common.data, mine->bytes) == 0, "ranks differ in %zu bytes of %s, by %s",
              mine->bytes, reference_type_name(type), stats_of(comm).algorithm);
    buffer_destroy(&common);
}

Case(arithmetic, all_ranks_get_the_same_bits_when_sums_round, ON_EVERY_ALGORITHM)
{
    const size_t counts[] = {61, largest_bytes() / 64 + 1};
    for (xylem_type type = XYLEM_FLOAT16; type <= XYLEM_FLOAT64; type++) {
        for (size_t i = 0; i < LENGTH_OF(counts); i++) {
            struct buffer sum = inexact_input(comm, type, counts[i]);
            assert_ok(xylem_allreduce(comm, sum.data, sum.data, counts[i], type, XYLEM_SUM, NULL));
            assert_same_on_all_ranks(comm, &sum, type);
            buffer_destroy(&sum);
        }
    }
}

Case(arithmetic, the_callers_rounding_mode_changes_nothing, ON_AUTO)
{
    enum {
        COUNT = 1001
    };
    struct buffer nearest = inexact_input(comm, XYLEM_FLOAT32, COUNT);
    struct buffer upward = inexact_input(comm, XYLEM_FLOAT32, COUNT);
    assert_ok(xylem_allreduce(comm, nearest.data, nearest.data, COUNT, XYLEM_FLOAT32, XYLEM_AVG, NULL));
    fesetround(FE_UPWARD);
    assert_ok(xylem_allreduce(comm, upward.data, upward.data, COUNT, XYLEM_FLOAT32, XYLEM_AVG, NULL));
    cr_assert_eq(fegetround(), FE_UPWARD, "the call changed the rounding mode");
    fesetround(FE_TONEAREST);
    cr_assert(memcmp(nearest.data, upward.data, nearest.bytes) == 0, "the rounding mode changed the result");
    buffer_destroy(&nearest);
    buffer_destroy(&upward);
}

/* In element i, rank i holds `odd` and the others hold `usual`. */
static void check_odd_one_out(xylem_comm *comm, xylem_type type, xylem_op op, uint64_t odd, uint64_t usual,
                              uint64_t wanted)
{
    size_t ranks = (size_t)xylem_comm_size(comm);
    struct buffer values = buffer_create(MEMORY_MALLOC, ranks * reference_bytes(type), 0);
    for (size_t i = 0; i < ranks; i++)
        reference_store(type, values.data, i, i == (size_t)xylem_comm_rank(comm) ? odd : usual);
    assert_ok(xylem_allreduce(comm, values.data, values.data, ranks, type, op, NULL));
    for (size_t i = 0; i < ranks; i++) {
        uint64_t got = reference_load(type, values.data, i);
        cr_assert_eq(got, wanted, "%s %s with %#" PRIx64 " on rank %zu gave %#" PRIx64 ", not %#" PRIx64,
                     reference_type_name(type), reference_op_name(op), odd, i, got, wanted);
    }
    buffer_destroy(&values);
}

Case(arithmetic, nan_spreads_in_canonical_form_and_minus_zero_is_below_zero, ON_EVERY_ALGORITHM)
{
    for (xylem_type type = XYLEM_FLOAT16; type <= XYLEM_FLOAT64; type++) {
        uint64_t minus_zero = reference_float_bits(type, -0.0);
        uint64_t canonical_nan = reference_float_bits(type, NAN);
        uint64_t other_nan = minus_zero | canonical_nan | 5;
        for (xylem_op op = XYLEM_SUM; op <= XYLEM_AVG; op++)
            check_odd_one_out(comm, type, op, other_nan, reference_float_bits(type, 1), canonical_nan);
        check_odd_one_out(comm, type, XYLEM_MIN, minus_zero, 0, minus_zero);
        check_odd_one_out(comm, type, XYLEM_MAX, 0, minus_zero, 0);
    }
}

Case(arithmetic, one_ranks_rounding_mode_does_not_change_its_choice_of_algorithm, ON_AUTO)
{
    size_t most = largest_bytes() / sizeof(float);
    float *data = calloc(most, sizeof *data);
    cr_assert_not_null(data);
    fesetround(xylem_comm_rank(comm) == 0 ? FE_UPWARD : FE_TONEAREST);
    for (size_t count = 1; count <= most; count *= 2) {
        data[count - 1] = 1;
        assert_ok(xylem_reduce(comm, data, data, count, XYLEM_FLOAT32, XYLEM_MAX, 0, NULL));
        assert_ok(xylem_allreduce(comm, data, data, count, XYLEM_FLOAT32, XYLEM_PROD, NULL));
        cr_assert_eq(data[count - 1], 1);
    }
    fesetround(FE_TONEAREST);
    free(data);
}
