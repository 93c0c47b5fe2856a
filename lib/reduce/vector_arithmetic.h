/* The operators on one vector of elements, for any instruction set. */
#ifndef XYLEM_VECTOR_ARITHMETIC_H
#define XYLEM_VECTOR_ARITHMETIC_H

#include "reduce/vector.h"

VECTOR_INLINE bool is_half(xylem_type type)
{
    return type == XYLEM_FLOAT16 || type == XYLEM_BFLOAT16;
}

VECTOR_INLINE xylem_type working_type(xylem_type type)
{
    return is_half(type) ? XYLEM_FLOAT32 : type;
}

VECTOR_INLINE struct lanes load_lanes(xylem_type type, const char *from, size_t bytes)
{
    if (type == XYLEM_FLOAT16)
        return load_float16(from, bytes);
    if (type == XYLEM_BFLOAT16)
        return load_bfloat16(from, bytes);
    return (struct lanes){.first = load_piece(from, bytes)};
}

VECTOR_INLINE vector narrow_lanes(xylem_type type, struct lanes value)
{
    if (type == XYLEM_FLOAT16)
        return narrow_float16(value);
    if (type == XYLEM_BFLOAT16)
        return narrow_bfloat16(value);
    return value.first;
}

VECTOR_INLINE vector choose(vector mask, vector where_set, vector elsewhere)
{
    return (mask & where_set) | (~mask & elsewhere);
}

#define ADD_OR_MULTIPLY(lanes) (vector)(op == XYLEM_PROD ? (lanes)a * (lanes)b : (lanes)a + (lanes)b)

VECTOR_INLINE vector add_or_multiply(xylem_type type, xylem_op op, vector a, vector b)
{
    if (type_is_float(type))
        return type == XYLEM_FLOAT32 ? ADD_OR_MULTIPLY(vector_f32) : ADD_OR_MULTIPLY(vector_f64);
    switch (type_bytes(type)) {
    case 1:
        return ADD_OR_MULTIPLY(vector_u8);
    case 2:
        return ADD_OR_MULTIPLY(vector_u16);
    case 4:
        return ADD_OR_MULTIPLY(vector_u32);
    default:
        return ADD_OR_MULTIPLY(vector_u64);
    }
}

VECTOR_INLINE vector integers_less(xylem_type type, vector a, vector b)
{
    switch (type) {
    case XYLEM_INT8:
        return (vector)((vector_i8)a < (vector_i8)b);
    case XYLEM_UINT8:
        return (vector)((vector_u8)a < (vector_u8)b);
    case XYLEM_INT16:
        return (vector)((vector_i16)a < (vector_i16)b);
    case XYLEM_UINT16:
        return (vector)((vector_u16)a < (vector_u16)b);
    case XYLEM_INT32:
        return (vector)((vector_i32)a < (vector_i32)b);
    case XYLEM_UINT32:
        return (vector)((vector_u32)a < (vector_u32)b);
    case XYLEM_INT64:
        return (vector)((vector_i64)a < (vector_i64)b);
    default:
        return (vector)((vector_u64)a < (vector_u64)b);
    }
}

VECTOR_INLINE vector negate_floats(xylem_type type, vector value)
{
    return type == XYLEM_FLOAT32 ? (vector)(-(vector_f32)value) : (vector)(-(vector_f64)value);
}

VECTOR_INLINE vector greatest_floats(xylem_type type, vector a, vector b)
{
    return negate_floats(type, least_floats(type, negate_floats(type, a), negate_floats(type, b)));
}

VECTOR_INLINE vector combine(xylem_type type, xylem_op op, vector a, vector b)
{
    switch (op) {
    case XYLEM_MIN:
        return type_is_float(type) ? least_floats(type, a, b) : choose(integers_less(type, a, b), a, b);
    case XYLEM_MAX:
        return type_is_float(type) ? greatest_floats(type, a, b) : choose(integers_less(type, a, b), b, a);
    case XYLEM_BAND:
        return a & b;
    case XYLEM_BOR:
        return a | b;
    case XYLEM_BXOR:
        return a ^ b;
    default:
        return add_or_multiply(type, op, a, b);
    }
}

