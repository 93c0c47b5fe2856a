/* A run of bytes that grows at its end and is used up from its start. */
#include "util/bytes.h"

#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

bool bytes_reserve(struct bytes *bytes, size_t total)
{
    if (total <= bytes->capacity)
        return true;
    size_t capacity = larger(total, 2 * bytes->capacity);
    uint8_t *data = realloc(bytes->data, capacity);
    if (!data)
        return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

bool bytes_append(struct bytes *bytes, const void *data, size_t count)
{
    if (!bytes_reserve(bytes, bytes->count + count))
        return false;
    if (count)
        memcpy(bytes->data + bytes->count, data, count);
    bytes->count += count;
    return true;
}

void bytes_consume(struct bytes *bytes, size_t count)
{
    bytes->count -= count;
    if (bytes->count)
        memmove(bytes->data, bytes->data + count, bytes->count);
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}
