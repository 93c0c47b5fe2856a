/* A run of bytes that grows at its end and is used up from its start. */
#include "util/bytes.h"

#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

static void move_to_front(struct bytes *bytes)
{
    if (!bytes->consumed)
        return;
    bytes->data = memmove(bytes->data - bytes->consumed, bytes->data, bytes->count);
    bytes->capacity += bytes->consumed;
    bytes->consumed = 0;
}

bool bytes_reserve(struct bytes *bytes, size_t total)
{
    if (total <= bytes->capacity)
        return true;
    size_t capacity = larger(total, 2 * (bytes->capacity + bytes->consumed));
    move_to_front(bytes);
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
    if (!count)
        return;
    *bytes = (struct bytes){bytes->data + count, bytes->count - count, bytes->capacity - count,
                            bytes->consumed + count};
    /* So no more bytes are ever moved than were consumed. */
    if (bytes->consumed >= bytes->count)
        move_to_front(bytes);
}

void bytes_free(struct bytes *bytes)
{
    if (bytes->data)
        free(bytes->data - bytes->consumed);
    *bytes = (struct bytes){0};
}
