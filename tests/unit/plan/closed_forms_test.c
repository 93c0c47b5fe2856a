/* Holds every form's closed-form load against what its generator's steps add up to. */
#include "plan.h"
#include "util/numbers.h"

#include <criterion/criterion.h>
#include <limits.h>
#include <math.h>

enum {
    EVERY_COUNT_UP_TO = 66,
    RANKS_A_HOST = 4
};

static const int larger_jobs[] = {96, 127, 128, 129, 130};
static const double rounding = 1e-9;

struct comparison {
    const struct form *form;
    struct scale scale;
    struct load stated;
    struct cost counted; /* in multiples of the call's count */
};

static struct comparison compare_on(const struct form *form, const struct layout *layout)
{
    int ranks = layout->size;
    struct comparison result = {.form = form, .scale = scale_of(layout)};
    result.stated = form_load(form, result.scale);
    /* Every cut that any form makes in this is even. */
    uint64_t chunk = (uint64_t)ranks * CHUNK_ALIGNMENT << log2_down((uint64_t)ranks);
    struct estimate estimate = {form,
                                .plan = {form->generate, larger(form->slice_multiple, 1), .chunk = chunk}};
    struct call call = {form->operation, XYLEM_UINT8, .count = chunk * estimate.plan.slices};
    result.counted = count_cost(layout, &call, &estimate);
    result.counted.busiest_rank /= (double)call.count;
    result.counted.busiest_link /= (double)call.count;
    result.counted.busiest_uplink /= (double)call.count;
    result.counted.strain /= (double)call.count;
    return result;
}

static struct comparison compare(const struct form *form, int ranks, int hosts)
{
    struct layout layout = spread_over_hosts(ranks, hosts);
    struct comparison result = compare_on(form, &layout);
    layout_destroy(&layout);
    return result;
}

/* The counted figure may fall short of the stated one by `slack`. */
static void expect(const struct comparison *c, const char *what, double counted, double stated, double slack)
{
    if (counted > stated + rounding || counted < stated - slack - rounding)
        cr_assert_fail("%s %s, %g ranks on %g hosts: %s counted %g, stated %g", form_name(c->form).text,
                       operations[c->form->operation].name, c->scale.ranks, c->scale.hosts, what, counted,
                       stated);
}

/* Away from a power of two, these forms state their rounds, and one chain need not pass through them all. */
static double slack_in_steps(const struct form *form, int ranks, int hosts)
{
    if (form == &hierarchical_bruck_allgather)
        return (hosts & (hosts - 1)) != 0;
    bool states_rounds = form == &recursive_doubling_allreduce || form == &bruck_allgather ||
                         form == &bruck_alltoall || form == &relayed_allreduce || form == &relayed_reduce;
    return states_rounds && ranks & (ranks - 1);
}

/* A tree's peers are stated as if its busiest rank had both children, and different neighbours in the two
 * trees. */
static double slack_in_peers(const struct form *form)
{
    return form == &tree_allreduce || form == &double_tree_allreduce || form == &hierarchical_tree_allreduce;
}

static void check_job(const struct form *form, int ranks, int hosts)
{
    struct comparison c = compare(form, ranks, hosts);
    expect(&c, "steps", c.counted.steps, c.stated.steps, slack_in_steps(form, ranks, hosts));
    expect(&c, "peers", c.counted.peers, c.stated.peers, slack_in_peers(form));
    /* On one host a direct broadcast states what each reader takes, since the root does none of the work. */
    double readers = form == &direct_broadcast && hosts == 1 ? ranks - 1 : 1;
    expect(&c, "busiest rank", c.counted.busiest_rank, c.stated.sent * readers, 0);
    /* Where ranks share a link, only some forms know which of their messages stay on the host. */
    bool exact = hosts == ranks || form->algorithm == ALGORITHM_RING || form->algorithm == ALGORITHM_NAIVE ||
                 form->algorithm == ALGORITHM_HIERARCHICAL ||
                 (form->algorithm == ALGORITHM_DIRECT && form != &direct_reduce);
    expect(&c, "busiest link", c.counted.busiest_link, c.stated.host_sent, exact ? 0 : INFINITY);
}

static void check_every_form(int ranks)
{
    for (const struct form *const *form = forms; *form; form++) {
        if (*form == &pairwise_send || *form == &pairwise_recv)
            continue;
        check_job(*form, ranks, ranks);
        check_job(*form, ranks, 1);
        if (ranks % RANKS_A_HOST == 0)
            check_job(*form, ranks, ranks / RANKS_A_HOST);
    }
}

Test(closed_forms, give_the_counted_steps_and_bytes_on_equal_hosts)
{
    for (int ranks = 2; ranks <= EVERY_COUNT_UP_TO; ranks++)
        check_every_form(ranks);
    for (size_t i = 0; i < LENGTH_OF(larger_jobs); i++)
        check_every_form(larger_jobs[i]);
}

