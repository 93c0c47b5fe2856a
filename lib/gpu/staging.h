/* The pinned memory, streams and events through which one communicator's calls reach a GPU. */
#ifndef XYLEM_STAGING_H
#define XYLEM_STAGING_H

#include "engine/passage.h"
#include "engine/waiting.h"
#include "gpu/driver.h"

/* Allocated memory, which adapters and the host's other ranks use in place, and the GPU has pinned too. */
struct pinned_memory {
    void *base;
    size_t bytes;
    struct gpu_flags *flags; /* within it */
    CUdeviceptr flags_on_gpu;
    uint32_t last_queued; /* it is drained once `copied` has reached this */
};

/* Holds one send or receive whole, from its start. */
struct message_buffer {
    struct list node;
    struct pinned_memory memory;
    size_t capacity;
    _Atomic bool is_claimed;
};

struct staging {
    /* The lock on all stagings guards these. */
    struct list node;
    struct engine *engine; /* null once its communicator has gone */
    unsigned users;        /* the communicator, and the requests that callers hold */

    CUcontext context;
    unsigned long long context_id; /* a later context may have the same address */
    CUstream outward, inward;      /* a collective's copies from the GPU, and to it */
    CUstream unheld;               /* for a receive that no stream waits for */

    /* Held while a call is started and queued, which may block. The engine never takes it. */
    pthread_mutex_t lock;
    CUevent junction; /* joins two streams, and is free again at once */
    CUevent bay_is_free[BAYS];
    struct pinned_memory ring; /* its base is null until the first collective */
    struct list message_buffers;
};

CUcontext staging_context_of(const struct engine *engine); /* null before its first call on a GPU */

/* The rest need the context to be current. This gives the engine's own, or a spare one, or a new one. */
xylem_status staging_for(struct engine *engine, CUcontext context, struct staging **out);
void staging_retain(struct staging *staging);
void staging_release(struct staging *staging);

/* Under the staging's lock. */
xylem_status staging_make_ring(struct staging *staging);
xylem_status staging_claim_buffer(struct staging *staging, size_t bytes, struct message_buffer **out);

/* Makes later work on `waiter` follow what `leader` holds now. Under the staging's lock. */
xylem_status staging_join(struct staging *staging, CUstream waiter, CUstream leader);

#define FLAG_ON_GPU(memory, name) ((memory)->flags_on_gpu + offsetof(struct gpu_flags, name))

#endif
