/* Puts every form through the checker, and counts what the all-reduces cost. */
#include "algorithms/algorithms.h"
#include "checker.h"
#include "memory.h"
#include "util/numbers.h"
#include "util/types.h"

#include <criterion/criterion.h>

enum count_kind {
    NO_ELEMENTS,
    ONE_ELEMENT,
    SOME_PARTS_EMPTY,
    EQUAL_PARTS,
    UNEVEN_PARTS,
    COUNT_KINDS
};

enum sharing {
    OUT_OF_PLACE,
    IN_PLACE,
    SOME_IN_PLACE,
    SHARING_KINDS
};

enum {
    MANY_SLICES = 3,
    VARIANTS = COUNT_KINDS * SHARING_KINDS * PLACEMENT_COUNT * LINK_KIND_COUNT * 2, /* sliced or not */
    FEW_RANKS = 11,
    SOME_RANKS = 17,
    VARIANTS_FOR_EACH_ROOT = 5,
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

static void send_in_pairs(struct schedule *s)
{
    if (s->call->root < s->layout->size)
        (s->layout->rank % 2 ? &pairwise_recv : &pairwise_send)->generate(s);
}

static generator *generator_for(const struct form *form, int ranks)
{
    if (form == &pairwise_send || form == &pairwise_recv)
        return send_in_pairs;
    return ranks > 1 ? form->generate : run_alone;
}

static void check_variant(const struct form *form, enum operation operation, int ranks, int root,
                          unsigned variant)
{
    struct scenario scenario = {
        .collective = &as_documented, .generate = generator_for(form, ranks), .ranks = ranks};
    struct call *call = &scenario.call;
    call->operation = operation;
    call->type = (xylem_type)((variant + (unsigned)ranks) % TYPE_COUNT);
    call->root = operations[operation].rooted ? root : 0;
    enum count_kind count_kind = choose(&variant, COUNT_KINDS);
    enum sharing sharing = choose(&variant, SHARING_KINDS);
    call->in_place = sharing != OUT_OF_PLACE;
    scenario.some_out_of_place = sharing == SOME_IN_PLACE;
    scenario.placement = choose(&variant, PLACEMENT_COUNT);
    scenario.links = choose(&variant, LINK_KIND_COUNT);
    scenario.slices = round_up(choose(&variant, 2) ? MANY_SLICES : 1, larger(form->slice_multiple, 1));
    call->count = count_for(count_kind, call->type, (uint64_t)ranks * scenario.slices);

    struct verdict verdict = check_schedules(&scenario);
    const char *name = operations[operation].name, *algorithm = algorithm_names[form->algorithm];
    if (verdict.fault != FAULT_NONE)
        cr_assert_fail("%s %s, %s", algorithm, name, verdict.text);
    if (form->in_rank_order && !verdict.in_rank_order)
        cr_assert_fail("%s %s on %d ranks is not one fold in rank order", algorithm, name, ranks);

    scenario.widens = operations[operation].reduces && form_keeps_partials(form) && ranks > 2;
    if (scenario.widens && (verdict = check_schedules(&scenario)).fault != FAULT_NONE)
        cr_assert_fail("%s %s that widens, %s", algorithm, name, verdict.text);
}

/* A barrier and a split are an all-reduce and an all-gather under other names. */
static void for_every_form(void (*check)(const struct form *, enum operation))
{
    for (enum operation operation = 0; operation < OPERATION_COUNT; operation++) {
        int found = 0;
        for (const struct form *const *form = forms; *form; form++) {
            bool serves = (*form)->operation == operations[operation].runs_as;
            found += serves;
            if (serves && operation != OPERATION_BARRIER && operation != OPERATION_SPLIT)
                check(*form, operation);
        }
        cr_assert_gt(found, 0, "%s has no form", operations[operation].name);
    }
}

static void check_every_variant(const struct form *form, enum operation operation)
{
    for (int ranks = 1; ranks <= FEW_RANKS; ranks++)
        for (unsigned variant = 0; variant < VARIANTS; variant++)
            check_variant(form, operation, ranks, (int)(scramble(variant) % (unsigned)ranks), variant);
}

Test(algorithms, are_sound_in_every_variant_on_few_ranks)
{
    for_every_form(check_every_variant);
}

static void check_every_root(const struct form *form, enum operation operation)
{
    unsigned turn = 0;
    for (int ranks = 2; ranks <= SOME_RANKS; ranks++)
        for (int i = 0; i < ranks * VARIANTS_FOR_EACH_ROOT; i++)
            check_variant(form, operation, ranks, i / VARIANTS_FOR_EACH_ROOT,
                          turn++ * VARIANT_STRIDE % VARIANTS);
}

Test(algorithms, are_sound_from_every_root_up_to_17_ranks)
{
    for_every_form(check_every_root);
}

/* Many forms' steps grow with the square of the ranks, so these rank counts share the variants between them,
 * and few of them get several slices. */
static void check_every_rank_count(const struct form *form, enum operation operation)
{
    for (int ranks = SOME_RANKS + 1; ranks <= MOST_RANKS; ranks++) {
        unsigned unsliced = (unsigned)ranks * VARIANT_STRIDE % (VARIANTS / 2);
        check_variant(form, operation, ranks, (int)(scramble((uint64_t)ranks) % (unsigned)ranks),
                      unsliced + (ranks % 16 == 3 ? VARIANTS / 2 : 0));
    }
}

Test(algorithms, are_sound_on_every_rank_count_up_to_130)
{
    for_every_form(check_every_rank_count);
}

static const int costed_ranks[] = {2, 3, 7, 8, 33, 64, 127, 128, MOST_RANKS};

/* For slices of CHUNK_ALIGNMENT bytes a rank, so that every cut is even. */
static struct verdict cost_of(const struct form *form, int ranks, enum placement placement)
{
    uint64_t slices = larger(form->slice_multiple, 1);
    struct verdict verdict = check_schedules(&(struct scenario){
        .collective = &as_documented,
        .generate = form->generate,
        .call = {form->operation, XYLEM_UINT8, .count = slices * (uint64_t)ranks * CHUNK_ALIGNMENT},
        .ranks = ranks,
        .slices = slices,
        .placement = placement,
    });
    cr_assert_eq(verdict.fault, FAULT_NONE, "%s", verdict.text);
    return verdict;
}

Test(costs, ring_takes_two_turns_and_sends_the_least_possible)
{
    for (size_t i = 0; i < LENGTH_OF(costed_ranks); i++) {
        unsigned n = (unsigned)costed_ranks[i];
        struct verdict cost = cost_of(&ring_allreduce, costed_ranks[i], HOST_EACH);
        cr_assert_eq(cost.critical_steps, 2 * (n - 1), "%u steps on %u ranks", cost.critical_steps, n);
        for (unsigned rank = 0; rank < n; rank++)
            cr_assert_eq(cost.bytes_sent[rank], 2 * (n - 1) * CHUNK_ALIGNMENT, "rank %u of %u", rank, n);
    }
}

Test(costs, ring_leaves_each_host_once_whatever_the_order_of_ranks)
{
    struct verdict cost = cost_of(&ring_allreduce, 20, DEALT_TO_THREE_HOSTS);
    int crossings = 0;
    for (int rank = 0; rank < 20; rank++)
        crossings += cost.bytes_sent_off_host[rank] > 0;
    cr_assert_eq(crossings, 3);
}

Test(costs, tree_takes_logarithmic_steps_and_sends_at_most_three_messages)
{
    for (size_t i = 0; i < LENGTH_OF(costed_ranks); i++) {
        unsigned n = (unsigned)costed_ranks[i];
        struct verdict cost = cost_of(&tree_allreduce, costed_ranks[i], HOST_EACH);
        cr_assert_eq(cost.critical_steps, 2 * log2_up(n), "%u steps on %u ranks", cost.critical_steps, n);
        for (unsigned rank = 0; rank < n; rank++)
            cr_assert_leq(cost.bytes_sent[rank], 3 * n * CHUNK_ALIGNMENT, "rank %u of %u", rank, n);
    }
}

Test(costs, double_tree_sends_at_most_twice_the_message_from_any_rank)
{
    for (unsigned n = 2; n <= MOST_RANKS; n++) {
        struct verdict cost = cost_of(&double_tree_allreduce, (int)n, n % PLACEMENT_COUNT);
        cr_assert_leq(cost.critical_steps, 2 * log2_up(n), "%u steps on %u ranks", cost.critical_steps, n);
        uint64_t most = 0;
        for (unsigned rank = 0; rank < n; rank++)
            most = larger(most, cost.bytes_sent[rank]);
        uint64_t message_bytes = (uint64_t)double_tree_allreduce.slice_multiple * n * CHUNK_ALIGNMENT;
        cr_assert_leq(most, 2 * message_bytes, "on %u ranks", n);
    }
}

Test(costs, hierarchical_sends_from_each_host_what_a_ring_of_hosts_would)
{
    for (size_t i = 0; i < LENGTH_OF(costed_ranks); i++)
        for (enum placement placement = 0; placement < PLACEMENT_COUNT; placement++) {
            int n = costed_ranks[i];
            struct layout layout = lay_out_ranks(placement, n);
            uint64_t h = (uint64_t)layout.hosts, block = (uint64_t)layout.most_on_a_host * CHUNK_ALIGNMENT;
            struct verdict cost =
                check_schedules(&(struct scenario){.collective = &as_documented,
                                                   .generate = hierarchical_allreduce.generate,
                                                   .call = {.type = XYLEM_UINT8, .count = h * block},
                                                   .ranks = n,
                                                   .slices = 1,
                                                   .placement = placement});
            cr_assert_eq(cost.fault, FAULT_NONE, "%s", cost.text);
            uint64_t sent[MOST_RANKS] = {0};
            for (int rank = 0; rank < n; rank++)
                sent[layout.host_of[rank]] += cost.bytes_sent_off_host[rank];
            for (int host = 0; host < layout.hosts; host++)
                cr_assert_eq(sent[host], 2 * (h - 1) * block, "host %d of %d, %d ranks", host, layout.hosts,
                             n);
            layout_destroy(&layout);
        }
}

static uint64_t sent_off_hosts(const struct verdict *cost, int ranks)
{
    uint64_t bytes = 0;
    for (int rank = 0; rank < ranks; rank++)
        bytes += cost->bytes_sent_off_host[rank];
    return bytes;
}

Test(costs, hierarchical_takes_each_share_into_or_out_of_each_other_host_once)
{
    const struct form *const hierarchical[] = {&hierarchical_allgather, &hierarchical_bruck_allgather,
                                               &hierarchical_reduce_scatter,
                                               &hierarchical_bruck_reduce_scatter};
    for (size_t i = 0; i < LENGTH_OF(hierarchical); i++)
        for (int n = 2; n <= 40; n += 19)
            for (enum placement placement = 0; placement < PLACEMENT_COUNT; placement++) {
                struct layout layout = lay_out_ranks(placement, n);
                struct verdict cost = cost_of(hierarchical[i], n, placement);
                uint64_t share = (uint64_t)n * CHUNK_ALIGNMENT, hosts = (uint64_t)layout.hosts;
                cr_assert_eq(sent_off_hosts(&cost, n), (hosts - 1) * (uint64_t)n * share, "%d ranks", n);
                uint64_t crossings = hierarchical[i]->variant ? log2_up(hosts) : hosts - 1;
                cr_assert_leq(cost.critical_steps, crossings + 1, "%u steps on %d ranks", cost.critical_steps,
                              n);
                layout_destroy(&layout);
            }
}

Test(costs, hierarchical_trees_take_logarithmic_steps_and_send_twice_the_message_from_a_host)
{
    for (int n = 8; n <= MOST_RANKS; n += 20) {
        struct verdict cost = cost_of(&hierarchical_tree_allreduce, n, HOSTS_OF_FOUR);
        cr_assert_eq(cost.critical_steps, 2 * log2_up((uint64_t)n / 4) + 2, "on %d ranks", n);
        uint64_t message_bytes = 2 * (uint64_t)n * CHUNK_ALIGNMENT, sent[MOST_RANKS] = {0};
        for (int rank = 0; rank < n; rank++)
            cr_assert_leq(sent[rank / 4] += cost.bytes_sent_off_host[rank], 2 * message_bytes, "on %d ranks",
                          n);
    }
}
