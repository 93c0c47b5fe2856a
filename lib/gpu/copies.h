/* Queues a call's copies and flags on the GPU. The context is current, and the staging's lock is held. */
#ifndef XYLEM_COPIES_H
#define XYLEM_COPIES_H

#include "gpu/staging.h"

/* All that the calling threads hold for one call. */
struct gpu_call {
    struct passage passage; /* first, since freeing that frees this */
    struct staging *staging;
    uint8_t *buffers[CALLER_BUFFERS]; /* on the GPU */
    struct message_buffer *message;   /* null for a collective */
    bool lacks_copy;                  /* a receive that nobody has waited for yet */
    bool was_refused;                 /* so it has failed, even if the engine's part has succeeded */
    CUevent
        event; /* follows its last copy or, while it lacks that, the work before it; null if it is detached */
};

static inline struct gpu_call *gpu_call_of(const struct xylem_request *request)
{
    return container_of(request->passage, struct gpu_call, passage);
}

/* Each begins after the stream's earlier work. A collective ends on the staging's inward stream, and the
 * others on the stream itself. Only a receive holds that. */
xylem_status copies_queue_collective(struct gpu_call *call, CUstream stream);
xylem_status copies_queue_send(struct gpu_call *call, CUstream stream);
xylem_status copies_queue_receive(struct gpu_call *call, CUstream stream);

/* For a call that the engine has turned away. */
void copies_spoil_output(const struct gpu_call *call, CUstream stream);

/* After the driver has refused a step. Whatever was queued still runs, so the call ends behind it. */
void copies_queue_failure(struct gpu_call *call, CUstream stream);

#endif
