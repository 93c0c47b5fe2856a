/* A channel's reusable memory. It grows to the most that was needed at once, so steady calls allocate
 * nothing. */
#ifndef XYLEM_POOL_H
#define XYLEM_POOL_H

#include "channel/channel.h"
#include "channel/wire.h"

enum {
    SIZE_CLASSES = 32
};

/* A message that waits: to be sent, to be matched, or to be answered. */
struct parcel {
    struct list node;
    struct header header;
    struct place place;
    struct transfer *transfer;
    struct block *block;           /* OFFER: the staged copy */
    const struct segment *segment; /* OFFER: what the peer must have mapped */
    struct pinned source;          /* DATA */
    struct link *link;             /* DATA */
    struct parcel *next_free, *next_made;
    unsigned size_class;
    _Alignas(CACHE_LINE) uint8_t payload[];
};

struct pool {
    struct arena *arenas;
    struct block *free_blocks[SIZE_CLASSES], *blocks;
    struct parcel *free_parcels[SIZE_CLASSES], *parcels;
    uint64_t *buffer_bytes; /* the owner's count */
};

/* Both give null, with the thread's last error, if memory runs out. */
struct block *pool_take_block(struct pool *pool, size_t bytes);
struct parcel *pool_take_parcel(struct pool *pool, size_t payload_bytes);

void pool_return_block(struct pool *pool, struct block *block);

static inline void pool_return_parcel(struct pool *pool, struct parcel *parcel)
{
    parcel->next_free = pool->free_parcels[parcel->size_class];
    pool->free_parcels[parcel->size_class] = parcel;
}

/* Frees everything, returned or not. */
void pool_destroy(struct pool *pool);

#endif
