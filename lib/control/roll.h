/* A roll gives each rank a small mark, and is kept as runs of equal marks. A set is a roll of ones. */
#ifndef XYLEM_ROLL_H
#define XYLEM_ROLL_H

#include "util/bytes.h"

enum {
    ROLL_MARKS = 64
};

struct run {
    int first, end;
    unsigned mark;
};

/* Starts zeroed. The runs are in order, and a rank that is in none has the mark 0. */
struct roll {
    struct run *runs;
    int count, capacity;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name being declared */
#define roll_each(run, roll)                                                                                 \
    for (const struct run *run = (roll)->runs; run && run < (roll)->runs + (roll)->count; run++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What is left of a message. */
struct reader {
    const uint8_t *next, *end;
    bool is_starved; /* reading failed for want of memory */
};

unsigned roll_mark(const struct roll *roll, int rank);
int roll_count(const struct roll *roll, unsigned bits); /* the ranks whose marks have any of the bits */
bool roll_equals(const struct roll *roll, const struct roll *other);
uint64_t roll_digest(const struct roll *roll); /* 0 for an empty one */
void roll_swap(struct roll *roll, struct roll *other);
void roll_free(struct roll *roll);

/* These are false, with nothing changed, if memory runs out. */

/* The run must lie past those that the roll has. */
bool roll_append(struct roll *roll, struct run run);

/* Each rank's mark becomes what `blend` makes of its two. Two zeros must give zero. */
bool roll_blend(struct roll *roll, const struct roll *other, unsigned (*blend)(unsigned own, unsigned other));
bool set_unite(struct roll *set, const struct roll *other);
bool set_add(struct roll *set, int rank);
bool set_remove(struct roll *set, int rank);

static inline bool set_has(const struct roll *set, int rank)
{
    return roll_mark(set, rank) != 0;
}

static inline int set_count(const struct roll *set)
{
    return roll_count(set, 1);
}

/* A roll takes at most a byte for each rank, and one more. It is cut short once `out` has `most_bytes`. */
bool roll_write(const struct roll *roll, size_t most_bytes, struct bytes *out);

/* A set travels as a bit for each rank, unless its runs are shorter. */
bool set_write(const struct roll *set, int size, struct bytes *out, bool *is_in_runs);

/* Both fill an empty roll, which must be freed even if they fail. */
bool roll_read(struct reader *reader, int size, struct roll *roll);
bool set_read(struct reader *reader, int size, bool is_in_runs, struct roll *set);

#endif