static void check_racks(int hosts, int racks, int per_host)
{
    struct layout layout = spread_over_hosts(hosts * per_host, hosts);
    spread_over_racks(&layout, racks, &(struct slow_host){.host = 1, .rate = 1}, 1, 4);
    for (const struct form *const *form = forms; (*form)->operation == OPERATION_ALLREDUCE; form++) {
        struct comparison c = compare_on(*form, &layout);
        bool tree = *form == &tree_allreduce || *form == &double_tree_allreduce ||
                    *form == &hierarchical_tree_allreduce;
        bool butterfly = *form == &recursive_doubling_allreduce || *form == &halving_doubling_allreduce;
        expect(&c, "peers", c.counted.peers, c.stated.peers, INFINITY);
        if (!butterfly || (layout.size & (layout.size - 1)) == 0)
            expect(&c, "busiest uplink", c.counted.busiest_uplink, c.stated.uplink_sent, 0);
        if (tree || *form == &ring_allreduce) {
            expect(&c, "steps", c.counted.steps, c.stated.steps, 0);
            expect(&c, "busiest rank", c.counted.busiest_rank, c.stated.sent, 0);
            expect(&c, "strain", c.counted.strain, c.stated.strain, 0);
        }
    }
    layout_destroy(&layout);
}

Test(closed_forms, give_what_an_all_reduce_puts_on_uplinks_and_a_slow_host)
{
    for (int racks = 2; racks <= 5; racks++)
        for (int hosts_a_rack = 2; hosts_a_rack <= 5; hosts_a_rack++)
            for (int per_host = 1; per_host <= 2; per_host++)
                check_racks(racks * hosts_a_rack, racks, per_host);
}

Test(closed_forms, give_what_hierarchical_shares_put_on_uplinks)
{
    const struct form *const hierarchical[] = {&hierarchical_allgather, &hierarchical_bruck_allgather,
                                               &hierarchical_reduce_scatter,
                                               &hierarchical_bruck_reduce_scatter};
    for (int racks = 2; racks <= 5; racks++)
        for (int hosts = 2 * racks; hosts <= 5 * racks; hosts += racks) {
            struct layout layout = spread_over_hosts(3 * hosts, hosts);
            spread_over_racks(&layout, racks, NULL, 0, 1);
            for (size_t i = 0; i < LENGTH_OF(hierarchical); i++) {
                struct comparison c = compare_on(hierarchical[i], &layout);
                expect(&c, "busiest uplink", c.counted.busiest_uplink, c.stated.uplink_sent, 0);
            }
            layout_destroy(&layout);
        }
}

Test(closed_forms, never_understate_a_hierarchical_form_on_hosts_that_differ_by_a_rank)
{
    for (int hosts = 2; hosts <= 7; hosts++)
        for (int ranks = hosts + 1; ranks < 4 * hosts; ranks++)
            for (const struct form *const *form = forms; *form; form++) {
                if ((*form)->algorithm != ALGORITHM_HIERARCHICAL)
                    continue;
                struct comparison c = compare(*form, ranks, hosts);
                const double uneven_cuts = 1.02;
                expect(&c, "steps", c.counted.steps, c.stated.steps, INFINITY);
                expect(&c, "busiest rank", c.counted.busiest_rank, c.stated.sent * uneven_cuts, INFINITY);
                expect(&c, "busiest link", c.counted.busiest_link, c.stated.host_sent * uneven_cuts,
                       INFINITY);
            }
}

Test(closed_forms, never_understate_the_peers_however_unequal_the_hosts)
{
    for (int ranks = 3; ranks <= 40; ranks++) {
        int labels[40];
        for (int rank = 0; rank < ranks; rank++)
            labels[rank] = (int)log2_down(hash_number((uint64_t)ranks, (uint64_t)rank) % 251 + 1);
        struct layout layout;
        cr_assert_eq(layout_create(&layout, 0, ranks, labels, CHAR_BIT), XYLEM_OK);
        if (ranks % 2 && layout.hosts > 2)
            spread_over_racks(&layout, 2, &(struct slow_host){.host = 1, .rate = 1}, 1, 4);
        for (const struct form *const *form = forms; (*form)->operation != OPERATION_SEND; form++) {
            struct comparison c = compare_on(*form, &layout);
            expect(&c, "peers", c.counted.peers, c.stated.peers, INFINITY);
        }
        layout_destroy(&layout);
    }
}

static double busiest_by_every_slice(struct layout layout, const struct call *call, const struct plan *plan)
{
    double most = 0;
    struct schedule s = {0};
    for (layout.rank = 0; layout.rank < layout.size; layout.rank++) {
        double sent = 0, received = 0;
        for (uint64_t slice = 0; slice < plan->slices; slice++) {
            generate_or_exit(&s, &layout, call, plan, slice);
            for (const struct step *step = s.steps; step < s.steps + s.step_count; step++)
                if (step->kind <= STEP_BORROW)
                    *(step->kind == STEP_SEND ? &sent : &received) += step->span.count;
        }
        most = fmax(most, fmax(sent, received));
    }
    schedule_destroy(&s);
    return most;
}

Test(counting, gets_from_a_few_slices_what_all_of_them_add_up_to)
{
    struct layout layout = spread_over_hosts(7, 3);
    for (const struct form *const *form = forms; (*form)->operation != OPERATION_SEND; form++)
        for (uint64_t count = 1; count < 10 * MIB; count = count * 3 + 1) {
            struct estimate estimate = {*form,
                                        .plan = {(*form)->generate, 14, .chunk = divide_up(count, 14)}};
            struct call call = {(*form)->operation, XYLEM_FLOAT32, .count = count};
            if (operations[call.operation].pairwise)
                estimate.plan.slices = divide_up(count, estimate.plan.chunk);
            cr_assert_eq(count_cost(&layout, &call, &estimate).busiest_rank,
                         busiest_by_every_slice(layout, &call, &estimate.plan), "%s %s of %g",
                         form_name(*form).text, operations[call.operation].name, (double)count);
        }
    layout_destroy(&layout);
}
