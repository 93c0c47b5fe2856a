/* The structures that spare a scan give the answers that a scan would, also when memory runs out. */
#include "engine/in_flight.h"
#include "memory/ranges.h"
#include "memory/registry.h"
#include "util/keyed.h"

#include <criterion/criterion.h>

enum {
    ITEMS = 400,
    ROUNDS = 40000
};

static uint32_t seed = 1;
static unsigned refusal_period, insertions, refusals;

static uint32_t draw(uint32_t limit)
{
    seed = seed * 1664525 + 1013904223;
    return (seed >> 8) % limit;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_tsearch(const void *key, void **tree, int (*compare)(const void *, const void *));
void *__wrap_tsearch(const void *key, void **tree, int (*compare)(const void *, const void *));

void *__wrap_tsearch(const void *key, void **tree, int (*compare)(const void *, const void *))
{
    bool refuses = ++insertions && refusal_period && draw(refusal_period) == 0;
    refusals += refuses;
    return refuses ? NULL : __real_tsearch(key, tree, compare);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct keyed *scan_for_key(const struct keyed_list *list, uint64_t key)
{
    list_each(struct keyed, entry, &list->entries)
        if (entry->key == key)
            return entry;
    return NULL;
}

static void churn_keyed_list(void)
{
    enum {
        KEYS = 100
    };
    static struct keyed entries[ITEMS];
    bool listed[ITEMS] = {0};
    struct keyed_list list;
    keyed_init(&list);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t i = draw(ITEMS), key = draw(KEYS);
        if (listed[i])
            keyed_remove(&list, &entries[i]);
        else
            keyed_append(&list, &entries[i], draw(KEYS));
        listed[i] = !listed[i];
        if (round % 50 < 5 && keyed_find(&list, key) != scan_for_key(&list, key))
            cr_assert_fail("round %d", round);
    }
    cr_assert_not_null(list.tree);
    keyed_clear(&list);
}

Test(keyed, finds_the_oldest_entry_with_a_key)
{
    churn_keyed_list();
}

Test(keyed, still_finds_it_when_the_tree_cannot_grow)
{
    refusal_period = 10;
    churn_keyed_list();
    cr_assert_gt(refusals, 0);
}

Test(keyed, allocates_nothing_while_it_is_taken_nearly_in_order)
{
    static struct keyed entries[ITEMS];
    struct keyed_list list;
    keyed_init(&list);
    for (uint64_t i = 0; i < ITEMS; i++)
        keyed_append(&list, &entries[i], i);
    for (uint64_t i = 0; i < ITEMS; i++)
        cr_assert_eq(keyed_take(&list, i ^ 7), &entries[i ^ 7]);
    cr_assert_eq(insertions, 0);
}

/* With no bytes, it looks for one that starts at the address. Ranges that are not in the set have none. */
static const struct range *scan_for_range(const struct range *all, uintptr_t address, size_t bytes)
{
    const struct range *best = NULL;
    for (const struct range *range = all; range < all + ITEMS; range++) {
        bool suits = bytes ? range->start <= address && address + bytes <= range->start + range->bytes
                           : range->bytes && range->start == address;
        if (suits && (!best || range->start > best->start ||
                      (range->start == best->start && range->serial > best->serial)))
            best = range;
    }
    return best;
}

Test(ranges, finds_the_last_range_that_covers_a_buffer_or_starts_at_it)
{
    static uint8_t memory[4096];
    static struct range all[ITEMS];
    static struct ranges set;
    refusal_period = 10;
    for (int round = 0; round < ROUNDS / 4; round++) {
        struct range *range = &all[draw(ITEMS)];
        if (range->bytes)
            ranges_remove(&set, range);
        *range = (struct range){.start = (uintptr_t)&memory[draw(3000)], .bytes = 1 + draw(1U << draw(10))};
        if (!ranges_add(&set, range))
            range->bytes = 0;
        const uint8_t *buffer = &memory[draw(3500)];
        size_t bytes = 1 + draw(1U << draw(10));
        if (ranges_covering(&set, buffer, bytes) != scan_for_range(all, (uintptr_t)buffer, bytes) ||
            ranges_starting_at(&set, buffer) != scan_for_range(all, (uintptr_t)buffer, 0))
            cr_assert_fail("round %d", round);
    }
    cr_assert_gt(refusals, 0);
}

Test(ranges, a_tree_that_cannot_grow_fails_the_call_and_keeps_nothing)
{
    static uint8_t own[64];
    void *first, *again;
    cr_assert_eq(xylem_mem_alloc(1, &first), XYLEM_OK);
    cr_assert_eq(xylem_mem_free(first), XYLEM_OK);
    refusal_period = 1;
    cr_assert_eq(xylem_mem_alloc(1, &again), XYLEM_ERR_RESOURCE);
    cr_assert_eq(xylem_mem_register(own, sizeof own), XYLEM_ERR_RESOURCE);
    refusal_period = 0;
    cr_assert_eq(xylem_mem_deregister(own), XYLEM_ERR_ARGUMENT);
    cr_assert_eq(xylem_mem_alloc(1, &again), XYLEM_OK);
    cr_assert_eq(again, first);
}

static bool scan_for_collision(const struct transfer *transfers, int count, struct extent wanted)
{
    for (int i = 0; i < count; i++)
        if (!transfers[i].done && extents_overlap(wanted, extent_of(transfers[i].data, transfers[i].bytes)))
            return true;
    return false;
}

Test(in_flight, finds_a_collision_exactly_where_there_is_one)
{
    static uint8_t memory[4096];
    static struct transfer transfers[ITEMS], *places[ITEMS];
    struct in_flight in_flight = {.transfers = places};
    for (int slice = 0; slice < ROUNDS / ITEMS; slice++) {
        in_flight_clear(&in_flight);
        uint32_t at = 0;
        for (int i = 0; i < ITEMS; i++) {
            at = (at + (draw(8) ? draw(33) - 16 : draw(2048))) % 2048;
            struct extent wanted = extent_of(memory + at, draw(12));
            if ((in_flight_find(&in_flight, wanted) != NULL) != scan_for_collision(transfers, i, wanted))
                cr_assert_fail("slice %d, step %d", slice, i);
            transfers[i] = (struct transfer){.data = memory + at + draw(20), .bytes = draw(12)};
            in_flight_add(&in_flight, &transfers[i]);
            transfers[draw((uint32_t)i + 1)].done = true;
        }
        cr_assert(in_flight.knows_gaps);
    }
}
