/* Test data for any type and operator, and its reduction computed the plain way, with no library code. */
#include "reference.h"

#include <math.h>
#include <string.h>

/* With this many factors of 2 or 1/2 and one odd factor below the limit, a product stays a normal float16. */
enum {
    SCALING_RANKS = 8,
    ODD_FACTOR_LIMIT = 128
};

static const struct {
    const char *name;
    size_t bytes;
    bool is_signed;
    int precision; /* significant bits of a floating-point type; 0 for an integer */
} types[] = {
    [XYLEM_INT8] = {"int8", 1, true, 0},        [XYLEM_UINT8] = {"uint8", 1, false, 0},
    [XYLEM_INT16] = {"int16", 2, true, 0},      [XYLEM_UINT16] = {"uint16", 2, false, 0},
    [XYLEM_INT32] = {"int32", 4, true, 0},      [XYLEM_UINT32] = {"uint32", 4, false, 0},
    [XYLEM_INT64] = {"int64", 8, true, 0},      [XYLEM_UINT64] = {"uint64", 8, false, 0},
    [XYLEM_FLOAT16] = {"float16", 2, true, 11}, [XYLEM_BFLOAT16] = {"bfloat16", 2, true, 8},
    [XYLEM_FLOAT32] = {"float32", 4, true, 24}, [XYLEM_FLOAT64] = {"float64", 8, true, 53},
};

size_t reference_bytes(xylem_type type)
{
    return types[type].bytes;
}

bool reference_is_float(xylem_type type)
{
    return types[type].precision > 0;
}

bool reference_is_defined(xylem_type type, xylem_op op)
{
    return !reference_is_float(type) || (op != XYLEM_BAND && op != XYLEM_BOR && op != XYLEM_BXOR);
}

const char *reference_type_name(xylem_type type)
{
    return types[type].name;
}

const char *reference_op_name(xylem_op op)
{
    static const char *const names[] = {"sum", "prod", "min", "max", "avg", "band", "bor", "bxor"};
    return names[op];
}

