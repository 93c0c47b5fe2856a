/* One operation, from its start to its end. */
#ifndef XYLEM_REQUEST_H
#define XYLEM_REQUEST_H

#include "algorithms/algorithms.h"
#include "channel/channel.h"
#include "memory/registry.h"
#include "util/text.h"

enum {
    CALLER_BUFFERS = 2 /* BUFFER_IN and BUFFER_OUT */
};

enum phase {
    PHASE_ANY,       /* a receive from any rank, which waits for a first sender */
    PHASE_OWN,       /* a receive from this very rank, which waits for the send */
    PHASE_GATED,     /* a send that waits for a GPU to bring its data, or for an earlier one that does */
    PHASE_HEAD,      /* the data, or its announcement, is on its way */
    PHASE_ANNOUNCED, /* the receiver has not said go yet */
    PHASE_BODY
};

/* How much the caller shows that it needs a request to end. */
enum attention {
    ATTENTION_NONE,
    ATTENTION_WATCHING, /* it tests, or has asked to be notified */
    ATTENTION_WAITING
};

/* From engine_start until `done`, only the holder of the engine's lock touches it. */
struct xylem_request {
    /* The starter fills in these, after request_init. */
    struct call call;
    uint8_t *buffers[CALLER_BUFFERS];
    size_t buffer_bytes[CALLER_BUFFERS];
    struct plan plan;        /* with no generator, the engine chooses */
    struct share *table;     /* holds the call's shares, and passes to the engine */
    struct passage *passage; /* null unless the buffers are on a GPU */
    int tag;
    /* Where a receive from any rank stores its sender. Until it has one, its peer is this rank. */
    int *source;
    enum algorithm algorithm;
    uint32_t steps_taken; /* by the express path, before a lane took over */
    bool streaming;       /* its output is too large to stay in the cache */
    uint8_t token;        /* the byte that a barrier reduces */

    struct list node;
    struct engine *engine;
    struct signature signature;
    uint64_t sequence; /* among the communicator's collectives, from 1 */
    uint64_t base_tag;
    struct lease leases[CALLER_BUFFERS];
    uint16_t receive_flags; /* of all its transfers */
    uint64_t next_slice;
    unsigned lanes; /* running its slices now */
    bool moved;     /* since the last look at its deadline */
    double started, still_since;
    bool blocking, done;
    xylem_status status;
    void (*ended)(void *context); /* or null */
    void *ended_context;

    /* A send or a receive. */
    enum phase phase;
    enum attention attention;
    uint64_t serial;
    struct transfer head, go;
    struct keyed entry;
    struct keyed_list *queue; /* the engine's list for its phase, which holds `entry`; or null */
    struct list timing_node;
};

/* What a rank has sent to itself and not yet received. */
struct own_send {
    struct keyed entry;
    struct signature signature;
    uint8_t data[];
};

static inline void request_init(struct xylem_request *request, struct call call)
{
    request->call = call;
    request->buffer_bytes[BUFFER_IN] = request->buffer_bytes[BUFFER_OUT] = 0;
    request->plan.generate = NULL;
    request->table = NULL;
    request->passage = NULL;
    request->tag = 0;
    request->source = NULL;
    request->algorithm = ALGORITHM_DIRECT;
    request->steps_taken = 0;
    request->streaming = false;
    request->token = 0;
}

/* "allreduce #412", or "send to rank 3, tag 7" */
struct phrase request_name(const struct xylem_request *request);

static inline bool request_is_p2p(const struct xylem_request *request)
{
    return request->call.operation >= OPERATION_SEND;
}

/* The other end of a send or a receive. */
static inline int request_peer(const struct xylem_request *request)
{
    return request->call.root;
}

static inline void request_dequeue(struct xylem_request *p2p)
{
    if (p2p->queue)
        keyed_remove(p2p->queue, &p2p->entry);
    p2p->queue = NULL;
}

static inline bool request_awaits_anyone(const struct xylem_request *request)
{
    return request->source && request->phase == PHASE_ANY;
}

#endif
