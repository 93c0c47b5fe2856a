/* The arithmetic contract, against results that follow from the formats' definitions. */
#include "known.h"

#include <criterion/criterion.h>
#include <math.h>

static void expect_known_results(const struct known *cases, size_t count)
{
    for (const struct instruction_set *const *set = instruction_sets; *set; set++) {
        for (size_t i = 0; i < count && (*set)->available(); i++)
            cr_expect(gives_known_result(*set, &cases[i]), "%s: case %zu, %s %s", (*set)->name, i,
                      type_name(cases[i].type), op_name(cases[i].op));
    }
}

Test(arithmetic, integers_wrap)
{
    const struct known cases[] = {
        {XYLEM_INT8, XYLEM_SUM, 1, -128, 2, {127, 1}},
        {XYLEM_UINT8, XYLEM_SUM, 1, 44, 2, {200, 100}},
        {XYLEM_INT16, XYLEM_SUM, 1, INT16_MAX, 2, {INT16_MIN, -1}},
        {XYLEM_INT32, XYLEM_SUM, 1, INT32_MIN, 2, {INT32_MAX, 1}},
        {XYLEM_INT64, XYLEM_SUM, 1, -2, 2, {INT64_MAX, INT64_MAX}},
        {XYLEM_INT8, XYLEM_PROD, 1, -44, 2, {-100, 3}},
        {XYLEM_UINT16, XYLEM_PROD, 1, 1, 2, {UINT16_MAX, UINT16_MAX}},
        {XYLEM_INT32, XYLEM_PROD, 1, INT32_MIN, 2, {INT32_MIN, -1}},
        {XYLEM_UINT64, XYLEM_PROD, 1, 0x800000007, 2, {0x100000001, 0x100000007}},
    };
    expect_known_results(cases, LENGTH(cases));
}

Test(arithmetic, integer_average_truncates_the_wrapped_sum)
{
    const struct known cases[] = {
        {XYLEM_INT8, XYLEM_AVG, 2, -28, 2, {100, 100}},
        {XYLEM_UINT8, XYLEM_AVG, 2, 22, 2, {200, 100}},
        {XYLEM_INT16, XYLEM_AVG, 2, -3, 2, {-3, -4}},
        {XYLEM_INT32, XYLEM_AVG, 3, -2, 3, {-1, -3, -4}},
        {XYLEM_UINT32, XYLEM_AVG, 2, INT32_MAX, 1, {UINT32_MAX}},
        {XYLEM_INT64, XYLEM_AVG, 7, 1317624576693539401, 1, {INT64_MAX}},
        {XYLEM_UINT64, XYLEM_AVG, 3, 0x5555555555555555, 1, {UINT64_MAX}},
    };
    expect_known_results(cases, LENGTH(cases));
}

Test(arithmetic, divisor_may_exceed_the_types_range)
{
    const struct known cases[] = {
        {XYLEM_INT8, XYLEM_AVG, 128, -1, 1, {-128}},
        {XYLEM_INT8, XYLEM_AVG, 255, 0, 1, {-128}},
        {XYLEM_UINT8, XYLEM_AVG, 256, 0, 1, {255}},
        {XYLEM_UINT16, XYLEM_AVG, 65537, 0, 1, {65535}},
        {XYLEM_INT32, XYLEM_AVG, UINT32_MAX, 0, 1, {INT32_MIN}},
        {XYLEM_UINT32, XYLEM_AVG, UINT32_MAX, 0, 1, {UINT32_MAX - 1}},
        {XYLEM_FLOAT16, XYLEM_AVG, 131072, 0x3400, 1, {0x7800}}, /* 32768 / 131072 */
    };
    expect_known_results(cases, LENGTH(cases));
}

Test(arithmetic, integers_are_ordered_by_their_sign)
{
    for (xylem_type type = XYLEM_INT8; type <= XYLEM_UINT64; type++) {
        bool is_signed = type_name(type)[0] == 'i';
        const struct known cases[] = {
            {type, XYLEM_MIN, 1, is_signed ? -1 : 2, 3, {5, -1, 2}},
            {type, XYLEM_MAX, 1, is_signed ? 5 : -1, 3, {5, -1, 2}},
        };
        expect_known_results(cases, LENGTH(cases));
    }
}

Test(arithmetic, bitwise_operators_cover_every_byte)
{
    const uint64_t a = 0xcccccccccccccccc, b = 0xaaaaaaaaaaaaaaaa;

    for (xylem_type type = XYLEM_INT8; type <= XYLEM_UINT64; type++) {
        const struct known cases[] = {
            {type, XYLEM_BAND, 1, 0x8888888888888888, 2, {a, b}},
            {type, XYLEM_BOR, 1, 0xeeeeeeeeeeeeeeee, 2, {a, b}},
            {type, XYLEM_BXOR, 1, 0x6666666666666666, 2, {a, b}},
        };
        expect_known_results(cases, LENGTH(cases));
    }
}

