/* Maps a memory file where huge pages can back it. */
#ifndef XYLEM_MAPPING_H
#define XYLEM_MAPPING_H

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* Like mmap of the whole file, whose size is whole pages. */
static inline void *map_aligned(int file, size_t bytes, int protection)
{
    if (bytes < HUGE_PAGE_BYTES)
        return mmap(NULL, bytes, protection, MAP_SHARED, file, 0);
    uint8_t *room = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return room;
    size_t before = -(uintptr_t)room % HUGE_PAGE_BYTES;
    void *mapped = mmap(room + before, bytes, protection, MAP_SHARED | MAP_FIXED, file, 0);
    int cause = errno;
    size_t kept = mapped == MAP_FAILED ? 0 : bytes;
    munmap(room, before);
    munmap(room + before + kept, bytes - kept + HUGE_PAGE_BYTES - before);
    errno = cause;
    return mapped;
}

#endif
