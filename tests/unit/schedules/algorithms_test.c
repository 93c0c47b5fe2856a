/* Puts every algorithm through the checker, and counts what each costs. */
#include "algorithms/algorithms.h"
#include "checker.h"
#include "util/numbers.h"
#include "util/types.h"

#include <criterion/criterion.h>

static const struct subject {
    const char *name;
    const struct collective *collective;
    const struct form *form;
    int fewest_ranks;
} subjects[] = {
    {"ring all-reduce", &allreduce, &ring_allreduce, 2},
    {"tree all-reduce", &allreduce, &tree_allreduce, 2},
};

enum count_kind {
    NO_ELEMENTS,
    ONE_ELEMENT,
    SOME_PARTS_EMPTY,
    EQUAL_PARTS,
    UNEVEN_PARTS,
    COUNT_KINDS
};

enum {
    SEVERAL_SLICES = 3,
    VARIANTS = COUNT_KINDS * PLACEMENT_COUNT * LINK_KIND_COUNT * 2 * 2, /* in place or not; sliced or not */
    FEW_RANKS = 17,
    VARIANTS_FOR_MANY_RANKS = 5,
    VARIANT_STRIDE = 37 /* shares no factor with VARIANTS, so that it reaches them all */
};

static uint64_t count_for(enum count_kind kind, xylem_type type, uint64_t parts)
{
    uint64_t unit = CHUNK_ALIGNMENT / type_bytes(type);
    const uint64_t counts[COUNT_KINDS] = {[ONE_ELEMENT] = 1,
                                          [SOME_PARTS_EMPTY] = parts / 2 * unit + 3,
                                          [EQUAL_PARTS] = parts * unit,
                                          [UNEVEN_PARTS] = (2 * parts + parts / 3 + 1) * unit - 5};
    return counts[kind];
}

/* Takes the next digit off a number in mixed radix. */
static unsigned choose(unsigned *variant, unsigned choices)
{
    unsigned choice = *variant % choices;
    *variant /= choices;
    return choice;
}

static void check_variant(const struct subject *subject, int ranks, unsigned variant)
{
    struct scenario scenario = {
        .collective = subject->collective, .generate = subject->form->generate, .ranks = ranks};
    struct call *call = &scenario.call;
    call->operation = subject->collective->operation;
    call->type = (xylem_type)(variant % TYPE_COUNT);
    call->root = (int)(variant % (unsigned)ranks);
    enum count_kind count_kind = choose(&variant, COUNT_KINDS);
    call->in_place = choose(&variant, 2);
    scenario.placement = choose(&variant, PLACEMENT_COUNT);
    scenario.slices = choose(&variant, 2) ? SEVERAL_SLICES : 1;
    scenario.links = choose(&variant, LINK_KIND_COUNT);
    call->count = count_for(count_kind, call->type, (uint64_t)ranks * scenario.slices);

    struct verdict verdict = check_schedules(&scenario);
    if (verdict.fault != FAULT_NONE)
        cr_assert_fail("%s, %s", subject->name, verdict.text);
}

Test(algorithms, are_sound_in_every_variant_on_few_ranks)
{
    for (const struct subject *subject = subjects; subject < subjects + LENGTH_OF(subjects); subject++)
        for (int ranks = subject->fewest_ranks; ranks <= FEW_RANKS; ranks++)
            for (unsigned variant = 0; variant < VARIANTS; variant++)
                check_variant(subject, ranks, variant);
}

/* A ring's steps grow with the square of the ranks, so these rank counts share the variants between them.
 * Each still gets every kind of count. */
Test(algorithms, are_sound_on_every_rank_count_up_to_130)
{
    for (const struct subject *subject = subjects; subject < subjects + LENGTH_OF(subjects); subject++) {
        unsigned turn = 0;
        for (int ranks = FEW_RANKS + 1; ranks <= MOST_RANKS; ranks++)
            for (int i = 0; i < VARIANTS_FOR_MANY_RANKS; i++)
                check_variant(subject, ranks, turn++ * VARIANT_STRIDE % VARIANTS);
    }
}

static const int costed_ranks[] = {2, 3, 7, 8, 33, 64, 127, 128, MOST_RANKS};

/* For a message of CHUNK_ALIGNMENT bytes a rank. */
static struct verdict cost_of(generator *generate, int ranks, enum placement placement)
{
    struct verdict verdict = check_schedules(&(struct scenario){
        .collective = &allreduce,
        .generate = generate,
        .call = {.type = XYLEM_UINT8, .count = (uint64_t)ranks * CHUNK_ALIGNMENT},
        .ranks = ranks,
        .slices = 1,
        .placement = placement,
    });
    cr_assert_eq(verdict.fault, FAULT_NONE, "%s", verdict.text);
    return verdict;
}

Test(costs, ring_takes_two_turns_and_sends_the_least_possible)
{
    for (size_t i = 0; i < LENGTH_OF(costed_ranks); i++) {
        unsigned n = (unsigned)costed_ranks[i];
        struct verdict cost = cost_of(ring_allreduce.generate, costed_ranks[i], HOST_EACH);
        cr_assert_eq(cost.critical_steps, 2 * (n - 1), "%u steps on %u ranks", cost.critical_steps, n);
        for (unsigned rank = 0; rank < n; rank++)
            cr_assert_eq(cost.bytes_sent[rank], 2 * (n - 1) * CHUNK_ALIGNMENT, "rank %u of %u", rank, n);
    }
}

Test(costs, ring_leaves_each_host_once_whatever_the_order_of_ranks)
{
    struct verdict cost = cost_of(ring_allreduce.generate, 20, DEALT_TO_THREE_HOSTS);
    int crossings = 0;
    for (int rank = 0; rank < 20; rank++)
        crossings += cost.bytes_sent_off_host[rank] > 0;
    cr_assert_eq(crossings, 3);
}

Test(costs, tree_takes_logarithmic_steps_and_sends_at_most_three_messages)
{
    for (size_t i = 0; i < LENGTH_OF(costed_ranks); i++) {
        unsigned n = (unsigned)costed_ranks[i];
        struct verdict cost = cost_of(tree_allreduce.generate, costed_ranks[i], HOST_EACH);
        cr_assert_eq(cost.critical_steps, 2 * log2_up(n), "%u steps on %u ranks", cost.critical_steps, n);
        for (unsigned rank = 0; rank < n; rank++)
            cr_assert_leq(cost.bytes_sent[rank], 3 * n * CHUNK_ALIGNMENT, "rank %u of %u", rank, n);
    }
}
