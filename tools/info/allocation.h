/* Allocations that end the command if memory runs out. */
#ifndef INFO_ALLOCATION_H
#define INFO_ALLOCATION_H

#include <err.h>
#include <stdlib.h>
#include <string.h>

static inline void *allocated(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

static inline void *zeroed(size_t count, size_t bytes_each)
{
    return allocated(calloc(count + 1, bytes_each));
}

static inline char *copy_of(const char *text)
{
    return allocated(strdup(text));
}

/* The array doubles whenever its count is a power of two. */
static inline void *with_room_for_one_more(void *items, size_t count, size_t bytes_each)
{
    return count & (count - 1) ? items : allocated(reallocarray(items, count ? 2 * count : 1, bytes_each));
}

#endif
