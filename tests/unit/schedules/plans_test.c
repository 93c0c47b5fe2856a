/* The plans that the model makes keep transfers and scratch memory small, however large the message. */
#include "channel/channel.h"
#include "tuning/model.h"
#include "util/numbers.h"
#include "util/text.h"
#include "util/types.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>

static const struct {
    int ranks, hosts;
} jobs[] = {{1, 1},  {2, 1},   {2, 2},    {3, 2},      {8, 1},       {8, 8},
            {31, 5}, {130, 1}, {130, 65}, {1024, 128}, {4099, 4099}, {20000, 20000}};

static const uint64_t largest_message = UINT64_C(1) << 40;

/* Packed forms keep a cache line or two of every rank's share for each of their steps. */
static uint64_t scratch_allowed(int ranks)
{
    return MIB + (uint64_t)ranks * log2_up((uint64_t)ranks) * 2 * CACHE_LINE;
}

static void check_slice(const struct schedule *s, const struct form *form)
{
    uint64_t element = type_bytes(s->plan->widens ? XYLEM_FLOAT32 : s->call->type), longest = 0;
    for (uint32_t i = 0; i < s->step_count; i++)
        if (s->steps[i].kind <= STEP_BORROW)
            longest = larger(longest, s->steps[i].span.count * element);
    uint64_t scratch_bytes = s->scratch_count * element;
    /* A span counts in 32 bits, and a slice may exceed the plan's chunk by its alignment. */
    bool fits_a_span = smaller(s->plan->chunk, s->call->count) <= UINT32_MAX - CHUNK_ALIGNMENT;
    if (longest > MAX_TRANSFER_BYTES || scratch_bytes > scratch_allowed(s->layout->size) || !fits_a_span)
        cr_assert_fail("%s %s of %" PRIu64 " x %s, rank %d of %d: chunk %" PRIu64 ", transfer %s, scratch %s",
                       algorithm_names[form->algorithm], operations[form->operation].name, s->call->count,
                       type_name(s->call->type), s->layout->rank, s->layout->size, s->plan->chunk,
                       phrase_bytes(longest).text, phrase_bytes(scratch_bytes).text);
}

/* The first slice is the longest, and the first ranks have the most to do. */
static void check_plan(const struct model *model, struct layout *layout, const struct form *form,
                       const struct call *call)
{
    struct plan plan = model_estimate(model, form, call).plan;
    struct schedule schedule = {0};
    const int ranks[] = {0, 1 % layout->size, layout->size - 1};
    for (size_t i = 0; i < LENGTH_OF(ranks); i++) {
        layout->rank = ranks[i];
        if (!schedule_generate(&schedule, layout, call, &plan, 0))
            cr_assert_fail("out of memory");
        check_slice(&schedule, form);
    }
    schedule_destroy(&schedule);
}

Test(plans, bound_transfers_and_scratch_whatever_the_size_of_the_message)
{
    for (size_t i = 0; i < LENGTH_OF(jobs); i++) {
        int *hosts = calloc((size_t)jobs[i].ranks, sizeof *hosts);
        cr_assert_not_null(hosts);
        for (int rank = 0; rank < jobs[i].ranks; rank++)
            hosts[rank] = rank % jobs[i].hosts;
        struct layout layout;
        cr_assert_eq(layout_create(&layout, 0, jobs[i].ranks, hosts, jobs[i].hosts), XYLEM_OK);
        struct model model = {.scale = scale_of(&layout),
                              .local = shared_memory_cost,
                              .network = {.latency = 5e-6, .overhead = 1e-6, .bandwidth = 25e9},
                              .eager_limit = 8 * KIB,
                              .crowding = 1,
                              .core_cache_bytes = 2 * MIB};
        for (const struct form *const *form = forms; *form; form++)
            for (uint64_t bytes = 8; bytes <= largest_message; bytes = bytes * 7 + 8)
                for (xylem_type type = XYLEM_UINT8; type <= XYLEM_UINT64; type += XYLEM_UINT64 - XYLEM_UINT8)
                    check_plan(&model, &layout, *form,
                               &(struct call){(*form)->operation, type, .count = bytes / type_bytes(type)});
        for (const struct form *const *form = forms; *form; form++)
            for (uint64_t count = 4; count <= largest_message && operations[(*form)->operation].reduces;
                 count *= 31)
                check_plan(&model, &layout, *form,
                           &(struct call){(*form)->operation, XYLEM_FLOAT16, XYLEM_AVG, .count = count});
        layout_destroy(&layout);
        free(hosts);
    }
}

static struct model model_of_adapters(double latency, uint64_t lock_limit)
{
    return (struct model){
        .scale = {.ranks = 8, .hosts = 8, .per_host = 1},
        .local = shared_memory_cost,
        .network = {.latency = latency, .overhead = 2.5e-6, .bandwidth = 50e9, .pins = true},
        .eager_limit = 8 * KIB,
        .lock_limit = lock_limit,
        .crowding = 1};
}