/* The finaliser of SplitMix64, over a weighted sum of the arguments. */
uint64_t reference_random(uint64_t seed, int rank, size_t index)
{
    uint64_t x =
        seed * 0xd1342543de82ef95U + (uint64_t)rank * 0xa0761d6478bd642fU + index * 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are stored low byte first");

uint64_t reference_load(xylem_type type, const void *array, size_t index)
{
    const unsigned char *element = (const unsigned char *)array + index * types[type].bytes;
    uint64_t bits = 0;
    for (size_t i = 0; i < types[type].bytes; i++)
        bits |= (uint64_t)element[i] << (8 * i);
    return bits;
}

void reference_store(xylem_type type, void *array, size_t index, uint64_t bits)
{
    unsigned char *element = (unsigned char *)array + index * types[type].bytes;
    for (size_t i = 0; i < types[type].bytes; i++)
        element[i] = (unsigned char)(bits >> (8 * i));
}

static uint64_t sixteen_bit_float(double value, int precision)
{
    int fraction_bits = precision - 1;
    int least_exponent = 2 - (1 << (14 - fraction_bits));
    uint64_t infinity = 0x7fffU >> fraction_bits << fraction_bits;
    uint64_t sign = signbit(value) ? 0x8000U : 0;
    if (isnan(value))
        return sign | infinity | 1U << (fraction_bits - 1);
    if (isinf(value))
        return sign | infinity;

    int exponent = value == 0 || ilogb(value) < least_exponent ? least_exponent : ilogb(value);
    /* The leading 1 of a normal number, and any carry out of rounding, add to the exponent field. */
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
    uint64_t magnitude = ((uint64_t)(exponent - least_exponent) << fraction_bits) + significand;
    return sign | (magnitude < infinity ? magnitude : infinity);
}

uint64_t reference_float_bits(xylem_type type, double value)
{
    if (type == XYLEM_FLOAT64) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (type == XYLEM_FLOAT32) {
        float narrow = (float)value;
        uint32_t bits;
        memcpy(&bits, &narrow, sizeof bits);
        return bits;
    }
    return sixteen_bit_float(value, types[type].precision);
}

static double factor(const struct dataset *data, int rank, size_t index, uint64_t random)
{
    size_t place = ((size_t)rank + index) % (size_t)data->ranks;
    double sign = random >> 63 ? -1 : 1;
    if (place == 0)
        return sign * (double)(random % ODD_FACTOR_LIMIT | 1);
    return place <= SCALING_RANKS ? ldexp(sign, (int)(random % 3) - 1) : sign;
}

static double float_input(const struct dataset *data, int rank, size_t index)
{
    uint64_t random = reference_random(data->seed, rank, index);
    if (data->op == XYLEM_PROD)
        return factor(data, rank, index, random);
    /* Whole numbers so small that those of all ranks add up within the type's precision. */
    int rank_bits = 31 - __builtin_clz((unsigned)data->ranks * 2 - 1); /* log2, rounded up */
    return (double)((int64_t)random >> (63 - types[data->type].precision + rank_bits));
}

static double float_reduction(const struct dataset *data, size_t index)
{
    double result = float_input(data, 0, index);
    for (int rank = 1; rank < data->ranks; rank++) {
        double value = float_input(data, rank, index);
        if (data->op == XYLEM_PROD)
            result *= value;
        else if (data->op == XYLEM_MIN)
            result = fmin(result, value);
        else if (data->op == XYLEM_MAX)
            result = fmax(result, value);
        else
            result += value;
    }
    return data->op == XYLEM_AVG ? result / data->ranks : result;
}

/* Keeps the bits that the type has, and extends them to 64 by its sign. */
static uint64_t wrapped(xylem_type type, uint64_t bits)
{
    size_t unused = 64 - 8 * types[type].bytes;
    return types[type].is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused) : bits << unused >> unused;
}

static uint64_t integer_input(const struct dataset *data, int rank, size_t index)
{
    uint64_t random = reference_random(data->seed, rank, index);
    /* Uniform bits would soon make a product or BAND all zeros and BOR all ones, and hide a missing rank. */
    if (data->op == XYLEM_PROD)
        random |= 1;
    else if (data->op == XYLEM_BAND)
        random |= reference_random(random, rank, index);
    else if (data->op == XYLEM_BOR)
        random &= reference_random(random, rank, index);
    return wrapped(data->type, random);
}

static uint64_t combined(const struct dataset *data, uint64_t a, uint64_t b)
{
    bool a_is_less = types[data->type].is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (data->op) {
    case XYLEM_PROD:
        return a * b;
    case XYLEM_MIN:
        return a_is_less ? a : b;
    case XYLEM_MAX:
        return a_is_less ? b : a;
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

static uint64_t integer_reduction(const struct dataset *data, size_t index)
{
    uint64_t result = integer_input(data, 0, index);
    for (int rank = 1; rank < data->ranks; rank++)
        result = wrapped(data->type, combined(data, result, integer_input(data, rank, index)));
    if (data->op != XYLEM_AVG)
        return result;
    return types[data->type].is_signed ? (uint64_t)((int64_t)result / data->ranks)
                                       : result / (uint64_t)data->ranks;
}

void reference_input(const struct dataset *data, int rank, size_t first, size_t count, void *out)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = reference_is_float(data->type)
                            ? reference_float_bits(data->type, float_input(data, rank, first + i))
                            : integer_input(data, rank, first + i);
        reference_store(data->type, out, i, bits);
    }
}

void reference_reduction(const struct dataset *data, size_t first, size_t count, void *out)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = reference_is_float(data->type)
                            ? reference_float_bits(data->type, float_reduction(data, first + i))
                            : integer_reduction(data, first + i);
        reference_store(data->type, out, i, bits);
    }
}
