/* Runs one rank's survey of a simulated network, and counts what it costs that rank. */
#include "tuning/grades.h"
#include "tuning/survey.h"
#include "util/numbers.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SLOW_HOST = 5,
    SLOWNESS = 4,
    MOST_SHARES = 2 * MOST_ROUNDS + 2,
    NAME_BYTES = 12
};

static const double ordinary_seconds = 0.02, uplink_seconds = 0.1;

static uint64_t blocks_run;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming): the compiler calls this
// name
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void)
{
    blocks_run++;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)

/* Each rank is a host. Every `per_address` of them share a host link, and host links fill the racks in order.
 */
struct network {
    int ranks, per_address, links_in_rack;
};

struct outcome {
    struct network network;
    int timings, shares, slow_ranks;
    int to[MOST_SHARES], from[MOST_SHARES]; /* by round; NOBODY for one that it sat out */
    uint64_t numbers_shared, blocks;
    double slowness; /* of SLOW_HOST's link */
    struct link_cost cost;
};

static xylem_status note_partners(void *context, int to, int from, size_t bytes, double *seconds)
{
    struct outcome *outcome = context;
    cr_assert(outcome->shares < MOST_SHARES && bytes <= MOST_TIMED_BYTES);
    outcome->to[outcome->shares] = to;
    outcome->from[outcome->shares] = from;
    outcome->timings++;
    *seconds = ordinary_seconds;
    return XYLEM_OK;
}

/* The slow host link's partner is slowed with it. */
static xylem_status give_times(void *context, double *seconds, int count)
{
    struct outcome *outcome = context;
    int in_rack = outcome->network.links_in_rack, first = SLOW_HOST / in_rack * in_rack;
    int partner = first + grade_partner(SLOW_HOST - first, in_rack, outcome->shares);
    for (int link = 0; link < count; link++)
        seconds[link] = count == 1 ? uplink_seconds
                                   : ordinary_seconds * (link == SLOW_HOST || link == partner ? SLOWNESS : 1);
    outcome->numbers_shared += (uint64_t)count;
    outcome->shares++;
    return XYLEM_OK;
}

static struct layout lay_out(struct network network, int rank)
{
    size_t ranks = (size_t)network.ranks;
    int *labels = calloc(ranks, sizeof *labels);
    struct site *sites = calloc(ranks, sizeof *sites);
    char(*names)[NAME_BYTES] = calloc(ranks, sizeof *names);
    cr_assert(labels && sites && names);
    for (int r = 0; r < network.ranks; r++) {
        labels[r] = r;
        snprintf(names[r], sizeof names[r], "%d", r / network.per_address / network.links_in_rack);
        sites[r] = (struct site){names[r], 1};
    }
    struct layout layout;
    cr_assert_eq(layout_create(&layout, rank, network.ranks, labels, network.ranks), XYLEM_OK);
    cr_assert_eq(layout_arrange(&layout, sites), XYLEM_OK);
    free(labels);
    free(sites);
    free(names);
    return layout;
}

static struct outcome survey_as(struct network network, int rank)
{
    struct layout layout = lay_out(network, rank);
    struct surveyed_host *hosts = calloc((size_t)network.ranks, sizeof *hosts);
    cr_assert_not_null(hosts);
    for (int host = 0; host < network.ranks; host++)
        hosts[host].address = hash_number(HASH_START, (uint64_t)(host / network.per_address));
    struct outcome outcome = {.network = network};
    for (int round = 0; round < MOST_SHARES; round++)
        outcome.to[round] = outcome.from[round] = NOBODY;
    blocks_run = 0;
    struct surveyor surveyor = {&outcome, note_partners, give_times};
    cr_assert_eq(survey_run(&surveyor, &layout, MIB, hosts, &outcome.cost), XYLEM_OK);
    outcome.blocks = blocks_run;
    for (int host = 0; host < network.ranks; host++)
        outcome.slow_ranks += hosts[host].slowness != 1;
    outcome.slowness = hosts[(size_t)SLOW_HOST * (size_t)network.per_address].slowness;
    free(hosts);
    layout_destroy(&layout);
    return outcome;
}

static void check_findings(const struct outcome *outcome)
{
    struct network network = outcome->network;
    cr_assert_eq(outcome->slow_ranks, network.per_address);
    cr_assert_eq(outcome->slowness, SLOWNESS);
    int flows = network.ranks > network.per_address * network.links_in_rack ? network.links_in_rack - 1 : 0;
    cr_assert_eq(outcome->cost.uplink_bandwidth, flows * (double)MIB / uplink_seconds);
}

Test(survey, every_rank_is_sent_to_by_the_one_that_it_waits_for)
{
    enum {
        RANKS = 48
    };
    static const struct network networks[] = {{RANKS, 1, 48}, {RANKS, 1, 12}, {RANKS, 2, 8}, {RANKS, 1, 3}};
    for (size_t i = 0; i < LENGTH_OF(networks); i++) {
        struct outcome outcomes[RANKS];
        for (int rank = 0; rank < RANKS; rank++)
            outcomes[rank] = survey_as(networks[i], rank);
        for (int rank = 0; rank < RANKS; rank++) {
            const struct outcome *own = &outcomes[rank];
            check_findings(own);
            cr_assert_eq(own->timings > 0, rank % networks[i].per_address == 0, "rank %d", rank);
            for (int round = 0; round < own->shares; round++)
                cr_assert(own->to[round] == NOBODY || (outcomes[own->to[round]].from[round] == rank &&
                                                       outcomes[own->from[round]].to[round] == rank),
                          "network %zu, rank %d, round %d", i, rank, round);
        }
    }
}

/* Sorting adds a logarithm to the work, which is 1.7 times as large at the larger size. */
static void check_growth(struct network small, struct network large)
{
    struct outcome few = survey_as(small, small.ranks - 2), many = survey_as(large, large.ranks - 2);
    check_findings(&few);
    check_findings(&many);
    cr_assert(many.shares == few.shares && many.timings <= many.shares);
    cr_assert_leq(many.numbers_shared, (uint64_t)many.shares * (uint64_t)large.ranks);
    double each_of_few = (double)few.blocks / small.ranks, each_of_many = (double)many.blocks / large.ranks;
    cr_assert(each_of_few > 1 && each_of_many < 2 * each_of_few, "%.0f blocks a host, and then %.0f",
              each_of_few, each_of_many);
}

Test(survey, finds_a_slow_link_among_100000_hosts_with_work_in_proportion_and_no_more_rounds)
{
    check_growth((struct network){1000, 1, 1000}, (struct network){100000, 1, 100000});
    check_growth((struct network){1000, 1, 500}, (struct network){100000, 1, 50000});
    check_growth((struct network){1000, 1, 10}, (struct network){100000, 1, 10});
}
