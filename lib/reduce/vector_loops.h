/* The loops of every vector instruction set: unrolled blocks, with pieces of falling size at either end. */
#ifndef XYLEM_VECTOR_LOOPS_H
#define XYLEM_VECTOR_LOOPS_H

#include "reduce/vector_arithmetic.h"

#include <string.h>

enum {
    BLOCK_VECTORS = 4,
    BLOCK_BYTES = BLOCK_VECTORS * VECTOR_BYTES,
    CACHE_LINE_BYTES = 64
};

#define UNROLLED _Pragma("GCC unroll 4")

/* Reduces the bytes from `offset` to `end`. */
typedef void range_kernel(const struct reduction *job, size_t offset, size_t end);

/* The same for whole blocks, but stops before one whose result holds a NaN. Returns how far it came. NaNs are
 * rare, and leaving them to the pieces keeps the hot loop in registers, with one test a block. */
typedef size_t block_kernel(const struct reduction *job, size_t offset, size_t end);

VECTOR_INLINE const char *input_at(const struct reduction *job, size_t input, size_t offset)
{
    return (const char *)job->in[input] + offset;
}

VECTOR_INLINE void reduce_piece(xylem_type type, xylem_op op, const struct reduction *job, size_t offset,
                                size_t bytes)
{
    struct lanes value = load_lanes(type, input_at(job, 0, offset), bytes);

    for (size_t input = 1; input < job->inputs; input++)
        value = combine_lanes(type, op, value, load_lanes(type, input_at(job, input, offset), bytes));
    if (op == XYLEM_AVG && job->divisor > 1)
        value = divide_lanes(type, value, job->divisor);
    if (type_is_float(type) && __builtin_expect(any_lane(find_nans(type, value, value)), false))
        value = canonical_lanes(type, value);
    store_piece((char *)job->out + offset, narrow_lanes(type, value), bytes);
}

/* Pieces never overlap, as a last whole vector would: in place, that would reduce some elements twice. */
VECTOR_INLINE void reduce_pieces(xylem_type type, xylem_op op, const struct reduction *job, size_t offset,
                                 size_t end)
{
    for (; end - offset >= VECTOR_BYTES; offset += VECTOR_BYTES)
        reduce_piece(type, op, job, offset, VECTOR_BYTES);
    UNROLLED
    for (size_t bytes = VECTOR_BYTES / 2; bytes >= sizeof(uint32_t); bytes /= 2) {
        if (bytes >= type_bytes(type) && ((end - offset) & bytes)) {
            reduce_piece(type, op, job, offset, bytes);
            offset += bytes;
        }
    }
    for (; type_bytes(type) < sizeof(uint32_t) && offset < end; offset += type_bytes(type))
        reduce_piece(type, op, job, offset, type_bytes(type));
}

VECTOR_INLINE bool holds_nan(xylem_type type, const struct lanes block[BLOCK_VECTORS])
{
    return type_is_float(type) &&
           any_lane(find_nans(type, block[0], block[1]) | find_nans(type, block[2], block[3]));
}

VECTOR_INLINE void store_block(xylem_type type, char *to, const struct lanes block[BLOCK_VECTORS],
                               bool streaming)
{
    if (streaming) {
        UNROLLED
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            store_streaming(to + i * VECTOR_BYTES, narrow_lanes(type, block[i]));
    } else {
        UNROLLED
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            store_piece(to + i * VECTOR_BYTES, narrow_lanes(type, block[i]), VECTOR_BYTES);
    }
}

VECTOR_INLINE bool reduce_block(xylem_type type, xylem_op op, const struct reduction *job, size_t offset)
{
    struct lanes block[BLOCK_VECTORS];

    UNROLLED
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        block[i] = load_lanes(type, input_at(job, 0, offset) + i * VECTOR_BYTES, VECTOR_BYTES);
    for (size_t input = 1; input < job->inputs; input++) {
        const char *from = input_at(job, input, offset);
        UNROLLED
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            block[i] =
                combine_lanes(type, op, block[i], load_lanes(type, from + i * VECTOR_BYTES, VECTOR_BYTES));
    }
    if (op == XYLEM_AVG && job->divisor > 1) {
        UNROLLED
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            block[i] = divide_lanes(type, block[i], job->divisor);
    }
    if (__builtin_expect(holds_nan(type, block), false))
        return false;
    store_block(type, (char *)job->out + offset, block, job->streaming);
    return true;
}

