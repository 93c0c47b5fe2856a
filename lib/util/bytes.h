/* A run of bytes that grows at its end and is used up from its start. */
#ifndef XYLEM_BYTES_H
#define XYLEM_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. */
struct bytes {
    uint8_t *data;
    size_t count, capacity; /* both from `data` on */
    size_t consumed;        /* what lies before `data` in its allocation */
};

/* Both are false, with the contents unchanged, if memory runs out. */
bool bytes_reserve(struct bytes *bytes, size_t total);
bool bytes_append(struct bytes *bytes, const void *data, size_t count);

void bytes_consume(struct bytes *bytes, size_t count);
void bytes_free(struct bytes *bytes);

/* What is left of a record without the zeros at its end, which a receiver can put back. */
static inline size_t length_before_final_zeros(const void *record, size_t bytes)
{
    while (bytes && !((const uint8_t *)record)[bytes - 1])
        bytes--;
    return bytes;
}

#endif
