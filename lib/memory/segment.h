/* Sealed memory files: memory that the ranks of one host can map, and that leaves nothing behind. */
#ifndef XYLEM_SEGMENT_H
#define XYLEM_SEGMENT_H

#include <xylem.h>

struct segment {
    uint8_t *base; /* null while there is none */
    size_t bytes;
    uint64_t id; /* never repeats in this process */
    int memfd;
};

/* Fails on a host that has no memory files. Segments then serve this process alone. */
xylem_status segment_check_sharing(void);

/* The memory is zero, and takes no pages until it is touched. */
xylem_status segment_create(struct segment *segment, size_t bytes);

/* Ranks that have mapped it keep their view. */
void segment_destroy(struct segment *segment);

/* For a segment that will be shared no further. */
void segment_close_file(struct segment *segment);

/* Gives whole pages back to the system, in every process that maps them. */
void segment_discard(const struct segment *segment, size_t offset, size_t bytes);

size_t page_bytes(void);

#endif
