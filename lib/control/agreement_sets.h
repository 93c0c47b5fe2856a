/* Sets of ranks, a bit for each, in the form in which they travel. */
#ifndef XYLEM_AGREEMENT_SETS_H
#define XYLEM_AGREEMENT_SETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t set_bytes(int size)
{
    return ((size_t)size + 7) / 8;
}

static inline bool set_has(const uint8_t *set, int rank)
{
    return set[rank / 8] >> rank % 8 & 1;
}

static inline void set_add(uint8_t *set, int rank)
{
    set[rank / 8] |= (uint8_t)(1 << rank % 8);
}

static inline void set_remove(uint8_t *set, int rank)
{
    set[rank / 8] &= (uint8_t) ~(1 << rank % 8);
}

static inline int set_count(const uint8_t *set, int size)
{
    int count = 0;
    for (size_t i = 0; i < set_bytes(size); i++)
        count += __builtin_popcount(set[i]);
    return count;
}

static inline bool set_is_within(const uint8_t *set, int size)
{
    return size % 8 == 0 || set[size / 8] >> size % 8 == 0;
}

#endif
