/* The float32 partial sums of a float16 average, for any vector instruction set. */
#ifndef XYLEM_VECTOR_WIDE_SUM_H
#define XYLEM_VECTOR_WIDE_SUM_H

#include "reduce/half.h"
#include "reduce/vector_arithmetic.h"

enum {
    HALVES_IN_A_VECTOR = VECTOR_BYTES / sizeof(uint16_t)
};

VECTOR_INLINE struct lanes load_wide_input(const struct wide_sum *job, size_t input, size_t index)
{
    const char *array = job->in[input];
    if (input == job->narrow_input)
        return load_float16(array + index * sizeof(uint16_t), VECTOR_BYTES);
    const char *from = array + index * sizeof(float);
    return (struct lanes){load_piece(from, VECTOR_BYTES), load_piece(from + VECTOR_BYTES, VECTOR_BYTES)};
}

/* Brings finite values into the range of float16. */
VECTOR_INLINE vector saturate(vector floats)
{
    int32_t largest = (int32_t)bits_of_float(LARGEST_FLOAT16);
    vector_i32 magnitude = (vector_i32)floats & INT32_MAX, sign = (vector_i32)floats ^ magnitude;
    vector_i32 overshoots = (magnitude > largest) & (magnitude < (int32_t)FLOAT32_INFINITY);
    return choose((vector)overshoots, (vector)(sign | largest), floats);
}

VECTOR_TARGET static inline void sum_vectors_widely(const struct wide_sum *shared, size_t index)
{
    const struct wide_sum job = *shared; /* which no store can alias */
    for (; job.count - index >= HALVES_IN_A_VECTOR; index += HALVES_IN_A_VECTOR) {
        struct lanes sum = load_wide_input(&job, 0, index);
        for (size_t input = 1; input < job.inputs; input++)
            sum = combine_lanes(XYLEM_FLOAT16, XYLEM_SUM, sum, load_wide_input(&job, input, index));
        if (job.divisor) {
            struct lanes mean = canonical_lanes(XYLEM_FLOAT16, divide_lanes(XYLEM_FLOAT16, sum, job.divisor));
            store_piece((char *)job.out + index * sizeof(uint16_t),
                        narrow_float16((struct lanes){saturate(mean.first), saturate(mean.second)}),
                        VECTOR_BYTES);
        } else {
            char *to = (char *)job.out + index * sizeof(float);
            store_piece(to, sum.first, VECTOR_BYTES);
            store_piece(to + VECTOR_BYTES, sum.second, VECTOR_BYTES);
        }
    }
    scalar_instructions.sum_widely(shared, index);
}

#endif