/* A ring's lane holds at most two loans, and two blocks of scratch or of staged sends. */
static void check_rings_pin_3_mib(const struct model *model, bool only_reductions)
{
    for (const struct form *const *form = forms; *form; form++) {
        if ((*form)->algorithm != ALGORITHM_RING ||
            (only_reductions && !operations[(*form)->operation].reduces))
            continue;
        for (uint64_t bytes = MIB; bytes <= largest_message; bytes *= 3) {
            struct estimate estimate =
                model_estimate(model, *form, &(struct call){(*form)->operation, XYLEM_UINT8, .count = bytes});
            uint64_t chunk = (uint64_t)((double)estimate.plan.chunk / estimate.load.pieces);
            cr_assert_leq(estimate.plan.lanes * 4 * (UINT64_C(1) << log2_up(chunk)), 3 * MIB);
            cr_assert(bytes < 64 * MIB || estimate.plan.lanes * chunk >= 500000);
        }
    }
}

Test(plans, keep_a_rings_pinned_blocks_within_3_mib_and_a_fast_link_full)
{
    struct model usual_limit = model_of_adapters(10e-6, 8 * MIB), far = model_of_adapters(75e-6, 8 * MIB),
                 no_limit = model_of_adapters(10e-6, 0);
    check_rings_pin_3_mib(&usual_limit, false);
    check_rings_pin_3_mib(&far, false);
    check_rings_pin_3_mib(&no_limit, true);
}

Test(plans, cut_a_pairwise_share_alike_whatever_a_ranks_own_count)
{
    struct model models[] = {model_of_adapters(10e-6, 0), model_of_adapters(10e-3, 0)};
    models[1].network = (struct link_cost){.latency = 10e-3, .overhead = 25e-6, .bandwidth = 125e6};
    for (const struct model *model = models; model < models + LENGTH_OF(models); model++)
        for (const struct form *const *form = forms; *form; form++) {
            struct call call = {(*form)->operation, XYLEM_UINT8, .count = 0};
            uint64_t chunk = model_estimate(model, *form, &call).plan.chunk;
            for (call.count = 1; call.count <= largest_message && operations[call.operation].pairwise;
                 call.count *= 3)
                cr_assert_eq(model_estimate(model, *form, &call).plan.chunk, chunk);
        }
}

Test(plans, keep_three_latencies_of_a_link_under_way)
{
    const double latencies[] = {2e-6, 10e-6, 75e-6};
    for (size_t i = 0; i < LENGTH_OF(latencies); i++) {
        struct model model = model_of_adapters(latencies[i], 0);
        for (const struct form *const *form = forms; *form; form++) {
            if ((*form)->algorithm != ALGORITHM_RING || (*form)->operation != OPERATION_ALLGATHER)
                continue;
            struct plan plan =
                model_estimate(&model, *form,
                               &(struct call){OPERATION_ALLGATHER, XYLEM_UINT8, .count = 32 * MIB})
                    .plan;
            cr_assert_geq((double)(plan.lanes * plan.chunk), 3 * latencies[i] * model.network.bandwidth);
        }
    }
}

/* The figures of eight network namespaces on two cores, where the tree takes 1.4 times as long at 64 B. */
Test(plans, take_the_fewest_hops_for_small_calls_where_hosts_share_processors)
{
    struct model model = {
        .scale = {.ranks = 8, .hosts = 8, .per_host = 1},
        .local = shared_memory_cost,
        .network = {.latency = 33e-6, .overhead = 33e-6, .bandwidth = 22e6, .burst_bandwidth = 100e6},
        .eager_limit = 8 * KIB,
        .crowding = 4};
    struct call call = {OPERATION_ALLREDUCE, XYLEM_UINT8, XYLEM_SUM, .count = 64};
    cr_expect_eq(model_choose(&model, &call).form->algorithm, ALGORITHM_NAIVE);
    call.count = 4 * KIB;
    cr_expect_neq(model_choose(&model, &call).form->algorithm, ALGORITHM_NAIVE);
}

Test(plans, let_two_ranks_of_a_host_share_a_reduction_that_outgrows_the_cache)
{
    struct model model = {.scale = {.ranks = 2, .hosts = 1, .per_host = 2},
                          .local = shared_memory_cost,
                          .crowding = 1,
                          .core_cache_bytes = MIB};
    struct call call = {OPERATION_ALLREDUCE, XYLEM_UINT8, .count = MIB};
    cr_expect_eq(model_choose(&model, &call).load.reduced, 1);
    call.count *= 2;
    cr_expect_eq(model_choose(&model, &call).load.reduced, 0.5);
}
