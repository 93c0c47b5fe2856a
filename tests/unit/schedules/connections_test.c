/* The model keeps a call's connections within the limit on descriptors. */
#include "tuning/model.h"
#include "util/numbers.h"

#include <criterion/criterion.h>

enum {
    USUAL_LIMIT = 1024
};

/* Over TCP, with one link to a peer. */
static struct model model_of(int hosts, int per_host, uint64_t limit)
{
    return (struct model){.scale = {.ranks = hosts * per_host, .hosts = hosts, .per_host = per_host},
                          .local = shared_memory_cost,
                          .network = {.latency = 5e-6, .overhead = 1e-6, .bandwidth = 25e9, .descriptors = 1},
                          .crowding = 1,
                          .core_cache_bytes = MIB,
                          .descriptor_limit = limit};
}

static void check_every_call(const struct model *model)
{
    for (enum operation operation = 0; operation < OPERATION_COUNT; operation++)
        for (uint64_t count = 1; count < 100 * MIB && !operations[operation].pairwise; count *= 23)
            for (xylem_type type = XYLEM_FLOAT16; type <= XYLEM_FLOAT64; type++) {
                struct estimate chosen =
                    model_choose(model, &(struct call){operation, type, XYLEM_AVG, .count = count});
                cr_assert_leq(3 * chosen.load.peers, USUAL_LIMIT / 4.0, "%s on %g ranks has %g peers",
                              operations[operation].name, model->scale.ranks, chosen.load.peers);
                cr_assert(chosen.form->in_rank_order || !model->reproducible ||
                          !operations[operation].reduces);
                cr_assert(!chosen.form->last_resort || model->reproducible);
            }
}

Test(connections, of_every_call_but_the_pairwise_fit_a_quarter_of_the_usual_limit)
{
    static const int jobs[][2] = {{1, 87}, {1, 1024}, {1024, 1}, {8, 128}, {12500, 8}, {131072, 8}};
    for (size_t i = 0; i < LENGTH_OF(jobs); i++) {
        struct model model = model_of(jobs[i][0], jobs[i][1], USUAL_LIMIT);
        check_every_call(&model);
        model.reproducible = true;
        check_every_call(&model);
    }
}

static const struct form *choice_on_one_host(int ranks, uint64_t limit, enum algorithm forced,
                                             bool reproducible)
{
    struct model model = model_of(1, ranks, limit);
    model.forced = forced;
    model.reproducible = reproducible;
    return model_choose(&model,
                        &(struct call){OPERATION_REDUCE_SCATTER, XYLEM_FLOAT32, XYLEM_SUM, .count = 256})
        .form;
}

Test(connections, are_relayed_only_where_reproducible_mode_has_no_room_for_them)
{
    cr_expect_eq(choice_on_one_host(86, USUAL_LIMIT, ALGORITHM_AUTO, true), &direct_reduce_scatter);
    cr_expect_eq(choice_on_one_host(87, USUAL_LIMIT, ALGORITHM_AUTO, true), &relayed_reduce_scatter);
    cr_expect_eq(choice_on_one_host(100000, 0, ALGORITHM_AUTO, true), &direct_reduce_scatter);
}

Test(connections, of_a_forced_algorithm_may_take_the_whole_limit_and_no_more)
{
    cr_expect_eq(choice_on_one_host(342, USUAL_LIMIT, ALGORITHM_DIRECT, false), &direct_reduce_scatter);
    cr_expect_eq(choice_on_one_host(342, USUAL_LIMIT, ALGORITHM_DIRECT, true), &direct_reduce_scatter);
    cr_expect_neq(choice_on_one_host(343, USUAL_LIMIT, ALGORITHM_DIRECT, false)->algorithm, ALGORITHM_DIRECT);
}

Test(connections, are_the_fewest_possible_where_none_fit)
{
    cr_expect_eq(choice_on_one_host(64, 16, ALGORITHM_AUTO, false), &ring_reduce_scatter);
    cr_expect_eq(choice_on_one_host(64, 16, ALGORITHM_AUTO, true), &relayed_reduce_scatter);
}

Test(connections, take_a_descriptor_for_each_socket_and_none_for_an_adapter)
{
    struct model model = model_of(10, 4, USUAL_LIMIT);
    model.network.descriptors = 4;
    cr_expect_eq(model_descriptors(&model, 10), 10 * (2 + 4));
    model.network.descriptors = 0;
    cr_expect_eq(model_descriptors(&model, 10), 10 * 2 + 3);
}