Test(arithmetic, halves_accumulate_in_float32_and_round_once)
{
    const uint64_t one = 0x3f80, sixty_thousand = 0x7b53;
    const struct known cases[] = {
        {XYLEM_BFLOAT16, XYLEM_SUM, 1, 0x4384, 9, {0x4380, one, one, one, one, one, one, one, one}}, /* 256 +
                                                                                                        8 */
        {XYLEM_FLOAT16,
         XYLEM_AVG,
         4,
         sixty_thousand,
         4,
         {sixty_thousand, sixty_thousand, sixty_thousand, sixty_thousand}},
        {XYLEM_FLOAT16, XYLEM_SUM, 1, 0x7c00, 2, {sixty_thousand, sixty_thousand}},
        {XYLEM_BFLOAT16, XYLEM_SUM, 1, 0x4380, 2, {0x4380, one}}, /* 257 ties down to 256 */
        {XYLEM_BFLOAT16, XYLEM_SUM, 1, 0x4382, 2, {0x4381, one}}, /* 259 ties up to 260 */
    };
    expect_known_results(cases, LENGTH(cases));
}

Test(arithmetic, float32_rounds_after_each_input_in_order)
{
    const uint64_t one = 0x3f800000, two_to_24 = 0x4b800000;
    const struct known cases[] = {
        {XYLEM_FLOAT32, XYLEM_SUM, 1, two_to_24, 3, {two_to_24, one, one}},
        {XYLEM_FLOAT32, XYLEM_SUM, 1, two_to_24 + 1, 3, {one, one, two_to_24}},
        {XYLEM_FLOAT32, XYLEM_AVG, 3, 0x3fd55555, 1, {0x40a00000}}, /* 5 / 3; 5 * (1 / 3) is one step more */
    };
    expect_known_results(cases, LENGTH(cases));
}

static const struct format {
    xylem_type type;
    uint64_t sign, one, infinity, nan;
} formats[] = {
    {XYLEM_FLOAT16, 0x8000, 0x3c00, 0x7c00, 0x7e00},
    {XYLEM_BFLOAT16, 0x8000, 0x3f80, 0x7f80, 0x7fc0},
    {XYLEM_FLOAT32, 0x80000000, 0x3f800000, 0x7f800000, 0x7fc00000},
    {XYLEM_FLOAT64, 0x8000000000000000, 0x3ff0000000000000, 0x7ff0000000000000, 0x7ff8000000000000},
};

Test(arithmetic, any_nan_becomes_the_canonical_one)
{
    for (const struct format *f = formats; f < formats + LENGTH(formats); f++) {
        uint64_t signalling = f->infinity + 1, negative = f->sign | f->nan | 5;
        for (xylem_op op = XYLEM_SUM; op <= XYLEM_AVG; op++) {
            const struct known cases[] = {
                {f->type, op, 1, f->nan, 1, {signalling}},
                {f->type, op, 1, f->nan, 2, {negative, f->one}},
                {f->type, op, 1, f->nan, 2, {f->one, signalling}},
                {f->type, op, 1, f->nan, 3, {f->one, negative, f->infinity}},
                {f->type, XYLEM_SUM, 1, f->nan, 2, {f->infinity, f->sign | f->infinity}},
                {f->type, XYLEM_PROD, 1, f->nan, 2, {f->infinity, 0}},
            };
            expect_known_results(cases, LENGTH(cases));
        }
    }
}

Test(arithmetic, zeros_keep_their_sign_and_negative_zero_is_less)
{
    for (const struct format *f = formats; f < formats + LENGTH(formats); f++) {
        const struct known cases[] = {
            {f->type, XYLEM_MIN, 1, f->sign, 2, {0, f->sign}},
            {f->type, XYLEM_MIN, 1, f->sign, 2, {f->sign, 0}},
            {f->type, XYLEM_MAX, 1, 0, 2, {0, f->sign}},
            {f->type, XYLEM_MAX, 1, 0, 2, {f->sign, 0}},
            {f->type, XYLEM_SUM, 1, f->sign, 2, {f->sign, f->sign}},
        };
        expect_known_results(cases, LENGTH(cases));
    }
}

Test(arithmetic, denormals_are_kept)
{
    for (const struct format *f = formats; f < formats + LENGTH(formats); f++) {
        const struct known cases[] = {
            {f->type, XYLEM_SUM, 1, 3, 2, {1, 2}},
            {f->type, XYLEM_PROD, 1, 5, 2, {5, f->one}},
            {f->type, XYLEM_MAX, 1, 2, 3, {1, 2, 0}},
            {f->type, XYLEM_AVG, 2, 2, 2, {1, 2}},
        };
        expect_known_results(cases, LENGTH(cases));
    }
}

Test(arithmetic, a_wide_sum_that_rounding_has_carried_too_far_still_gives_a_finite_average)
{
    const float sums[] = {0x1p31F, -0x1p31F, INFINITY};
    uint16_t means[3];
    sum_widely(&(struct wide_sum){means, (const void *[]){sums}, 1, NO_NARROW_INPUT, 3, 1 << 15});
    cr_assert(means[0] == 0x7bff && means[1] == 0xfbff && means[2] == 0x7c00);
}
