/* The benchmark's expected results hold in any order of reduction, and its check finds what is wrong. */
#include "data.h"
#include "reduce/reduce.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    COUNT = 48,
    LONG_COUNT = 5000
};

struct array {
    uint64_t elements[COUNT];
};

/* Merges random pairs, rounding to the type each time, as the least precise algorithm would. */
static uint64_t wrong_after_random_order(const struct dataset *data, unsigned *seed)
{
    struct array *partial = calloc((size_t)data->ranks, sizeof *partial);

    cr_assert_not_null(partial);
    for (int rank = 0; rank < data->ranks; rank++)
        data_fill(data, (struct origin){rank, 0}, &partial[rank], COUNT);
    for (int left = data->ranks; left > 1; left--) {
        int taken = rand_r(seed) % left, kept = rand_r(seed) % (left - 1);
        struct array other = partial[taken];
        partial[taken] = partial[left - 1];
        uint32_t divisor = data->op == XYLEM_AVG && left == 2 ? (uint32_t)data->ranks : 1;
        const void *in[] = {&partial[kept], &other};
        reduce(&(struct reduction){&partial[kept], in, 2, COUNT, data->type, data->op, divisor, false});
    }
    uint64_t wrong = data_count_wrong(data, (struct origin){ALL_RANKS, 0}, partial, COUNT);
    free(partial);
    return wrong;
}

Test(perf_data, results_are_exact_in_any_order_for_every_type_operator_and_rank_count)
{
    const int rank_counts[] = {1, 2, 3, 4, 7, 64, 255, 256, 257, 2049};
    unsigned seed = 1;

    for (size_t i = 0; i < sizeof rank_counts / sizeof *rank_counts; i++) {
        for (xylem_type type = 0; (int)type < TYPE_COUNT; type++) {
            for (xylem_op op = 0; (int)op < OP_COUNT && op_applies(op, type); op++) {
                struct dataset data = {type, op, rank_counts[i], i};
                cr_expect_eq(wrong_after_random_order(&data, &seed), 0, "%s %s on %d ranks",
                             type_names[type][0], op_names[op][0], data.ranks);
            }
        }
    }
}

static void expect_to_stand_out(struct dataset data, int rank)
{
    static uint64_t array[LONG_COUNT];
    struct dataset later = {data.type, data.op, data.ranks, data.iteration + 1};
    const uint64_t many = LONG_COUNT / 4;

    data_fill(&data, (struct origin){rank, 0}, array, LONG_COUNT);
    cr_expect_gt(data_count_wrong(&data, (struct origin){rank + 1, 0}, array, LONG_COUNT), many);
    cr_expect_gt(data_count_wrong(&data, (struct origin){rank, 1}, array, LONG_COUNT), many);
    cr_expect_gt(data_count_wrong(&data, (struct origin){rank, 1024}, array, LONG_COUNT), many);
    cr_expect_gt(data_count_wrong(&later, (struct origin){rank, 0}, array, LONG_COUNT), many);
}

Test(perf_data, inputs_and_results_differ_by_rank_index_and_iteration)
{
    for (xylem_type type = 0; (int)type < TYPE_COUNT; type++) {
        for (xylem_op op = 0; (int)op < OP_COUNT && op_applies(op, type); op++) {
            expect_to_stand_out((struct dataset){type, op, 4, 0}, 0);
            expect_to_stand_out((struct dataset){type, op, 4, 0}, ALL_RANKS);
        }
    }
}

Test(perf_data, every_wrong_element_is_counted_once)
{
    static uint16_t array[LONG_COUNT];
    struct dataset data = {XYLEM_BFLOAT16, XYLEM_SUM, 3, 9};
    struct origin origin = {ALL_RANKS, 0};

    data_fill(&data, origin, array, LONG_COUNT);
    cr_expect_eq(data_count_wrong(&data, origin, array, LONG_COUNT), 0);
    cr_expect_eq(data_count_wrong(&data, (struct origin){ALL_RANKS, 777}, array + 777, LONG_COUNT - 777), 0);
    array[0] ^= 1;
    array[2500] ^= 0x8001;
    array[LONG_COUNT - 1] ^= 0x8000;
    cr_expect_eq(data_count_wrong(&data, origin, array, LONG_COUNT), 3);
    data_poison(&data, origin, array, LONG_COUNT);
    cr_expect_eq(data_count_wrong(&data, origin, array, LONG_COUNT), LONG_COUNT);
}
