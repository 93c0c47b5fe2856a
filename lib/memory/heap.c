/* The pages behind xylem_mem_alloc: first fit in segments that double in size. */
#include "memory/heap.h"

#include "util/numbers.h"
#include "util/text.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

enum {
    MAX_ARENAS = 64
};

static const size_t first_arena_bytes = 64 * MIB;
static const size_t huge_page_bytes = 2 * MIB;

/* Arenas stay for the life of the process: peers hold views of them, and an empty one holds no pages. */
static struct arena {
    struct segment segment;
    struct list allocations;
} arenas[MAX_ARENAS];
static size_t arena_count;
static size_t first_own_arena; /* those before it belong to the process that forked this one */

static bool place(struct arena *arena, struct allocation *allocation, size_t bytes)
{
    size_t alignment = bytes >= huge_page_bytes ? huge_page_bytes : 1, offset = 0;
    struct list *before = &arena->allocations;
    list_each(struct allocation, taken, &arena->allocations) {
        size_t start = (size_t)(taken->base - arena->segment.base);
        if (offset + bytes <= start) {
            before = &taken->node;
            break;
        }
        offset = round_up(start + taken->bytes, alignment);
    }
    if (offset + bytes > arena->segment.bytes)
        return false;
    *allocation =
        (struct allocation){.segment = &arena->segment, .base = arena->segment.base + offset, .bytes = bytes};
    list_append(before, &allocation->node);
    return true;
}

static xylem_status add_arena(size_t least)
{
    if (arena_count == MAX_ARENAS)
        return fail(XYLEM_ERR_RESOURCE, "cannot allocate %s: the heap is full", phrase_bytes(least).text);
    struct arena *arena = &arenas[arena_count];
    size_t roomy = arena_count ? 2 * arenas[arena_count - 1].segment.bytes : first_arena_bytes;
    if (roomy <= least || segment_create(&arena->segment, roomy) != XYLEM_OK)
        TRY(segment_create(&arena->segment, least));
    madvise(arena->segment.base, arena->segment.bytes, MADV_HUGEPAGE);
    madvise(arena->segment.base, arena->segment.bytes, MADV_DONTDUMP);
    list_init(&arena->allocations);
    arena_count++;
    return XYLEM_OK;
}

xylem_status heap_allocate(struct allocation *allocation, size_t bytes)
{
    /* A sparse file accepts any size, and the process would be killed later instead of refused now. */
    struct sysinfo host = {0};
    sysinfo(&host);
    uint64_t host_bytes = ((uint64_t)host.totalram + host.totalswap) * host.mem_unit;
    if (bytes > host_bytes)
        return fail(XYLEM_ERR_RESOURCE, "cannot allocate %s: this host has %s of memory",
                    phrase_bytes(bytes).text, phrase_bytes(host_bytes).text);

    bytes = round_up(larger(bytes, 1), page_bytes());
    for (size_t i = first_own_arena;; i++) {
        if (i == arena_count)
            TRY(add_arena(bytes));
        if (place(&arenas[i], allocation, bytes))
            return XYLEM_OK;
    }
}

void heap_free(struct allocation *allocation)
{
    const struct segment *segment = allocation->segment;
    if (container_of(segment, const struct arena, segment) >= &arenas[first_own_arena])
        segment_discard(segment, (size_t)(allocation->base - segment->base), allocation->bytes);
    list_remove(&allocation->node);
}

void heap_disown(void)
{
    first_own_arena = arena_count;
}
