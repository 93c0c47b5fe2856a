/* Runs the selected cases, setting by setting, inside one Criterion test. */
#include "cases.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAME_BYTES = 200,
    SEED_BITS_PER_RUN = 32
};

static const char *const algorithms[] = {
    "auto",   "ring",        "tree", "naive", "double-tree", "recursive-doubling", "halving-doubling",
    "direct", "hierarchical"};
static const size_t algorithm_count = sizeof algorithms / sizeof *algorithms;

static struct test_case *cases;

static struct {
    const char *algorithm, *skip_reason;
    xylem_comm *comm, *side;
    uint64_t seed;
    int number;
    char name[NAME_BYTES];
} current;

void case_add(struct test_case *entry)
{
    struct test_case **place = &cases;
    while (*place && strcmp((*place)->name, entry->name) < 0)
        place = &(*place)->next;
    entry->next = *place;
    *place = entry;
}

void case_note_skip(const char *reason)
{
    current.skip_reason = reason;
}

const char *case_algorithm(void)
{
    return current.algorithm;
}

uint64_t case_seed(void)
{
    return ++current.seed;
}

xylem_comm *case_side(void)
{
    if (!current.side)
        current.side = twin_of(current.comm);
    return current.side;
}

/* Settings count through the algorithms, and then through them again in reproducible mode. */
static bool is_selected(const struct test_case *entry, size_t setting, char name[NAME_BYTES])
{
    const char *wanted = getenv("SPMD_CASES");
    snprintf(name, NAME_BYTES, "%s/%s%s", entry->name, setting < algorithm_count ? "" : "reproducible-",
             algorithms[setting % algorithm_count]);
    return fnmatch(entry->settings, strrchr(name, '/') + 1, FNM_EXTMATCH) == 0 &&
           (!wanted || fnmatch(wanted, name, FNM_EXTMATCH) == 0);
}

int spmd_inner_tests(void)
{
    char name[NAME_BYTES];
    int count = 0;
    for (size_t setting = 0; setting < 2 * algorithm_count; setting++)
        for (const struct test_case *entry = cases; entry; entry = entry->next)
            count += is_selected(entry, setting, name);
    return count;
}

/* From the name alone, so that a run has the same data when it is selected by itself. */
static uint64_t first_seed(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = hash * 31 + (unsigned char)*name;
    return hash << SEED_BITS_PER_RUN;
}

static void run(const struct test_case *entry)
{
    current.seed = first_seed(current.name);
    current.skip_reason = NULL;
    entry->run(current.comm);
    meet(current.comm);
    if (xylem_comm_rank(current.comm) != 0)
        return;
    printf("ok %d - %s", ++current.number, current.name);
    if (current.skip_reason)
        printf(" # SKIP %s", current.skip_reason);
    putchar('\n');
    fflush(stdout);
}

static void run_setting(size_t setting)
{
    current.algorithm = algorithms[setting % algorithm_count];
    for (const struct test_case *entry = cases; entry; entry = entry->next) {
        if (!is_selected(entry, setting, current.name))
            continue;
        if (!current.comm)
            current.comm =
                join_with(current.algorithm, "reproducible", setting < algorithm_count ? "0" : "1");
        run(entry);
    }
    snprintf(current.name, sizeof current.name, "the end of %s", current.algorithm);
    if (current.side)
        leave(current.side);
    if (current.comm)
        leave(current.comm);
    current.comm = current.side = NULL;
    current.name[0] = '\0';
}

static void name_unfinished_case(void)
{
    if (current.name[0])
        fprintf(stderr, "a rank stopped in %s\n", current.name);
}

Test(cases, all_end_on_every_rank, .fini = name_unfinished_case)
{
    cr_assert_gt(spmd_inner_tests(), 0, "SPMD_CASES selects no case");
    for (size_t setting = 0; setting < 2 * algorithm_count; setting++)
        run_setting(setting);
}
