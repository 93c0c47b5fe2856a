/* A set of address ranges, which may overlap, in libc's trees. The caller serialises these calls. */
#ifndef XYLEM_RANGES_H
#define XYLEM_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    uintptr_t start;
    size_t bytes;
    uint64_t serial; /* the set's own; a later range has a higher one */
};

/* It starts zeroed. There is a tree for each power of two of length. That bounds how far before an address a
 * search must look, so one long range does not make it pass all the short ones. */
struct ranges {
    void *trees[64];
    uint64_t used_trees; /* a bit for each */
    uint64_t serial;
};

/* False if memory ran out. */
bool ranges_add(struct ranges *set, struct range *range);
void ranges_remove(struct ranges *set, struct range *range);

/* Both give null if there is none. Of several, they give the one that starts last, and then the latest. */
struct range *ranges_covering(const struct ranges *set, const void *memory, size_t bytes);
struct range *ranges_starting_at(const struct ranges *set, const void *memory);

#endif
