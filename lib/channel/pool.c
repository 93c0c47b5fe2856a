/* A channel's reusable memory, in sizes that are powers of two. */
#include "channel/pool.h"

#include <stdlib.h>

static const size_t arena_bytes = 512 * KIB;
static const size_t smallest_block = 4 * KIB;

/* Blocks are cut from arenas, so that many share one registration and one mapping. */
struct arena {
    struct arena *next;
    struct segment segment;
    struct region region;
    size_t used;
};

static struct arena *arena_with_room(struct pool *pool, size_t bytes)
{
    for (struct arena *arena = pool->arenas; arena; arena = arena->next)
        if (arena->segment.bytes - arena->used >= bytes)
            return arena;
    struct arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        return fail(NULL, "out of memory for scratch space");
    /* Each arena holds a descriptor, so a pool that has had to grow large takes larger steps. */
    size_t grown = round_up(*pool->buffer_bytes / 16 + 1, arena_bytes);
    if (segment_create(&arena->segment, larger(bytes, grown)) != XYLEM_OK) {
        free(arena);
        return NULL;
    }
    arena->region = region_of_segment(&arena->segment);
    arena->next = pool->arenas;
    pool->arenas = arena;
    *pool->buffer_bytes += arena->segment.bytes;
    return arena;
}

static struct block *make_block(struct pool *pool, unsigned size_class)
{
    struct arena *arena = arena_with_room(pool, (size_t)1 << size_class);
    if (!arena)
        return NULL;
    struct block *block = malloc(sizeof *block);
    if (!block)
        return fail(NULL, "out of memory for scratch space");
    *block = (struct block){.data = arena->segment.base + arena->used,
                            .region = &arena->region,
                            .next_made = pool->blocks,
                            .size_class = size_class};
    arena->used += (size_t)1 << size_class;
    return pool->blocks = block;
}

struct block *pool_take_block(struct pool *pool, size_t bytes)
{
    unsigned size_class = log2_up(larger(bytes, smallest_block));
    struct block *block = pool->free_blocks[size_class];
    if (block)
        pool->free_blocks[size_class] = block->next_free;
    else if (!(block = make_block(pool, size_class)))
        return NULL;
    block->users = 1;
    return block;
}

void pool_return_block(struct pool *pool, struct block *block)
{
    if (--block->users > 0)
        return;
    block->next_free = pool->free_blocks[block->size_class];
    pool->free_blocks[block->size_class] = block;
}

struct parcel *pool_take_parcel(struct pool *pool, size_t payload_bytes)
{
    unsigned size_class = log2_up(larger(payload_bytes, CACHE_LINE));
    struct parcel *parcel = pool->free_parcels[size_class];
    if (parcel) {
        pool->free_parcels[size_class] = parcel->next_free;
        return parcel;
    }
    parcel = aligned_alloc(CACHE_LINE, sizeof *parcel + ((size_t)1 << size_class));
    if (!parcel)
        return fail(NULL, "out of memory for a message");
    *parcel = (struct parcel){.next_made = pool->parcels, .size_class = size_class};
    return pool->parcels = parcel;
}

void pool_destroy(struct pool *pool)
{
    for (struct parcel *parcel; (parcel = pool->parcels); free(parcel))
        pool->parcels = parcel->next_made;
    for (struct block *block; (block = pool->blocks); free(block))
        pool->blocks = block->next_made;
    for (struct arena *arena; (arena = pool->arenas); free(arena)) {
        pool->arenas = arena->next;
        region_unpin_all(&arena->region);
        segment_destroy(&arena->segment);
    }
}
