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
    union {
        struct list node;   /* in a plain list... */
        struct keyed entry; /* ...or in one that matches by tag */
    };
    struct header header;
    struct place place;
    union {
        struct {
            struct transfer *transfer;
            struct block *block;           /* OFFER: the staged copy */
            const struct segment *segment; /* OFFER: what the peer must have mapped */
        };
        /* An unexpected P2P message, which a receive from any rank may want. */
        struct {
            struct keyed turn;
            struct keyed_list *turns; /* the channel's list that holds `turn`, or null */
            int sender;
        };
    };
    struct parcel *next_free, *next_made;
    unsigned size_class;
    _Alignas(CACHE_LINE) uint8_t payload[];
};

_Static_assert(sizeof(struct parcel) == 3 * (size_t)CACHE_LINE, "both ends weigh a P2P message by this size");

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
