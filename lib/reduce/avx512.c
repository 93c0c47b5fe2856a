/* The kernels for x86-64 CPUs with AVX-512: whole blocks only, with AVX2's pieces for the rest. */
#define VECTOR_BYTES 64
#define VECTOR_TARGET __attribute__((target("avx512f,avx512bw,avx512dq")))
#define VECTOR_MASK uint16_t
#include "reduce/vector_loops.h"
#include "reduce/vector_wide_sum.h"

#include <immintrin.h>

#define ODD_HALVES UINT32_C(0xaaaaaaaa) /* a blend mask: the upper 16 bits of every 32 */

VECTOR_INLINE vector load_piece(const char *from, size_t bytes)
{
    (void)bytes;
    return _mm512_loadu_si512(from);
}

VECTOR_INLINE void store_piece(char *to, vector value, size_t bytes)
{
    (void)bytes;
    _mm512_storeu_si512(to, value);
}

VECTOR_INLINE void store_streaming(char *to, vector value)
{
    _mm512_stream_si512((__m512i *)to, value);
}

VECTOR_INLINE void fence_streaming(void)
{
    _mm_sfence();
}

VECTOR_INLINE struct lanes load_float16(const char *from, size_t bytes)
{
    const __m256i_u *halves = (const __m256i_u *)from;

    (void)bytes;
    return (struct lanes){(vector)_mm512_cvtph_ps(_mm256_loadu_si256(halves)),
                          (vector)_mm512_cvtph_ps(_mm256_loadu_si256(halves + 1))};
}

VECTOR_INLINE __m256i to_float16(vector floats)
{
    return _mm512_cvtps_ph((__m512)floats, _MM_FROUND_TO_NEAREST_INT);
}

VECTOR_INLINE vector narrow_float16(struct lanes value)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(to_float16(value.first)), to_float16(value.second), 1);
}

VECTOR_INLINE struct lanes load_bfloat16(const char *from, size_t bytes)
{
    vector_u32 pairs = (vector_u32)load_piece(from, bytes);
    return (struct lanes){(vector)(pairs << 16), (vector)(pairs & 0xffff0000)};
}

/* Rounds in integers, since the CPU's own conversion flushes denormals. An element goes up if its dropped
 * half is over 0x8000; an odd element's low bit tips a tie over. */
VECTOR_INLINE vector narrow_bfloat16(struct lanes value)
{
    const vector one = _mm512_set1_epi16(1), tie = _mm512_set1_epi16(INT16_MIN);
    vector kept = _mm512_mask_blend_epi16(ODD_HALVES, _mm512_srli_epi32(value.first, 16), value.second);
    vector dropped = _mm512_mask_blend_epi16(ODD_HALVES, value.first, _mm512_slli_epi32(value.second, 16));
    return _mm512_mask_add_epi16(kept, _mm512_cmpgt_epu16_mask(dropped | (kept & one), tie), kept, one);
}

/* As with AVX2, both orders, ORed, keep a NaN and a zero's sign. */
VECTOR_INLINE vector least_floats(xylem_type type, vector a, vector b)
{
    if (type == XYLEM_FLOAT32)
        return (vector)_mm512_min_ps((__m512)a, (__m512)b) | (vector)_mm512_min_ps((__m512)b, (__m512)a);
    return (vector)_mm512_min_pd((__m512d)a, (__m512d)b) | (vector)_mm512_min_pd((__m512d)b, (__m512d)a);
}

VECTOR_INLINE lane_mask unordered(xylem_type type, vector a, vector b)
{
    if (type == XYLEM_FLOAT32)
        return _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_UNORD_Q);
    return _mm512_cmp_pd_mask((__m512d)a, (__m512d)b, _CMP_UNORD_Q);
}

VECTOR_INLINE bool any_lane(lane_mask mask)
{
    return mask != 0;
}

EACH_KERNEL(DEFINE_VECTOR_KERNEL)

static bool cpu_has_avx512(void)
{
    return avx2_instructions.available() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}

const struct instruction_set avx512_instructions = {
    .name = "avx512",
    .available = cpu_has_avx512,
    .copy = copy_vectors,
    .sum_widely = sum_vectors_widely,
    .kernels = KERNEL_TABLE,
};
