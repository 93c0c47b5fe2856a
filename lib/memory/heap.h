/* The pages behind xylem_mem_alloc. The caller serialises these calls.
 *
 * Allocations are cut from a few large, sparse segments, so that a peer maps each segment once and a thousand
 * tensors do not cost a thousand descriptors. */
#ifndef XYLEM_HEAP_H
#define XYLEM_HEAP_H

#include "memory/segment.h"
#include "util/list.h"

struct allocation {
    struct list node; /* in its segment, by address */
    const struct segment *segment;
    uint8_t *base;
    size_t bytes;
    size_t gap;           /* the free bytes that follow it */
    struct list gap_node; /* among the gaps of its size, if it has one */
};

xylem_status heap_allocate(struct allocation *allocation, size_t bytes);
/* Needs no memory, and so cannot fail. */
void heap_free(struct allocation *allocation);

/* In a forked child: leaves the parent's segments to the parent. */
void heap_disown(void);

#endif
