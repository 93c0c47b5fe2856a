/* The steps that one rank takes for one slice of a collective, and the primitives that algorithms write them
 * with.
 *
 * A message is cut into slices that share no data, and the engine keeps several going at once. Within a
 * slice, steps start in order. A step waits only for the loans that it reads, and for unfinished transfers
 * whose memory it would disturb, so an algorithm reads as a sequential program. It must not deadlock even if
 * a send ends only when its receiver has used the data. The k-th send to a peer matches that peer's k-th
 * receive from this rank. */
#ifndef XYLEM_SCHEDULE_H
#define XYLEM_SCHEDULE_H

#include "algorithms/call.h"
#include "algorithms/layout.h"

enum {
    CHUNK_ALIGNMENT = 512,
    SENDS_AHEAD = 2
};

enum buffer {
    BUFFER_IN,
    BUFFER_OUT,
    BUFFER_SCRATCH, /* the slice's own */
    BUFFER_LOAN     /* what a BORROW step received; the offset is that step's index */
};

/* In elements. */
struct span {
    uint64_t offset;
    uint32_t count;
    enum buffer buffer;
};

enum step_kind {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_BORROW, /* receive into memory that lasts until one REDUCE or COPY has read it */
    STEP_REDUCE,
    STEP_COPY
};

enum step_flag {
    STEP_DETACHED = 1, /* a send that must end without its receiver having used the data */
    STEP_COMPLETE = 2, /* a reduction that now covers every rank, so that AVG divides */
    STEP_PACED = 4     /* a send that waits until fewer than SENDS_AHEAD to its peer are unused */
};

struct step {
    struct span span; /* what a send reads, and any other step writes */
    uint8_t kind, flags;
    uint16_t ordinal; /* among this slice's transfers to, or from, the peer */
    int peer;
    uint32_t first_operand, operand_count; /* what a REDUCE or COPY reads */
};

struct schedule;
typedef void generator(struct schedule *s);

/* How one call runs. All ranks arrive at the same plan, but for the number of slices in a pairwise call. */
enum {
    MOST_BUNDLED_CALLS = 32
};

struct plan {
    generator *generate;
    uint64_t slices;
    uint64_t chunk; /* the most of a call's count that one slice takes */
    unsigned lanes; /* slices under way at once */
    bool bundles;   /* its messages are so small that those of several calls share a write */
    bool widens;    /* the call is in float16, but scratch memory and loans hold float32 */
};

struct schedule {
    const struct layout *layout;
    const struct call *call;
    const struct plan *plan;
    uint64_t slice;

    struct step *steps;
    struct span *operands;
    uint32_t step_count, operand_count;
    uint64_t scratch_count;
    bool out_of_memory;

    uint32_t step_capacity, operand_capacity, first_free_operand;
    struct ordinals *ordinals; /* by peer; all zero between slices */
};

/* Replaces the steps with those of this slice. False if memory ran out. A schedule starts zeroed. */
bool schedule_generate(struct schedule *s, const struct layout *layout, const struct call *call,
                       const struct plan *plan, uint64_t slice);
void schedule_destroy(struct schedule *s);

/* A rank's whole share of a buffer that holds one for each. */
static inline struct share call_share(const struct call *call, enum buffer buffer, int rank)
{
    return call->shares[buffer] ? call->shares[buffer][rank]
                                : (struct share){(uint64_t)rank * call->count, call->count};
}

/* Spans. */

/* This slice of a buffer that holds the call's count... */
struct span message(const struct schedule *s, enum buffer buffer);
/* ...of a rank's share in a buffer that holds one for each... */
struct span share_of(const struct schedule *s, enum buffer buffer, int rank);
/* ...and of a buffer that holds this rank's share alone. */
struct span own_share(const struct schedule *s, enum buffer buffer);

/* As share_of, but NOBODY has a share too, which is empty. */
struct span input_share(const struct schedule *s, int rank);
struct span output_share(const struct schedule *s, int rank);

/* False once a pairwise share has run out. Even an empty one is in the first slice, so that its count is
 * checked. */
bool has_share(const struct schedule *s, enum buffer buffer, int rank);

/* No slice of any share is longer. */
uint32_t largest_slice(const struct schedule *s);

/* One of `parts` nearly equal parts. Some may be empty. */
struct span part_of(const struct schedule *s, struct span whole, int index, int parts);

static inline struct span within(struct span whole, uint32_t offset, uint32_t count)
{
    return (struct span){whole.offset + offset, count, whole.buffer};
}

struct span scratch(struct schedule *s, uint32_t count);

/* Primitives. */

/* Ranks that take their peers in this order, sending at turn k and receiving at -k, never crowd one. */
static inline int peer_in_turn(const struct schedule *s, int turn)
{
    return wrap(s->layout->rank + turn, s->layout->size);
}

void send_to(struct schedule *s, int peer, struct span data);
/* For one of a long series to one peer, which would otherwise all be staged while that peer lags. */
void pass_on(struct schedule *s, int peer, struct span data);
/* For an exchange whose result, which needs the peer's data, goes to memory that may be the data's own. */
void send_before_overwriting(struct schedule *s, int peer, struct span data, struct span result);
void receive_from(struct schedule *s, int peer, struct span destination);
struct span borrow_from(struct schedule *s, int peer, uint32_t count);
void copy_to(struct schedule *s, struct span destination, struct span source);

/* Reduces the operands given since the last reduction or copy, in the order given. */
void operand(struct schedule *s, struct span data);
void reduce_to(struct schedule *s, struct span destination, bool complete);

/* destination = own op (what the peer sends) */
void receive_reduce(struct schedule *s, int peer, struct span destination, struct span own, bool complete);

/* Partial results. In a plan that widens, they and all else that a peer borrows must lie in scratch memory.
 * In any other plan these functions add no memory and no step. */

/* Where to keep a partial result that would otherwise go to `usual`. */
struct span room_for_partial(struct schedule *s, struct span usual);
/* The data in a form that a peer can borrow. It goes to the start of `room` if it has to be widened. */
struct span as_partial(struct schedule *s, struct span data, struct span room);
void send_partial(struct schedule *s, int peer, struct span data);

/* What the slices from `first` up to `end` take of a share of `count` elements. None is longer than the
 * first. */
struct share slices_of_share(const struct call *call, const struct plan *plan, uint64_t count, uint64_t first,
                             uint64_t end);

#endif
