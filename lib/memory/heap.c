/* The pages behind xylem_mem_alloc: segments that double in size, with their gaps listed by size. */
#include "memory/heap.h"

#include "util/numbers.h"
#include "util/text.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

enum {
    MAX_ARENAS = 64,
    GAP_SIZES = 64,
    GAPS_TRIED = 8 /* of each size, while another arena can be had */
};

static const size_t first_arena_bytes = 64 * MIB;
static const size_t huge_page_bytes = 2 * MIB;

/* Arenas stay for the life of the process: peers hold views of them, and an empty one holds no pages. */
static struct arena {
    struct segment segment;
    struct allocation start; /* has no bytes, and holds the first gap */
} arenas[MAX_ARENAS];
static size_t arena_count;
static size_t first_own_arena; /* those before it belong to the process that forked this one */

/* The gaps of this process's own arenas, by the logarithm of their size, the latest first. */
static struct list gaps[GAP_SIZES];

static void set_gap(struct allocation *before, size_t bytes)
{
    if (before->gap)
        list_remove(&before->gap_node);
    before->gap = bytes;
    if (bytes)
        list_append(gaps[log2_down(bytes)].next, &before->gap_node);
}

static bool place_after(struct allocation *before, struct allocation *allocation, size_t bytes)
{
    const struct segment *segment = before->segment;
    size_t start = (size_t)(before->base - segment->base) + before->bytes, end = start + before->gap;
    size_t offset = bytes >= huge_page_bytes ? round_up(start, huge_page_bytes) : start;
    if (offset + bytes > end)
        return false;
    *allocation = (struct allocation){.segment = segment, .base = segment->base + offset, .bytes = bytes};
    list_append(before->node.next, &allocation->node);
    set_gap(before, offset - start);
    set_gap(allocation, end - offset - bytes);
    return true;
}

static bool place(struct allocation *allocation, size_t bytes, size_t tries)
{
    for (unsigned size = log2_down(bytes); arena_count > first_own_arena && size < GAP_SIZES; size++) {
        struct list *node = gaps[size].next;
        for (size_t tried = 0; node != &gaps[size] && tried < tries; node = node->next, tried++)
            if (place_after(container_of(node, struct allocation, gap_node), allocation, bytes))
                return true;
    }
    return false;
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
    for (size_t size = 0; arena_count == first_own_arena && size < GAP_SIZES; size++)
        list_init(&gaps[size]);
    arena->start = (struct allocation){.segment = &arena->segment, .base = arena->segment.base};
    list_init(&arena->start.node);
    set_gap(&arena->start, arena->segment.bytes);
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
    if (place(allocation, bytes, GAPS_TRIED))
        return XYLEM_OK;
    xylem_status status = add_arena(bytes);
    bool placed = status == XYLEM_OK ? place_after(&arenas[arena_count - 1].start, allocation, bytes)
                                     : place(allocation, bytes, SIZE_MAX);
    return placed ? XYLEM_OK : status;
}

void heap_free(struct allocation *allocation)
{
    const struct segment *segment = allocation->segment;
    struct allocation *before = container_of(allocation->node.previous, struct allocation, node);
    list_remove(&allocation->node);
    if (container_of(segment, const struct arena, segment) < &arenas[first_own_arena])
        return;
    segment_discard(segment, (size_t)(allocation->base - segment->base), allocation->bytes);
    set_gap(before, before->gap + allocation->bytes + allocation->gap);
    set_gap(allocation, 0);
}

void heap_disown(void)
{
    first_own_arena = arena_count;
}
