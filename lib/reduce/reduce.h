/* Element-wise reduction of any number of arrays, with the same bits on every instruction set. */
#ifndef XYLEM_REDUCE_H
#define XYLEM_REDUCE_H

#include <string.h>
#include <xylem.h>

enum {
    WORTH_ALIGNING_BYTES = 2048 /* below this the extra pieces cost more than split stores do */
};

/* out[i] = ((in[0][i] op in[1][i]) op in[2][i] ...) / divisor.
 *
 * float16 and bfloat16 are widened to float32, and rounded once, after the division. A NaN result is the
 * canonical one, also with a single input. AVG adds like SUM: the caller sets the divisor in its last
 * reduction. No pointer need be aligned, and out may equal any input but not overlap one in part. */
struct reduction {
    void *out;
    const void *const *in;
    size_t inputs; /* 1 or more */
    size_t count;
    xylem_type type;
    xylem_op op;
    uint32_t divisor; /* 1 for none; more only with AVG */
    bool streaming;   /* out will not be read soon, so stores may bypass the cache */
};

/* Ignores the caller's floating-point mode and leaves it as it was. */
void reduce(const struct reduction *job);

#define NO_NARROW_INPUT SIZE_MAX

/* One step of a float16 average whose partial sums are float32. It adds the inputs in order. With no divisor,
 * `out` gets that sum as float32. With one, it gets the quotient as float16, finite if the sum is, and any
 * NaN canonical. No pointer need be aligned, and out may equal an input of its own type. */
struct wide_sum {
    void *out;
    const void *const *in;
    size_t inputs;
    size_t narrow_input; /* the one that holds float16 */
    size_t count;
    uint32_t divisor; /* 0 for none */
};

/* Treats the floating-point mode as `reduce` does. */
void sum_widely(const struct wide_sum *job);

/* Like memcpy, with stores that bypass the cache where the CPU has them. */
void copy_streaming(void *out, const void *in, size_t bytes);

void copy_by_vectors(void *out, const void *in, size_t bytes);

/* Like memcpy. On Zen 3 the C library's is twelve times slower if the target lies just past the source within
 * a page, as a large malloc buffer does against the library's aligned ones. */
static inline void copy_payload(void *out, const void *in, size_t bytes)
{
    const size_t page = 4096, farthest_affected = 31;
    if (bytes >= WORTH_ALIGNING_BYTES && ((uintptr_t)out - (uintptr_t)in - 1) % page < farthest_affected)
        copy_by_vectors(out, in, bytes);
    else
        memcpy(out, in, bytes);
}

/* The instruction set that `reduce` uses on this CPU. */
const char *reduce_instruction_set(void);

#endif
