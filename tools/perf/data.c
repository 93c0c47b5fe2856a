/* Generates inputs and expected results, one period at a time; the rest is memcpy and memcmp. */
#include "data.h"

#include <math.h>
#include <string.h>

enum {
    PERIOD = 1021,       /* elements; a prime, so that data misplaced by any usual chunk size shows */
    PRODUCT_FACTORS = 4, /* 3^4 fits bfloat16's 8 digits */
    BITWISE_VOTERS = 2   /* more would drive AND to all zeros and OR to all ones */
};

struct period {
    unsigned char bytes[PERIOD * sizeof(uint64_t)];
    size_t length; /* in bytes; less than a period for a short array */
};

static uint64_t mix(uint64_t value)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;

    for (int round = 0; round < 2; round++) {
        value = (value + 1) * golden_ratio;
        value ^= value >> 32;
    }
    return value;
}

/* A key stands for one index of one iteration. */
static uint64_t random_bits(uint64_t key, int rank)
{
    return mix(key + (uint64_t)rank);
}

/* Where only a few ranks can have a say in an element, they take turns. The rest pass the identity. */
static bool has_turn(const struct dataset *data, uint64_t key, int rank, uint64_t turns)
{
    return ((key >> 1) + (uint64_t)rank) % (uint64_t)data->ranks < turns;
}

/* Keeps the type's bits, extended to 64 by its sign. */
static uint64_t wrap(xylem_type type, uint64_t value)
{
    uint64_t top = UINT64_C(1) << (8 * formats[type].bytes - 1);

    value &= 2 * top - 1;
    return formats[type].is_signed ? (value ^ top) - top : value;
}

static uint64_t integer_input(const struct dataset *data, uint64_t key, int rank)
{
    uint64_t bits = random_bits(key, rank);

    if (data->op == XYLEM_PROD)
        bits |= 1; /* even factors would soon leave only zero */
    if ((data->op == XYLEM_BAND || data->op == XYLEM_BOR) && !has_turn(data, key, rank, BITWISE_VOTERS))
        bits = data->op == XYLEM_BAND ? UINT64_MAX : 0;
    return wrap(data->type, bits);
}

static uint64_t combine_integers(const struct dataset *data, uint64_t a, uint64_t b)
{
    bool less = formats[data->type].is_signed ? (int64_t)a < (int64_t)b : a < b;

    switch (data->op) {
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

static uint64_t integer_result(const struct dataset *data, uint64_t key)
{
    uint64_t result = integer_input(data, key, 0);

    for (int rank = 1; rank < data->ranks; rank++)
        result = combine_integers(data, result, integer_input(data, key, rank));
    result = wrap(data->type, result);
    if (data->op != XYLEM_AVG)
        return result;
    return formats[data->type].is_signed ? (uint64_t)((int64_t)result / data->ranks)
                                         : result / (uint64_t)data->ranks;
}

/* No partial result ever rounds. A sum's terms are whole numbers whose magnitudes add up to at most 2^digits,
 * and a product has only a few factors besides 1 and -1. */
static double float_input(const struct dataset *data, uint64_t key, int rank)
{
    static const double factors[] = {0.5, 1.5, 2, 3};
    uint64_t bits = random_bits(key, rank);
    uint64_t limit = UINT64_C(1) << formats[data->type].digits;
    double sign = bits >> 63 ? -1 : 1;

    if (data->op == XYLEM_PROD)
        return has_turn(data, key, rank, PRODUCT_FACTORS)
                   ? sign * factors[bits % (sizeof factors / sizeof *factors)]
                   : sign;
    if (data->op == XYLEM_MIN || data->op == XYLEM_MAX)
        return sign * (double)(1 + bits % limit);
    uint64_t terms = (uint64_t)data->ranks < limit ? (uint64_t)data->ranks : limit;
    return has_turn(data, key, rank, terms) ? sign * (double)(1 + bits % (limit / terms)) : 0;
}

static double combine_floats(xylem_op op, double a, double b)
{
    switch (op) {
    case XYLEM_PROD:
        return a * b;
    case XYLEM_MIN:
        return fmin(a, b);
    case XYLEM_MAX:
        return fmax(a, b);
    default:
        return a + b;
    }
}

static double float_result(const struct dataset *data, uint64_t key)
{
    double result = float_input(data, key, 0);

    for (int rank = 1; rank < data->ranks; rank++)
        result = combine_floats(data->op, result, float_input(data, key, rank));
    if (data->op != XYLEM_AVG)
        return result;
    /* The exact sum is divided once, in float32 for the narrower types. */
    return data->type == XYLEM_FLOAT64 ? result / data->ranks : (float)result / (float)data->ranks;
}

static uint64_t element_bits(const struct dataset *data, uint64_t key, int rank)
{
    if (formats[data->type].digits == 0)
        return rank == ALL_RANKS ? integer_result(data, key) : integer_input(data, key, rank);
    return encode_float(data->type,
                        rank == ALL_RANKS ? float_result(data, key) : float_input(data, key, rank));
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void generate(const struct dataset *data, struct origin origin, size_t count, struct period *period)
{
    size_t width = formats[data->type].bytes;
    size_t elements = smaller(count, PERIOD);

    for (size_t i = 0; i < elements; i++) {
        uint64_t key = mix(data->iteration * PERIOD + (origin.index + i) % PERIOD);
        store_element(data->type, period->bytes + i * width, element_bits(data, key, origin.rank));
    }
    period->length = elements * width;
}

static void repeat(const struct period *period, unsigned char *to, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += period->length)
        memcpy(to + done, period->bytes, smaller(period->length, bytes - done));
}

void data_fill(const struct dataset *data, struct origin origin, void *to, size_t count)
{
    struct period period;

    generate(data, origin, count, &period);
    repeat(&period, to, count * formats[data->type].bytes);
}

void data_poison(const struct dataset *data, struct origin origin, void *to, size_t count)
{
    struct period period;

    generate(data, origin, count, &period);
    for (size_t i = 0; i < period.length; i++)
        period.bytes[i] ^= UINT8_MAX;
    repeat(&period, to, count * formats[data->type].bytes);
}

uint64_t data_count_wrong(const struct dataset *data, struct origin origin, const void *actual, size_t count)
{
    size_t width = formats[data->type].bytes;
    size_t bytes = count * width;
    struct period period;
    uint64_t wrong = 0;

    generate(data, origin, count, &period);
    for (size_t done = 0; done < bytes; done += period.length) {
        const unsigned char *part = (const unsigned char *)actual + done;
        size_t length = smaller(period.length, bytes - done);
        if (memcmp(part, period.bytes, length) == 0)
            continue;
        for (size_t i = 0; i < length; i += width)
            wrong += memcmp(part + i, period.bytes + i, width) != 0;
    }
    return wrong;
}
