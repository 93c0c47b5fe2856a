/* Checks a reduction with a known result on one instruction set. */
#ifndef XYLEM_TEST_KNOWN_H
#define XYLEM_TEST_KNOWN_H

#include "reduce/kernels.h"

#include <string.h>

enum {
    KNOWN_MAX_INPUTS = 9,
    KNOWN_COUNT = 511 /* reaches whole blocks, whole vectors and every smaller piece */
};

/* Values are bit patterns, so that the signs of zeros and the payloads of NaNs count. */
struct known {
    xylem_type type;
    xylem_op op;
    uint32_t divisor;
    uint64_t result;
    size_t inputs;
    uint64_t in[KNOWN_MAX_INPUTS];
};

static inline void put_bits(void *array, size_t index, xylem_type type, uint64_t bits)
{
    size_t bytes = type_bytes(type);
    size_t skipped = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof bits - bytes : 0;
    memcpy((char *)array + index * bytes, (char *)&bits + skipped, bytes);
}

/* Does no floating-point arithmetic of its own, so it may run in any mode. */
static inline bool gives_known_result(const struct instruction_set *set, const struct known *known)
{
    uint64_t arrays[KNOWN_MAX_INPUTS][KNOWN_COUNT], expected[KNOWN_COUNT], out[KNOWN_COUNT];
    const void *in[KNOWN_MAX_INPUTS];

    for (size_t i = 0; i < KNOWN_COUNT; i++) {
        put_bits(expected, i, known->type, known->result);
        put_bits(out, i, known->type, ~known->result);
        for (size_t input = 0; input < known->inputs; input++) {
            put_bits(arrays[input], i, known->type, known->in[input]);
            in[input] = arrays[input];
        }
    }
    reduce_with(set, &(struct reduction){out, in, known->inputs, KNOWN_COUNT, known->type, known->op,
                                         known->divisor, false});
    return memcmp(out, expected, KNOWN_COUNT * type_bytes(known->type)) == 0;
}

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#endif
