/* Vector types, and the few primitives that an instruction set adds to the compiler's vector operators.
 *
 * An instruction set's file defines VECTOR_BYTES, VECTOR_TARGET and, if it has mask registers, VECTOR_MASK.
 * It then includes vector_loops.h, and implements the functions declared here. */
#ifndef XYLEM_VECTOR_H
#define XYLEM_VECTOR_H

#include "reduce/kernels.h"

/* The defaults serve tools that read this header alone. */
#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#endif
#ifndef VECTOR_MASK
#define VECTOR_MASK vector
#endif

#define VECTOR_INLINE SPECIALIZED VECTOR_TARGET
#define VECTOR_OF(element) element __attribute__((vector_size(VECTOR_BYTES)))

typedef VECTOR_OF(long long) vector; /* bits of any type */
typedef VECTOR_OF(int8_t) vector_i8;
typedef VECTOR_OF(uint8_t) vector_u8;
typedef VECTOR_OF(int16_t) vector_i16;
typedef VECTOR_OF(uint16_t) vector_u16;
typedef VECTOR_OF(int32_t) vector_i32;
typedef VECTOR_OF(uint32_t) vector_u32;
typedef VECTOR_OF(int64_t) vector_i64;
typedef VECTOR_OF(uint64_t) vector_u64;
typedef VECTOR_OF(float) vector_f32;
typedef VECTOR_OF(double) vector_f64;
typedef VECTOR_MASK lane_mask; /* the result of a comparison; `|` joins two */

/* One vector of elements, ready for arithmetic. The 16-bit floats fill both members as float32: float16 in
 * order, and bfloat16 in any order that narrowing undoes. Other types use the first alone. */
struct lanes {
    vector first, second;
};

/* `bytes` is a power of two up to VECTOR_BYTES, and less than that only where DEFINE_PIECES is used. No byte
 * beyond it is touched. */
VECTOR_INLINE vector load_piece(const char *from, size_t bytes);
VECTOR_INLINE void store_piece(char *to, vector value, size_t bytes);

/* `to` is aligned to VECTOR_BYTES. The fence orders such stores before any later one. */
VECTOR_INLINE void store_streaming(char *to, vector value);
VECTOR_INLINE void fence_streaming(void);

/* Narrowing rounds to nearest, ties to even, and sees no NaN but the canonical one. */
VECTOR_INLINE struct lanes load_float16(const char *from, size_t bytes);
VECTOR_INLINE vector narrow_float16(struct lanes value);
VECTOR_INLINE struct lanes load_bfloat16(const char *from, size_t bytes);
VECTOR_INLINE vector narrow_bfloat16(struct lanes value);

/* In these, `type` is float32 or float64. */

/* Some NaN where either is NaN; -0 is less than +0. */
VECTOR_INLINE vector least_floats(xylem_type type, vector a, vector b);
/* The lanes where either is NaN. */
VECTOR_INLINE lane_mask unordered(xylem_type type, vector a, vector b);
VECTOR_INLINE bool any_lane(lane_mask mask);

#endif
