/* Finds the range that covers a buffer, among any number. */
#include "memory/ranges.h"

#include "util/numbers.h"

#include <search.h>

static int by_place(const void *a, const void *b)
{
    const struct range *left = a, *right = b;
    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return (left->serial > right->serial) - (left->serial < right->serial);
}

bool ranges_add(struct ranges *set, struct range *range)
{
    unsigned tree = log2_down(range->bytes);
    range->serial = ++set->serial;
    if (!tsearch(range, &set->trees[tree], by_place))
        return false;
    set->used_trees |= UINT64_C(1) << tree;
    return true;
}

void ranges_remove(struct ranges *set, struct range *range)
{
    unsigned tree = log2_down(range->bytes);
    tdelete(range, &set->trees[tree], by_place);
    if (!set->trees[tree])
        set->used_trees &= ~(UINT64_C(1) << tree);
}

struct descent {
    const struct range *limit;
    const struct range **last_before;
};

/* It never matches, so tfind goes down to a leaf, and on the way it passes the limit's predecessor. */
static int note_if_before(const void *key, const void *item)
{
    const struct descent *descent = key;
    if (by_place(descent->limit, item) <= 0)
        return -1;
    *descent->last_before = item;
    return 1;
}

static struct range *last_before(void *const *tree, const struct range *limit)
{
    const struct range *found = NULL;
    tfind(&(struct descent){limit, &found}, tree, note_if_before);
    return (struct range *)found;
}

static struct range *last_through(void *const *tree, uintptr_t address)
{
    return last_before(tree, &(struct range){.start = address, .serial = UINT64_MAX});
}

static struct range *later_of(struct range *a, struct range *b)
{
    return a && (!b || by_place(a, b) > 0) ? a : b;
}

static struct range *covering_in(const struct ranges *set, unsigned tree, uintptr_t address, size_t bytes)
{
    uint64_t longest = UINT64_MAX >> (63 - tree);
    for (struct range *range = last_through(&set->trees[tree], address);
         range && address - range->start + bytes <= longest; range = last_before(&set->trees[tree], range))
        if (address - range->start + bytes <= range->bytes)
            return range;
    return NULL;
}

struct range *ranges_covering(const struct ranges *set, const void *memory, size_t bytes)
{
    struct range *best = NULL;
    for (uint64_t left = set->used_trees & UINT64_MAX << log2_down(bytes); left; left &= left - 1)
        best = later_of(best, covering_in(set, (unsigned)__builtin_ctzll(left), (uintptr_t)memory, bytes));
    return best;
}

struct range *ranges_starting_at(const struct ranges *set, const void *memory)
{
    struct range *best = NULL;
    for (uint64_t left = set->used_trees; left; left &= left - 1)
        best = later_of(best, last_through(&set->trees[__builtin_ctzll(left)], (uintptr_t)memory));
    return best && best->start == (uintptr_t)memory ? best : NULL;
}
