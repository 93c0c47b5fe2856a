/* The kernels for x86-64 CPUs with AVX2 and F16C. */
#define VECTOR_BYTES 32
#define VECTOR_TARGET __attribute__((target("avx2,f16c")))
#include "reduce/vector_loops.h"
#include "reduce/vector_wide_sum.h"

#include <cpuid.h>
#include <immintrin.h>

enum {
    ODD_HALVES = 0xaa /* a blend mask: the upper 16 bits of every 32 */
};

VECTOR_INLINE __m128i load_up_to_16(const char *from, size_t bytes)
{
    if (bytes == sizeof(__m128i))
        return _mm_loadu_si128((const __m128i_u *)from);
    long long low = 0;
    memcpy(&low, from, bytes);
    return _mm_cvtsi64_si128(low);
}

VECTOR_INLINE vector load_piece(const char *from, size_t bytes)
{
    if (bytes == VECTOR_BYTES)
        return _mm256_loadu_si256((const __m256i_u *)from);
    return _mm256_zextsi128_si256(load_up_to_16(from, bytes));
}

VECTOR_INLINE void store_piece(char *to, vector value, size_t bytes)
{
    long long low = value[0];

    if (bytes == VECTOR_BYTES)
        _mm256_storeu_si256((__m256i_u *)to, value);
    else if (bytes == sizeof(__m128i))
        _mm_storeu_si128((__m128i_u *)to, _mm256_castsi256_si128(value));
    else
        memcpy(to, &low, bytes);
}

VECTOR_INLINE void store_streaming(char *to, vector value)
{
    _mm256_stream_si256((__m256i *)to, value);
}

VECTOR_INLINE void fence_streaming(void)
{
    _mm_sfence();
}

VECTOR_INLINE struct lanes load_float16(const char *from, size_t bytes)
{
    const size_t half = sizeof(__m128i);

    if (bytes <= half)
        return (struct lanes){.first = (vector)_mm256_cvtph_ps(load_up_to_16(from, bytes))};
    return (struct lanes){(vector)_mm256_cvtph_ps(load_up_to_16(from, half)),
                          (vector)_mm256_cvtph_ps(load_up_to_16(from + half, half))};
}

VECTOR_INLINE vector narrow_float16(struct lanes value)
{
    return _mm256_set_m128i(_mm256_cvtps_ph((__m256)value.second, _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph((__m256)value.first, _MM_FROUND_TO_NEAREST_INT));
}

/* A bfloat16 is the upper half of a float32, so even elements need one shift and odd ones one mask. */
VECTOR_INLINE struct lanes load_bfloat16(const char *from, size_t bytes)
{
    vector_u32 pairs = (vector_u32)load_piece(from, bytes);
    return (struct lanes){(vector)(pairs << 16), (vector)(pairs & 0xffff0000)};
}

/* Packs first, to round all sixteen at once. An element goes up if its dropped half is at least 0x8000, or,
 * when it is already even, at least 0x8001. */
VECTOR_INLINE vector narrow_bfloat16(struct lanes value)
{
    vector kept = _mm256_blend_epi16(_mm256_srli_epi32(value.first, 16), value.second, ODD_HALVES);
    vector dropped = _mm256_blend_epi16(value.first, _mm256_slli_epi32(value.second, 16), ODD_HALVES);
    vector is_even = _mm256_andnot_si256(kept, _mm256_set1_epi16(1));
    return _mm256_add_epi16(kept, _mm256_srli_epi16(_mm256_subs_epu16(dropped, is_even), 15));
}

/* The instruction gives its second operand for a NaN or two zeros. Both orders, ORed, keep NaN and sign. */
VECTOR_INLINE vector least_floats(xylem_type type, vector a, vector b)
{
    if (type == XYLEM_FLOAT32)
        return (vector)_mm256_min_ps((__m256)a, (__m256)b) | (vector)_mm256_min_ps((__m256)b, (__m256)a);
    return (vector)_mm256_min_pd((__m256d)a, (__m256d)b) | (vector)_mm256_min_pd((__m256d)b, (__m256d)a);
}

VECTOR_INLINE lane_mask unordered(xylem_type type, vector a, vector b)
{
    if (type == XYLEM_FLOAT32)
        return (vector)_mm256_cmp_ps((__m256)a, (__m256)b, _CMP_UNORD_Q);
    return (vector)_mm256_cmp_pd((__m256d)a, (__m256d)b, _CMP_UNORD_Q);
}

VECTOR_INLINE bool any_lane(lane_mask mask)
{
    return _mm256_movemask_ps((__m256)mask) != 0;
}

EACH_KERNEL(DEFINE_PIECES)
EACH_KERNEL(DEFINE_VECTOR_KERNEL)

static bool cpu_has_avx2_and_f16c(void)
{
    unsigned eax, ebx, ecx, edx;

    __builtin_cpu_init(); /* we run in a constructor, perhaps before the compiler's own */
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

const struct instruction_set avx2_instructions = {
    .name = "avx2",
    .available = cpu_has_avx2_and_f16c,
    .copy = copy_vectors,
    .sum_widely = sum_vectors_widely,
    .kernels = KERNEL_TABLE,
};
