/* One operation, from its start to its end. */
#ifndef XYLEM_REQUEST_H
#define XYLEM_REQUEST_H

#include "algorithms/algorithms.h"
#include "channel/channel.h"
#include "memory/registry.h"

enum {
    CALLER_BUFFERS = 2 /* BUFFER_IN and BUFFER_OUT */
};

/* From engine_start until `done`, only the holder of the engine's lock touches it. */
struct xylem_request {
    /* The starter fills in these. */
    struct call call;
    uint8_t *buffers[CALLER_BUFFERS];
    size_t buffer_bytes[CALLER_BUFFERS];
    struct plan plan;

    struct list node;
    struct engine *engine;
    struct signature signature;
    uint64_t sequence; /* among the communicator's collectives, from 1 */
    struct lease leases[CALLER_BUFFERS];
    uint64_t next_slice;
    unsigned lanes; /* running its slices now */
    bool streaming; /* its output is too large to stay in the cache */
    bool moved;     /* since the last look at its deadline */
    double still_since;
    uint8_t token; /* what a barrier reduces */
    bool blocking, done;
    xylem_status status;
};

#endif
