/* Who asks whom in an agreement. It depends only on the group's size, so every leader uses the same relays.
 *
 * The ranks past 0 are cut into branches. A branch's last rank is its head, which answers for the rest, and
 * cuts them into branches in turn. So the low ranks, which lead when rank 0 is lost, have no branches. */
#ifndef XYLEM_AGREEMENT_TREE_H
#define XYLEM_AGREEMENT_TREE_H

#include <stdbool.h>

struct span {
    int first, end;
};

static inline int tree_head(struct span branch)
{
    return branch.end - 1;
}

/* Up to `fan_out` ranks are a branch each. A longer span has as few branches as leave each head at most
 * `fan_out` ranks, but never more than `fan_out` branches. */
static inline int tree_branch_count(struct span span, int fan_out)
{
    int ranks = span.end - span.first, enough = (ranks + fan_out) / (fan_out + 1);
    return ranks <= fan_out ? ranks : enough < fan_out ? enough : fan_out;
}

static inline struct span tree_branch(struct span span, int count, int index)
{
    long ranks = span.end - span.first, branches = count > 0 ? count : 1;
    return (struct span){span.first + (int)(ranks * index / branches),
                         span.first + (int)(ranks * (index + 1) / branches)};
}

/* The ranks that `rank` answers for. */
static inline struct span tree_below(int rank, int size, int fan_out)
{
    struct span span = {rank > 0, rank > 0 ? size : 0};
    while (span.end > rank) {
        int count = tree_branch_count(span, fan_out), index = 0;
        while (tree_branch(span, count, index).end <= rank)
            index++;
        span = tree_branch(span, count, index);
        span.end--;
    }
    return span;
}

/* Ranks that are 1, 2, 4, 16, 64, ... apart are neighbours, whose connections stand in any case. */
static inline int tree_next_distance(int distance)
{
    return distance * (distance < 4 ? 2 : 4);
}

/* The longest that is under `limit`, or 0. */
static inline int tree_distance_under(int limit)
{
    if (limit <= 1)
        return 0;
    int bits = 31 - __builtin_clz((unsigned)limit - 1);
    return 1 << (bits < 2 ? bits : bits & ~1);
}

#endif