VECTOR_INLINE struct lanes combine_lanes(xylem_type type, xylem_op op, struct lanes a, struct lanes b)
{
    a.first = combine(working_type(type), op, a.first, b.first);
    if (is_half(type))
        a.second = combine(XYLEM_FLOAT32, op, a.second, b.second);
    return a;
}

/* Integers of up to 16 bits divide exactly in float32, taken one from each 32-bit lane at a time. */
VECTOR_INLINE vector divide_short_integers(xylem_type type, vector sum, uint32_t divisor)
{
    bool is_signed = type == XYLEM_INT8 || type == XYLEM_INT16;
    unsigned bits = 8 * (unsigned)type_bytes(type);
    unsigned spare = 32 - bits;
    vector_u32 result = {0};

    for (unsigned position = 0; position < 32; position += bits) {
        vector_u32 at_top = (vector_u32)sum << (spare - position);
        vector_i32 value = is_signed ? (vector_i32)at_top >> spare : (vector_i32)(at_top >> spare);
        vector_f32 quotient = __builtin_convertvector(value, vector_f32) / (float)divisor;
        result |= ((vector_u32) __builtin_convertvector(quotient, vector_i32) & (UINT32_MAX >> spare))
                  << position;
    }
    return (vector)result;
}

/* Those of 32 bits divide exactly in float64. */
typedef double double_width_f64 __attribute__((vector_size(2 * VECTOR_BYTES)));
#define DIVIDE_IN_FLOAT64(lanes)                                                                             \
    (vector) __builtin_convertvector(                                                                        \
        __builtin_convertvector((lanes)sum, double_width_f64) / (double)divisor, lanes)

VECTOR_INLINE vector divide(xylem_type type, vector sum, uint32_t divisor)
{
    /* The reciprocal of a power of two is exact, so the quicker multiplication gives the same bits. */
    bool by_reciprocal = (divisor & (divisor - 1)) == 0;

    switch (type) {
    case XYLEM_FLOAT32:
        return (vector)(by_reciprocal ? (vector_f32)sum * (1 / (float)divisor)
                                      : (vector_f32)sum / (float)divisor);
    case XYLEM_FLOAT64:
        return (vector)(by_reciprocal ? (vector_f64)sum * (1 / (double)divisor)
                                      : (vector_f64)sum / (double)divisor);
    case XYLEM_INT32:
        return DIVIDE_IN_FLOAT64(vector_i32);
    case XYLEM_UINT32:
        return DIVIDE_IN_FLOAT64(vector_u32);
    case XYLEM_INT64:
        return (vector)((vector_i64)sum / (int64_t)divisor);
    case XYLEM_UINT64:
        return (vector)((vector_u64)sum / (uint64_t)divisor);
    default:
        return divide_short_integers(type, sum, divisor);
    }
}

VECTOR_INLINE struct lanes divide_lanes(xylem_type type, struct lanes sum, uint32_t divisor)
{
    sum.first = divide(working_type(type), sum.first, divisor);
    if (is_half(type))
        sum.second = divide(XYLEM_FLOAT32, sum.second, divisor);
    return sum;
}

/* Has a lane set if either argument holds a NaN. */
VECTOR_INLINE lane_mask find_nans(xylem_type type, struct lanes a, struct lanes b)
{
    lane_mask found = unordered(working_type(type), a.first, b.first);
    return is_half(type) ? found | unordered(XYLEM_FLOAT32, a.second, b.second) : found;
}

VECTOR_INLINE vector canonical(xylem_type type, vector value)
{
    /* Only a NaN differs from itself. NOLINTBEGIN(misc-redundant-expression) */
    if (type == XYLEM_FLOAT32)
        return choose((vector)((vector_f32)value != (vector_f32)value),
                      (vector)((vector_u32){0} + CANONICAL_NAN_FLOAT32), value);
    return choose((vector)((vector_f64)value != (vector_f64)value),
                  (vector)((vector_u64){0} + CANONICAL_NAN_FLOAT64), value);
    /* NOLINTEND(misc-redundant-expression) */
}

VECTOR_INLINE struct lanes canonical_lanes(xylem_type type, struct lanes value)
{
    value.first = canonical(working_type(type), value.first);
    if (is_half(type))
        value.second = canonical(XYLEM_FLOAT32, value.second);
    return value;
}

#endif
