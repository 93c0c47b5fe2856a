/* The reference kernels: one element at a time, in plain C. Every instruction set gives these bits. */
#include "reduce/half.h"
#include "reduce/kernels.h"

#include <math.h>

/* One element in memory. All members start at its first byte, whatever the byte order. */
union element {
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
};

SPECIALIZED union element load(xylem_type type, const void *array, size_t offset)
{
    union element element = {.u64 = 0};
    memcpy(&element, (const char *)array + offset, type_bytes(type));
    return element;
}

SPECIALIZED bool is_signed(xylem_type type)
{
    return type == XYLEM_INT8 || type == XYLEM_INT16 || type == XYLEM_INT32 || type == XYLEM_INT64;
}

/* Integers are extended to 64 bits and held unsigned, where wrapping is defined. */
SPECIALIZED uint64_t widen_integer(xylem_type type, union element element)
{
    switch (type_bytes(type)) {
    case 1:
        return is_signed(type) ? (uint64_t)element.i8 : element.u8;
    case 2:
        return is_signed(type) ? (uint64_t)element.i16 : element.u16;
    case 4:
        return is_signed(type) ? (uint64_t)element.i32 : element.u32;
    default:
        return element.u64;
    }
}

SPECIALIZED union element narrow_integer(xylem_type type, uint64_t value)
{
    switch (type_bytes(type)) {
    case 1:
        return (union element){.u8 = (uint8_t)value};
    case 2:
        return (union element){.u16 = (uint16_t)value};
    case 4:
        return (union element){.u32 = (uint32_t)value};
    default:
        return (union element){.u64 = value};
    }
}

SPECIALIZED uint64_t combine_integers(xylem_type type, xylem_op op, uint64_t a, uint64_t b)
{
    bool less = is_signed(type) ? (int64_t)a < (int64_t)b : a < b;

    switch (op) {
    case XYLEM_PROD:
        return a * b;
    case XYLEM_MIN:
        return less ? a : b;
    case XYLEM_MAX:
        return less ? b : a;
    case XYLEM_BAND:
        return a & b;
    case XYLEM_BOR:
        return a | b;
    case XYLEM_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

SPECIALIZED union element reduce_integer(xylem_type type, xylem_op op, const struct reduction *job,
                                         size_t offset)
{
    uint64_t value = widen_integer(type, load(type, job->in[0], offset));

    for (size_t i = 1; i < job->inputs; i++)
        value = combine_integers(type, op, value, widen_integer(type, load(type, job->in[i], offset)));
    if (op == XYLEM_AVG) {
        uint64_t wrapped = widen_integer(type, narrow_integer(type, value));
        value = is_signed(type) ? (uint64_t)((int64_t)wrapped / job->divisor) : wrapped / job->divisor;
    }
    return narrow_integer(type, value);
}

SPECIALIZED double widen_float(xylem_type type, union element element)
{
    switch (type) {
    case XYLEM_FLOAT16:
        return float16_to_float(element.u16);
    case XYLEM_BFLOAT16:
        return bfloat16_to_float(element.u16);
    case XYLEM_FLOAT32:
        return element.f32;
    default:
        return element.f64;
    }
}

SPECIALIZED union element narrow_float(xylem_type type, double value)
{
    switch (type) {
    case XYLEM_FLOAT16:
        return (union element){.u16 = float_to_float16((float)value)};
    case XYLEM_BFLOAT16:
        return (union element){.u16 = float_to_bfloat16((float)value)};
    case XYLEM_FLOAT32:
        return isnan(value) ? (union element){.u32 = CANONICAL_NAN_FLOAT32}
                            : (union element){.f32 = (float)value};
    default:
        return isnan(value) ? (union element){.u64 = CANONICAL_NAN_FLOAT64} : (union element){.f64 = value};
    }
}

/* A double has over twice a float's digits, so one operation in double, rounded here, is exactly the float32
 * operation. That lets one code serve all four types. */
SPECIALIZED double to_working_precision(xylem_type type, double value)
{
    return type == XYLEM_FLOAT64 ? value : (float)value;
}

SPECIALIZED double least(double a, double b)
{
    if (isnan(a) || isnan(b))
        return NAN;
    return a < b || (a == b && signbit(a)) ? a : b;
}

SPECIALIZED double combine_floats(xylem_op op, double a, double b)
{
    switch (op) {
    case XYLEM_PROD:
        return a * b;
    case XYLEM_MIN:
        return least(a, b);
    case XYLEM_MAX:
        return -least(-a, -b);
    default:
        return a + b;
    }
}

SPECIALIZED union element reduce_float(xylem_type type, xylem_op op, const struct reduction *job,
                                       size_t offset)
{
    double value = widen_float(type, load(type, job->in[0], offset));

    for (size_t i = 1; i < job->inputs; i++) {
        double next = widen_float(type, load(type, job->in[i], offset));
        value = to_working_precision(type, combine_floats(op, value, next));
    }
    if (op == XYLEM_AVG)
        value /= to_working_precision(type, job->divisor);
    return narrow_float(type, value);
}

SPECIALIZED void reduce_elements(xylem_type type, xylem_op op, struct reduction job, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += type_bytes(type)) {
        union element result = type_is_float(type) ? reduce_float(type, op, &job, offset)
                                                   : reduce_integer(type, op, &job, offset);
        memcpy((char *)job.out + offset, &result, type_bytes(type));
    }
}

#define DEFINE_KERNEL(type, op)                                                                              \
    static void kernel_##type##_##op(const struct reduction *job, size_t bytes)                              \
    {                                                                                                        \
        reduce_elements(XYLEM_##type, XYLEM_##op, *job, bytes);                                              \
    }
EACH_KERNEL(DEFINE_KERNEL)

static float wide_input(const struct wide_sum *job, size_t input, size_t index)
{
    if (input == job->narrow_input)
        return float16_to_float(load(XYLEM_FLOAT16, job->in[input], index * sizeof(uint16_t)).u16);
    return load(XYLEM_FLOAT32, job->in[input], index * sizeof(float)).f32;
}

static void sum_elements_widely(const struct wide_sum *job, size_t first_element)
{
    for (size_t index = first_element; index < job->count; index++) {
        float sum = wide_input(job, 0, index);
        for (size_t input = 1; input < job->inputs; input++)
            sum += wide_input(job, input, index);
        if (!job->divisor) {
            memcpy((char *)job->out + index * sizeof sum, &sum, sizeof sum);
            continue;
        }
        float mean = sum / (float)job->divisor;
        bool overshoots = isfinite(mean) && fabsf(mean) > LARGEST_FLOAT16;
        uint16_t half = float_to_float16(overshoots ? copysignf(LARGEST_FLOAT16, mean) : mean);
        memcpy((char *)job->out + index * sizeof half, &half, sizeof half);
    }
}

static bool always(void)
{
    return true;
}

static void copy(void *out, const void *in, size_t bytes, bool streaming)
{
    (void)streaming;
    if (bytes > 0)
        memcpy(out, in, bytes);
}

const struct instruction_set scalar_instructions = {
    .name = "scalar",
    .available = always,
    .copy = copy,
    .sum_widely = sum_elements_widely,
    .kernels = KERNEL_TABLE,
};
