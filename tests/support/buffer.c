/* Buffers in each kind of memory that the library tells apart, at any alignment, between guard bytes. */
#include "buffer.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINE_BYTES = 64,
    GUARD_BYTES = 2 * LINE_BYTES,
    GUARD_VALUE = 0xa5
};

struct buffer buffer_create(enum memory_kind kind, size_t bytes, size_t offset)
{
    size_t total = GUARD_BYTES + offset + bytes + GUARD_BYTES;
    void *block = NULL;
    if (kind == MEMORY_ALLOCATED)
        cr_assert_eq(xylem_mem_alloc(total, &block), XYLEM_OK, "%s", xylem_last_error());
    else
        cr_assert_eq(posix_memalign(&block, LINE_BYTES, total), 0, "no memory for %zu bytes", total);
    if (kind == MEMORY_REGISTERED)
        cr_assert_eq(xylem_mem_register(block, total), XYLEM_OK, "%s", xylem_last_error());

    memset(block, GUARD_VALUE, total);
    return (struct buffer){
        .data = (unsigned char *)block + GUARD_BYTES + offset, .bytes = bytes, .block = block, .kind = kind};
}

void buffer_destroy(struct buffer *buffer)
{
    if (buffer->kind == MEMORY_REGISTERED)
        cr_assert_eq(xylem_mem_deregister(buffer->block), XYLEM_OK, "%s", xylem_last_error());
    if (buffer->kind == MEMORY_ALLOCATED)
        cr_assert_eq(xylem_mem_free(buffer->block), XYLEM_OK, "%s", xylem_last_error());
    else
        free(buffer->block);
    *buffer = (struct buffer){0};
}

static bool is_guard(const unsigned char *first, const unsigned char *end)
{
    while (first < end && *first == GUARD_VALUE)
        first++;
    return first == end;
}

bool buffer_guards_intact(const struct buffer *buffer)
{
    const unsigned char *end = buffer->data + buffer->bytes;
    return is_guard(buffer->block, buffer->data) && is_guard(end, end + GUARD_BYTES);
}

const char *memory_kind_name(enum memory_kind kind)
{
    static const char *const names[MEMORY_KINDS] = {"malloc", "registered", "allocated"};
    return names[kind];
}
