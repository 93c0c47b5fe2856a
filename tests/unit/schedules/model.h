/* The state of a job under check, which the checker's parts share. */
#ifndef XYLEM_TESTS_MODEL_H
#define XYLEM_TESTS_MODEL_H

#include "checker.h"
#include "memory.h"
#include "util/error.h"

/* What becomes of one step that sends or receives. */
struct transfer {
    struct rank *rank;
    const struct step *step;
    struct transfer *partner; /* the other end */
    struct transfer *later;   /* the next send on the same link */
    struct transfer *next_in_flight;
    uint64_t address;
    uint64_t digest; /* of a send's data when it started */
    unsigned reads;  /* of a loan */
    bool started, done;
};

struct rank {
    int number;
    struct layout layout;
    struct call call;
    struct share (*shares)[MOST_RANKS];
    struct plan plan;
    struct buffers buffers;
    struct memory memory;
    uint64_t bases[BUFFER_LOAN];
    uint64_t staging; /* where the next detached send's copy goes */

    /* Of the current slice. */
    struct schedule schedule;
    struct transfer *transfers;        /* by step */
    struct transfer *sends, *receives; /* in flight */
    uint32_t next_step;
    bool awake;
};

struct model {
    const struct scenario *scenario;
    struct verdict *verdict;
    int size, slice;
    uint64_t every_weight, fold_in_rank_order; /* of a reduction over all ranks */
    struct rank ranks[MOST_RANKS];
};

/* Records the first fault, and returns false. `step` may be null. */
bool reject(struct model *model, enum fault fault, const struct rank *rank, const struct step *step,
            const char *format, ...) PRINTF_LIKE(5);

/* Checks what can be seen without running the current slice, and pairs its sends with its receives. */
bool inspect_slice(struct model *model);

bool execute_slice(struct model *model);

static inline uint64_t address_of(const struct rank *rank, struct span span)
{
    return rank->bases[span.buffer] + span.offset;
}

static inline bool ranges_overlap(uint64_t a, uint64_t a_count, uint64_t b, uint64_t b_count)
{
    return a_count && b_count && a < b + b_count && b < a + a_count;
}

#endif
