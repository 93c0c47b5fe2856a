/* What each instruction set provides: a kernel for every type and operator. */
#ifndef XYLEM_KERNELS_H
#define XYLEM_KERNELS_H

#include "reduce/reduce.h"
#include "util/types.h"

/* Reduces the first `bytes` of each input, in the default floating-point mode. */
typedef void reduce_kernel(const struct reduction *job, size_t bytes);

struct instruction_set {
    const char *name;
    bool (*available)(void);
    void (*copy)(void *out, const void *in, size_t bytes, bool streaming);
    void (*sum_widely)(const struct wide_sum *job, size_t first_element);
    reduce_kernel *kernels[TYPE_COUNT][OP_COUNT]; /* null for bitwise operators on floats */
};

extern const struct instruction_set scalar_instructions;
extern const struct instruction_set avx2_instructions;
extern const struct instruction_set avx512_instructions;
extern const struct instruction_set neon_instructions;

/* Those built for this architecture, fastest first. The scalar one is last, and a null follows it. */
extern const struct instruction_set *const instruction_sets[];

/* `reduce` on a given instruction set, which must be available. */
void reduce_with(const struct instruction_set *set, const struct reduction *job);

#define LARGEST_FLOAT16 65504.0F
#define CANONICAL_NAN_FLOAT32 UINT32_C(0x7fc00000)
#define CANONICAL_NAN_FLOAT64 UINT64_C(0x7ff8000000000000)

/* A kernel is generic code with its type and operator as constants; inlining folds the other cases away. */
#ifdef __OPTIMIZE__
#define SPECIALIZED static inline __attribute__((always_inline))
#else
#define SPECIALIZED static inline
#endif

/* EACH_KERNEL(X) expands X(type, op) to define each `kernel_TYPE_OP` that KERNEL_TABLE names. Wrapping sums
 * and products do not depend on sign, nor bitwise operators on width, so those types share kernels. */
/* clang-format off */
#define SIGNED_KERNELS(X, type) X(type, MIN) X(type, MAX) X(type, AVG)
#define ARITHMETIC_KERNELS(X, type) X(type, SUM) X(type, PROD) SIGNED_KERNELS(X, type)
#define EACH_KERNEL(X)                                             \
    X(UINT8, BAND) X(UINT8, BOR) X(UINT8, BXOR)                    \
    SIGNED_KERNELS(X, INT8) ARITHMETIC_KERNELS(X, UINT8)           \
    SIGNED_KERNELS(X, INT16) ARITHMETIC_KERNELS(X, UINT16)         \
    SIGNED_KERNELS(X, INT32) ARITHMETIC_KERNELS(X, UINT32)         \
    SIGNED_KERNELS(X, INT64) ARITHMETIC_KERNELS(X, UINT64)         \
    ARITHMETIC_KERNELS(X, FLOAT16) ARITHMETIC_KERNELS(X, BFLOAT16) \
    ARITHMETIC_KERNELS(X, FLOAT32) ARITHMETIC_KERNELS(X, FLOAT64)

#define ENTRY(type, op) [XYLEM_##op] = kernel_##type##_##op
#define ARITHMETIC_ENTRIES(type, wrapping) \
    ENTRY(wrapping, SUM), ENTRY(wrapping, PROD), ENTRY(type, MIN), ENTRY(type, MAX), ENTRY(type, AVG)
#define FLOAT_ROW(type) [XYLEM_##type] = {ARITHMETIC_ENTRIES(type, type)}
#define INTEGER_ROW(type, wrapping) \
    [XYLEM_##type] = {ARITHMETIC_ENTRIES(type, wrapping), ENTRY(UINT8, BAND), ENTRY(UINT8, BOR), ENTRY(UINT8, BXOR)}
#define KERNEL_TABLE {                                       \
    INTEGER_ROW(INT8, UINT8), INTEGER_ROW(UINT8, UINT8),     \
    INTEGER_ROW(INT16, UINT16), INTEGER_ROW(UINT16, UINT16), \
    INTEGER_ROW(INT32, UINT32), INTEGER_ROW(UINT32, UINT32), \
    INTEGER_ROW(INT64, UINT64), INTEGER_ROW(UINT64, UINT64), \
    FLOAT_ROW(FLOAT16), FLOAT_ROW(BFLOAT16), FLOAT_ROW(FLOAT32), FLOAT_ROW(FLOAT64)}
/* clang-format on */

#endif
