/* Every value of both 16-bit formats, against the formats' definitions. */
#include "reduce/half.h"

#include <criterion/criterion.h>
#include <math.h>

struct format {
    int fraction_bits, bias;
    unsigned infinity, nan;
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
};

static const struct format float16 = {10, 15, 0x7c00, 0x7e00, float16_to_float, float_to_float16};
static const struct format bfloat16 = {7, 127, 0x7f80, 0x7fc0, bfloat16_to_float, float_to_bfloat16};

/* Infinity counts as the next power of two, which is how rounding treats it. */
static double magnitude_of(const struct format *format, unsigned bits)
{
    unsigned implicit = 1U << format->fraction_bits;
    int exponent = (int)((bits & ~HALF_SIGN) >> format->fraction_bits);
    unsigned digits = bits % implicit + (exponent > 0 ? implicit : 0);

    return ldexp(digits, (exponent > 0 ? exponent : 1) - format->bias - format->fraction_bits);
}

static bool converts_exactly(const struct format *format, unsigned bits)
{
    unsigned magnitude = bits & ~HALF_SIGN;
    float value = format->widen((uint16_t)bits);

    if (magnitude > format->infinity)
        return isnan(value) && format->narrow(value) == format->nan;
    double expected = magnitude == format->infinity ? INFINITY : magnitude_of(format, bits);
    return fabsf(value) == expected && !signbit(value) == !(bits & HALF_SIGN) &&
           format->narrow(value) == bits;
}

static bool rounds_to_nearest_even(const struct format *format, unsigned bits)
{
    if ((bits & ~HALF_SIGN) >= format->infinity)
        return true;
    float tie =
        (float)((magnitude_of(format, bits) + magnitude_of(format, bits + 1)) / (bits & HALF_SIGN ? -2 : 2));
    return format->narrow(nextafterf(tie, 0)) == bits && format->narrow(tie) == bits + bits % 2 &&
           format->narrow(nextafterf(tie, copysignf(INFINITY, tie))) == bits + 1;
}

static void check_every_value(const struct format *format, bool (*holds)(const struct format *, unsigned))
{
    unsigned bits = 0;

    while (bits <= UINT16_MAX && holds(format, bits))
        bits++;
    cr_expect(bits > UINT16_MAX, "fails at 0x%04x", bits);
}

Test(conversions, float16_values_widen_and_return_exactly)
{
    check_every_value(&float16, converts_exactly);
}

Test(conversions, bfloat16_values_widen_and_return_exactly)
{
    check_every_value(&bfloat16, converts_exactly);
}

Test(conversions, float16_rounds_to_nearest_even_between_all_neighbours)
{
    check_every_value(&float16, rounds_to_nearest_even);
}

Test(conversions, bfloat16_rounds_to_nearest_even_between_all_neighbours)
{
    check_every_value(&bfloat16, rounds_to_nearest_even);
}
