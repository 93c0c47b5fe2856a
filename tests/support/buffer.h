/* Buffers in each kind of memory that the library tells apart, at any alignment, between guard bytes. */
#ifndef XYLEM_TESTS_BUFFER_H
#define XYLEM_TESTS_BUFFER_H

#include <xylem.h>

enum memory_kind {
    MEMORY_MALLOC,
    MEMORY_REGISTERED,
    MEMORY_ALLOCATED,
    MEMORY_KINDS
};

struct buffer {
    unsigned char *data;
    size_t bytes;
    unsigned char *block; /* holds the data and both guards */
    enum memory_kind kind;
};

/* The data starts `offset` bytes past a cache line's start. Fails the running test if there is no memory. */
struct buffer buffer_create(enum memory_kind kind, size_t bytes, size_t offset);
void buffer_destroy(struct buffer *buffer);

bool buffer_guards_intact(const struct buffer *buffer);
const char *memory_kind_name(enum memory_kind kind);

#endif
