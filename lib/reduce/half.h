/* Portable conversions between float32 and the two 16-bit formats, rounding to nearest and ties to even. */
#ifndef XYLEM_HALF_H
#define XYLEM_HALF_H

#include <stdint.h>
#include <string.h>

enum {
    HALF_SIGN = 0x8000,
    FLOAT16_INFINITY = 0x7c00,
    FLOAT16_NAN = 0x7e00,
    FLOAT16_LEAST_NORMAL = 0x0400,
    FLOAT16_DROPPED_BITS = 13,         /* of float32's fraction */
    FLOAT16_REBIAS = (127 - 15) << 23, /* the difference of the exponent biases, in float32's field */
    BFLOAT16_NAN = 0x7fc0,
    FLOAT32_INFINITY = 0x7f800000
};

static inline uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t shift_rounding(uint32_t bits, unsigned shift)
{
    uint32_t just_under_half = (UINT32_C(1) << (shift - 1)) - 1;
    return (bits + just_under_half + (bits >> shift & 1)) >> shift;
}

static inline float bfloat16_to_float(uint16_t half)
{
    return float_of_bits((uint32_t)half << 16);
}

static inline uint16_t float_to_bfloat16(float value)
{
    uint32_t bits = bits_of_float(value);
    return (bits & INT32_MAX) > FLOAT32_INFINITY ? BFLOAT16_NAN : (uint16_t)shift_rounding(bits, 16);
}

static inline float float16_to_float(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & HALF_SIGN) << 16;
    uint32_t magnitude = half & (HALF_SIGN - 1);

    if (magnitude >= FLOAT16_INFINITY)
        return float_of_bits(sign | FLOAT32_INFINITY | magnitude << FLOAT16_DROPPED_BITS);
    if (magnitude < FLOAT16_LEAST_NORMAL)
        return float_of_bits(sign | bits_of_float((float)magnitude * 0x1p-24F));
    return float_of_bits(sign | ((magnitude << FLOAT16_DROPPED_BITS) + FLOAT16_REBIAS));
}

static inline uint16_t float_to_float16(float value)
{
    uint32_t sign = bits_of_float(value) >> 16 & HALF_SIGN;
    uint32_t magnitude = bits_of_float(value) & INT32_MAX;

    if (magnitude > FLOAT32_INFINITY)
        return FLOAT16_NAN;
    if (magnitude >= bits_of_float(0x1p16F))
        return (uint16_t)(sign | FLOAT16_INFINITY);
    /* Floats above one half are 2^-24 apart, like float16's denormals, so the addition does the rounding. */
    if (magnitude < bits_of_float(0x1p-14F))
        return (uint16_t)(sign | (bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F)));
    return (uint16_t)(sign | shift_rounding(magnitude - FLOAT16_REBIAS, FLOAT16_DROPPED_BITS));
}

#endif
