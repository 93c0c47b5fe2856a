/* The kernels for little-endian aarch64, where every CPU has NEON. */
#if defined(__AARCH64EL__) /* so that tools on other hosts can read the file */
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#include "reduce/vector_loops.h"
#include "reduce/vector_wide_sum.h"

#include <arm_neon.h>

VECTOR_INLINE vector load_piece(const char *from, size_t bytes)
{
    if (bytes == VECTOR_BYTES)
        return (vector)vld1q_u8((const uint8_t *)from);
    long long low = 0;
    memcpy(&low, from, bytes);
    return (vector){low, 0};
}

VECTOR_INLINE void store_piece(char *to, vector value, size_t bytes)
{
    long long low = value[0];

    if (bytes == VECTOR_BYTES)
        vst1q_u8((uint8_t *)to, (uint8x16_t)value);
    else
        memcpy(to, &low, bytes);
}

/* An ordinary store, which needs no fence: Arm's cores bypass the cache by themselves on a run of whole
 * lines. */
VECTOR_INLINE void store_streaming(char *to, vector value)
{
    store_piece(to, value, VECTOR_BYTES);
}

VECTOR_INLINE void fence_streaming(void)
{
}

VECTOR_INLINE struct lanes load_float16(const char *from, size_t bytes)
{
    float16x8_t halves = (float16x8_t)load_piece(from, bytes);
    return (struct lanes){(vector)vcvt_f32_f16(vget_low_f16(halves)), (vector)vcvt_high_f32_f16(halves)};
}

VECTOR_INLINE vector narrow_float16(struct lanes value)
{
    return (vector)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)value.first), (float32x4_t)value.second);
}

VECTOR_INLINE struct lanes load_bfloat16(const char *from, size_t bytes)
{
    vector_u32 pairs = (vector_u32)load_piece(from, bytes);
    return (struct lanes){(vector)(pairs << 16), (vector)(pairs & 0xffff0000)};
}

/* An element goes up if its dropped half is over 0x8000; an odd element's low bit tips a tie over. A true
 * comparison is -1. */
VECTOR_INLINE vector narrow_bfloat16(struct lanes value)
{
    vector_u16 kept = (vector_u16)vtrn2q_u16((uint16x8_t)value.first, (uint16x8_t)value.second);
    vector_u16 dropped = (vector_u16)vtrn1q_u16((uint16x8_t)value.first, (uint16x8_t)value.second);
    return (vector)(kept - (vector_u16)((dropped | (kept & 1)) > 0x8000));
}

VECTOR_INLINE vector least_floats(xylem_type type, vector a, vector b)
{
    if (type == XYLEM_FLOAT32)
        return (vector)vminq_f32((float32x4_t)a, (float32x4_t)b);
    return (vector)vminq_f64((float64x2_t)a, (float64x2_t)b);
}

/* The minimum is a NaN if either is, so one comparison serves both. */
VECTOR_INLINE lane_mask unordered(xylem_type type, vector a, vector b)
{
    vector least = least_floats(type, a, b);

    if (type == XYLEM_FLOAT32)
        return ~(vector)vceqq_f32((float32x4_t)least, (float32x4_t)least);
    return ~(vector)vceqq_f64((float64x2_t)least, (float64x2_t)least);
}

VECTOR_INLINE bool any_lane(lane_mask mask)
{
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

EACH_KERNEL(DEFINE_PIECES)
EACH_KERNEL(DEFINE_VECTOR_KERNEL)

static bool always(void)
{
    return true;
}

const struct instruction_set neon_instructions = {
    .name = "neon",
    .available = always,
    .copy = copy_vectors,
    .sum_widely = sum_vectors_widely,
    .kernels = KERNEL_TABLE,
};
#endif
