/* Small arithmetic that several layers need. */
#ifndef XYLEM_NUMBERS_H
#define XYLEM_NUMBERS_H

#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define CACHE_LINE 64
#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t divide_up(uint64_t amount, uint64_t unit)
{
    return amount / unit + (amount % unit != 0);
}

static inline uint64_t round_up(uint64_t amount, uint64_t unit)
{
    return divide_up(amount, unit) * unit;
}

static inline unsigned log2_up(uint64_t amount)
{
    return amount <= 1 ? 0 : 64 - (unsigned)__builtin_clzll(amount - 1);
}

static inline unsigned log2_down(uint64_t amount)
{
    return 63 - (unsigned)__builtin_clzll(amount | 1);
}

/* FNV-1a. It tells apart values that differ by accident; it keeps no secret. */
#define HASH_START UINT64_C(0xcbf29ce484222325)
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it takes a field's later bytes for unset */
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
    for (unsigned shift = 0; shift < 64; shift += 8)
        hash = hash_bytes(hash, &(uint8_t){(uint8_t)(number >> shift)}, 1);
    return hash;
}

#endif
