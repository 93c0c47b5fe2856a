/* Names and bit layouts of the element types and operators. */
#include "elements.h"

#include <math.h>
#include <string.h>

names type_names[TYPE_COUNT] = {
    [XYLEM_INT8] = {"int8", "i8", "char"},
    [XYLEM_UINT8] = {"uint8", "u8", "byte"},
    [XYLEM_INT16] = {"int16", "i16", "short"},
    [XYLEM_UINT16] = {"uint16", "u16"},
    [XYLEM_INT32] = {"int32", "i32", "int"},
    [XYLEM_UINT32] = {"uint32", "u32"},
    [XYLEM_INT64] = {"int64", "i64", "long"},
    [XYLEM_UINT64] = {"uint64", "u64"},
    [XYLEM_FLOAT16] = {"half", "float16", "fp16", "f16"},
    [XYLEM_BFLOAT16] = {"bfloat16", "bf16"},
    [XYLEM_FLOAT32] = {"float", "float32", "fp32", "f32"},
    [XYLEM_FLOAT64] = {"double", "float64", "fp64", "f64"},
};

names op_names[OP_COUNT] = {
    [XYLEM_SUM] = {"sum", "add"},
    [XYLEM_PROD] = {"prod", "product", "mul"},
    [XYLEM_MIN] = {"min"},
    [XYLEM_MAX] = {"max"},
    [XYLEM_AVG] = {"avg", "mean", "average"},
    [XYLEM_BAND] = {"band", "and"},
    [XYLEM_BOR] = {"bor", "or"},
    [XYLEM_BXOR] = {"bxor", "xor"},
};

const struct element_format formats[TYPE_COUNT] = {
    [XYLEM_INT8] = {1, true, 0},     [XYLEM_UINT8] = {1, false, 0},   [XYLEM_INT16] = {2, true, 0},
    [XYLEM_UINT16] = {2, false, 0},  [XYLEM_INT32] = {4, true, 0},    [XYLEM_UINT32] = {4, false, 0},
    [XYLEM_INT64] = {8, true, 0},    [XYLEM_UINT64] = {8, false, 0},  [XYLEM_FLOAT16] = {2, true, 11},
    [XYLEM_BFLOAT16] = {2, true, 8}, [XYLEM_FLOAT32] = {4, true, 24}, [XYLEM_FLOAT64] = {8, true, 53},
};

bool op_applies(xylem_op op, xylem_type type)
{
    return op < XYLEM_BAND || formats[type].digits == 0;
}

uint64_t encode_float(xylem_type type, double value)
{
    int width = 8 * (int)formats[type].bytes;
    int fraction_bits = formats[type].digits - 1;
    int least_exponent = 2 - (1 << (width - fraction_bits - 2));
    int exponent = value != 0 && ilogb(value) > least_exponent ? ilogb(value) : least_exponent;
    uint64_t significand = (uint64_t)llrint(ldexp(fabs(value), fraction_bits - exponent));

    /* A normal significand's leading one adds itself to the exponent field, as does a carry from rounding. */
    uint64_t magnitude = ((uint64_t)(exponent - least_exponent) << fraction_bits) + significand;
    return magnitude | (uint64_t)(value < 0) << (width - 1);
}

void store_element(xylem_type type, void *to, uint64_t bits)
{
    size_t bytes = formats[type].bytes;
    size_t skipped = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof bits - bytes : 0;
    memcpy(to, (const char *)&bits + skipped, bytes);
}