/* The job is a copy, which no store can alias, so its fields stay in registers. */
VECTOR_INLINE size_t reduce_blocks(xylem_type type, xylem_op op, struct reduction job, size_t offset,
                                   size_t end)
{
    if (job.inputs == 2) {
        const void *const pair[] = {job.in[0], job.in[1]};
        const struct reduction paired = {
            .out = job.out, .in = pair, .inputs = 2, .divisor = job.divisor, .streaming = job.streaming};
        while (offset < end && reduce_block(type, op, &paired, offset))
            offset += BLOCK_BYTES;
    } else {
        while (offset < end && reduce_block(type, op, &job, offset))
            offset += BLOCK_BYTES;
    }
    return offset;
}

static inline size_t bytes_to_cache_line(const void *address)
{
    return -(uintptr_t)address % CACHE_LINE_BYTES;
}

VECTOR_TARGET __attribute__((noinline)) static void reduce_long(const struct reduction *job, size_t bytes,
                                                                range_kernel *pieces, block_kernel *blocks)
{
    size_t head = bytes_to_cache_line(job->out);
    bool aligning = bytes >= WORTH_ALIGNING_BYTES && (head & (type_bytes(job->type) - 1)) == 0;
    size_t start = aligning ? head : 0;
    size_t end = bytes - (bytes - start) % BLOCK_BYTES;
    struct reduction body = *job;

    body.streaming = job->streaming && aligning;
    if (start > 0)
        pieces(job, 0, start);
    for (size_t at = start; at < end && (at = blocks(&body, at, end)) < end; at += BLOCK_BYTES)
        pieces(job, at, at + BLOCK_BYTES);
    if (end < bytes)
        pieces(job, end, bytes);
    if (body.streaming)
        fence_streaming();
}

/* An architecture has one set of pieces, defined by its narrowest instruction set: short runs gain nothing
 * from wider vectors, and pieces are slow to compile. */
#define DECLARE_PIECES(type, op) __attribute__((visibility("hidden"))) range_kernel pieces_##type##_##op;
EACH_KERNEL(DECLARE_PIECES)

#define DEFINE_PIECES(type, op)                                                                              \
    VECTOR_TARGET __attribute__((noinline)) void pieces_##type##_##op(const struct reduction *job,           \
                                                                      size_t offset, size_t end)             \
    {                                                                                                        \
        reduce_pieces(XYLEM_##type, XYLEM_##op, job, offset, end);                                           \
    }

/* The blocks have a function of their own, so that a short call does not pay for their registers. */
#define DEFINE_VECTOR_KERNEL(type, op)                                                                       \
    VECTOR_TARGET static size_t blocks_##type##_##op(const struct reduction *job, size_t offset, size_t end) \
    {                                                                                                        \
        return reduce_blocks(XYLEM_##type, XYLEM_##op, *job, offset, end);                                   \
    }                                                                                                        \
    static void kernel_##type##_##op(const struct reduction *job, size_t bytes)                              \
    {                                                                                                        \
        if (bytes < BLOCK_BYTES)                                                                             \
            pieces_##type##_##op(job, 0, bytes);                                                             \
        else                                                                                                 \
            reduce_long(job, bytes, pieces_##type##_##op, blocks_##type##_##op);                             \
    }

VECTOR_TARGET static inline void copy_vectors(void *out, const void *in, size_t bytes, bool streaming)
{
    if (bytes < WORTH_ALIGNING_BYTES) {
        scalar_instructions.copy(out, in, bytes, streaming);
        return;
    }
    char *to = out;
    const char *from = in;
    size_t offset = bytes_to_cache_line(out);

    memcpy(to, from, offset);
    for (; bytes - offset >= BLOCK_BYTES; offset += BLOCK_BYTES) {
        struct lanes block[BLOCK_VECTORS];
        UNROLLED
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            block[i] = load_lanes(XYLEM_UINT8, from + offset + i * VECTOR_BYTES, VECTOR_BYTES);
        store_block(XYLEM_UINT8, to + offset, block, streaming);
    }
    memcpy(to + offset, from + offset, bytes - offset);
    if (streaming)
        fence_streaming();
}

#endif
