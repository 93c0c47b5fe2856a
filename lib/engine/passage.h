/* How one call's data passes between a GPU and the host memory that the engine works on.
 *
 * The calling thread queues all of the GPU's copies at once. The GPU and the engine then tell each other how
 * far they are through three flags, so the engine never calls CUDA:
 *
 *   the GPU                                   the engine
 *   copies a portion out    --- ready --->    runs its slices
 *   waits, and copies it in <--- done ----
 *   after the last          --- copied -->    ends the request
 *
 * A collective's portions take turns in the bays of a ring. A message has a buffer and flags of its own. */
#ifndef XYLEM_PASSAGE_H
#define XYLEM_PASSAGE_H

#include "engine/request.h"
#include "util/numbers.h"

enum {
    BAYS = 8,
    BAY_BYTES = 2 << 20
};

/* Each holds the ticket of the latest portion. Tickets wrap, and are compared as the GPU compares them. */
struct gpu_flags {
    _Alignas(CACHE_LINE) _Atomic uint32_t ready;
    _Alignas(CACHE_LINE) _Atomic uint32_t done;
    _Alignas(CACHE_LINE) _Atomic uint32_t copied;
};

static inline bool flag_has_reached(const _Atomic uint32_t *flag, uint32_t ticket)
{
    return (int32_t)(*flag - ticket) >= 0;
}

/* The GPU writes only to `inputs`, so once `outputs` is filled with ones it stays so. */
struct bounce_ring {
    uint8_t inputs[BAYS][BAY_BYTES], outputs[BAYS][BAY_BYTES];
    struct gpu_flags flags;
};

/* Constant once its request has started, but for the last group, which the engine's lock guards. */
struct passage {
    struct gpu_flags *flags;
    uint32_t first_ticket, last_ticket;
    _Atomic bool *claim; /* on a message's buffer, or null */

    /* The call, as its caller made it. */
    struct call call;
    struct plan plan;
    struct share *table; /* holds the call's shares */
    int ranks;
    size_t bytes[CALLER_BUFFERS];
    bool is_source[CALLER_BUFFERS];
    uint64_t portions, slices_in_portion;

    struct list node;
    struct xylem_request *request;
    bool is_gated;    /* `ready` tells when the caller's stream has reached it */
    bool is_awaited;  /* by a stream or by the caller */
    bool is_detached; /* the caller has no handle, so the engine frees it */
};

/* Until then the call counts as not made. */
static inline bool passage_is_reached(const struct passage *passage)
{
    return !passage->is_gated || flag_has_reached(&passage->flags->ready, passage->first_ticket);
}

/* The shares of a request on a GPU are those of the portion that was admitted last, perhaps a later call's.
 */
static inline const struct call *request_whole_call(const struct xylem_request *request)
{
    return request->passage ? &request->passage->call : &request->call;
}

/* Takes over the request's table. */
void passage_describe(struct passage *passage, struct xylem_request *wanted, int rank, int ranks);

/* For a collective, whose first portion gets the ticket after this one. */
void passage_cut(struct passage *passage, struct plan plan, uint32_t ticket);

/* 0 for a buffer that this rank does not use, and 1 for one that is not divided. */
int passage_shares(const struct passage *passage, enum buffer buffer);

struct share passage_share(const struct passage *passage, enum buffer buffer, int share);

/* What a portion takes of one share. A bay holds a buffer's stretches one after the other. */
struct stretch {
    struct share whole; /* the share, in the caller's buffer */
    struct share part;  /* of that */
};

struct stretch passage_stretch(const struct passage *passage, uint64_t portion, enum buffer buffer,
                               int share);

static inline uint8_t *passage_bay(const struct passage *passage, struct bounce_ring *ring, uint64_t portion,
                                   enum buffer buffer)
{
    return (passage->is_source[buffer] ? ring->inputs
                                       : ring->outputs)[(passage->first_ticket + portion) % BAYS];
}

void passage_free(struct passage *passage);

#endif
