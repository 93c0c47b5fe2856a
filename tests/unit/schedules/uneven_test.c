/* Rings and trees on racks and slow hosts: what crosses each link, and what the model makes of it. */
#include "algorithms/shapes.h"
#include "checker.h"
#include "tuning/grades.h"
#include "tuning/model.h"
#include "util/numbers.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

enum {
    SEEDS = 600,
    HOSTS = 8
};

Test(uneven, every_form_is_sound)
{
    unsigned seed = 0;
    for (const struct form *const *form = forms; (*form)->operation != OPERATION_SEND; form++)
        for (int ranks = 2; ranks <= 24; ranks++) {
            seed++;
            struct verdict verdict = check_schedules(&(struct scenario){
                .collective = &as_documented,
                .generate = (*form)->generate,
                .call = {(*form)->operation, XYLEM_FLOAT32, .count = 1000 + seed, .in_place = seed % 3 == 0,
                         .root = operations[(*form)->operation].rooted ? (int)seed % ranks : 0},
                .ranks = ranks,
                .slices = 2,
                .placement = HOST_EACH + seed % (PLACEMENT_COUNT - HOST_EACH),
                .sites_seed = seed});
            cr_assert_eq(verdict.fault, FAULT_NONE, "seed %u: %s", seed, verdict.text);
            cr_assert(verdict.in_rank_order || !(*form)->in_rank_order);
        }
}

static bool lies_within(const char *location, const char *group, size_t length)
{
    return strncmp(location, group, length) == 0 && (location[length] == '/' || !location[length]);
}

static void check_crossings(struct layout layout, const bool *inside, unsigned seed)
{
    int leaving = 0, entering[2] = {0}, branching[2] = {0};
    for (layout.rank = 0; layout.rank < layout.size; layout.rank++) {
        leaving += inside[layout.rank] && !inside[ring_of(&layout).next];
        for (int tree = 0; tree < 2 && layout.branches; tree++) {
            int parent = binary_family(&layout, tree).parent;
            entering[tree] += inside[layout.rank] && (parent == NOBODY || !inside[parent]);
            branching[tree] += !inside[layout.rank] && parent != NOBODY && inside[parent];
        }
    }
    cr_assert_leq(leaving, 1, "seed %u", seed);
    for (int tree = 0; tree < 2; tree++)
        cr_assert(entering[tree] <= 1 && branching[tree] <= 2, "seed %u", seed);
}

Test(uneven, a_ring_leaves_every_group_once_and_a_tree_enters_it_once)
{
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        struct site sites[MOST_RANKS];
        struct layout layout = lay_out_ranks(seed % PLACEMENT_COUNT, 2 + (int)(seed * 7 % 41));
        scatter_sites(&layout, seed, sites);
        for (int named = 0; named < layout.size; named++) {
            bool inside[MOST_RANKS];
            const char *group = sites[named].location;
            for (size_t length = 1; length <= strlen(group); length++) {
                for (int rank = 0; rank < layout.size; rank++)
                    inside[rank] = lies_within(sites[rank].location, group, length);
                check_crossings(layout, inside, seed);
            }
            for (int rank = 0; rank < layout.size; rank++)
                inside[rank] = layout.host_of[rank] == layout.host_of[named];
            check_crossings(layout, inside, seed);
        }
        cr_assert_leq(layout.tree_loads[1].depth, 2 * log2_up((uint64_t)layout.size) + 2, "seed %u", seed);
        layout_destroy(&layout);
    }
}

/* A letter of `racks` is a host's location, and a digit of `slowness` its link's. */
static struct layout cluster(const char *racks, const char *slowness)
{
    char names[MOST_RANKS][2] = {0};
    struct site sites[MOST_RANKS];
    struct layout layout = lay_out_ranks(HOST_EACH, (int)strlen(racks));
    for (int rank = 0; rank < layout.size; rank++) {
        names[rank][0] = racks[rank];
        sites[rank] = (struct site){names[rank], slowness[rank] - '0'};
    }
    cr_assert_eq(layout_arrange(&layout, sites), XYLEM_OK);
    return layout;
}

Test(uneven, locations_that_group_nothing_change_nothing)
{
    static const char *const cases[][2] = {{"hgfedcba", "11111111"}, {"aaaaaaaa", "44444444"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        struct layout layout = cluster(cases[i][0], cases[i][1]);
        cr_expect(layout.racks == 1 && !layout.branches);
        for (int rank = 0; rank < HOSTS; rank++)
            cr_expect_eq(layout.position_of[rank], rank);
        layout_destroy(&layout);
    }
}

Test(uneven, up_to_half_of_the_hosts_are_leaves_of_both_trees_if_they_are_slow)
{
    for (unsigned slow = 1; slow < 1U << HOSTS; slow++) {
        char slowness[HOSTS];
        for (int rank = 0; rank < HOSTS; rank++)
            slowness[rank] = slow >> rank & 1 ? '4' : '1';
        struct layout layout = cluster("aaaaaaaa", slowness);
        for (layout.rank = 0; layout.rank < HOSTS && __builtin_popcount(slow) <= HOSTS / 2; layout.rank++)
            for (int tree = 0; tree < 2 && slowness[layout.rank] == '4'; tree++)
                cr_assert_eq(binary_family(&layout, tree).child_count, 0, "%.8s", slowness);
        layout_destroy(&layout);
    }
}

static void check_choice(struct layout layout, double uplink_bandwidth, double gain_over_ring)
{
    struct model model = {
        .scale = scale_of(&layout),
        .local = shared_memory_cost,
        .network = {20e-6, .overhead = 20e-6, .bandwidth = 25e6, .uplink_bandwidth = uplink_bandwidth},
        .crowding = 1};
    struct call call = {OPERATION_ALLREDUCE, XYLEM_FLOAT32, .count = MIB};
    struct estimate chosen = model_choose(&model, &call);
    cr_expect_gt(model_estimate(&model, &ring_allreduce, &call).seconds / chosen.seconds, gain_over_ring);
    model.reproducible = true;
    cr_expect(model_choose(&model, &call).form->in_rank_order);
    layout_destroy(&layout);
}

Test(uneven, auto_sends_the_message_once_through_a_slow_link_or_a_thin_uplink)
{
    check_choice(cluster("aaaaaaaa", "11114111"), 0, 1.5);
    check_choice(cluster("abababab", "11111111"), 6e6, 1.5);
}

Test(grades, partners_are_mutual_and_every_link_meets_two_in_three_rounds)
{
    for (int count = 3; count <= 40; count++)
        for (int index = 0; index < count; index++) {
            uint64_t met = 0;
            for (int round = 0; round < 3; round++) {
                int partner = grade_partner(index, count, round);
                cr_assert(partner >= 0 && partner < count && grade_partner(partner, count, round) == index);
                met |= (uint64_t)(partner != index) << partner;
            }
            cr_assert_geq(__builtin_popcountll(met), 2, "%d of %d", index, count);
        }
}

Test(grades, the_margin_widens_with_the_noise)
{
    static const double milliseconds[][3] = {{12, 10, 40}, {0},          {41, 42, 40}, {3, 11, 12},
                                             {11, 10, 11}, {17, 30, 25}, {11, 11, 41}};
    struct times links[LENGTH_OF(milliseconds)] = {0};
    double spare[LENGTH_OF(links)];
    for (size_t link = 0; link < LENGTH_OF(links); link++)
        for (int round = 0; round < 3 && milliseconds[link][0] > 0; round++)
            times_add(&links[link], milliseconds[link][round] / 1000);
    struct standard quiet = grade_standard(links, LENGTH_OF(links), spare), noisy = {0.010, 0.015};
    cr_expect(quiet.best == 0.010 && quiet.median == 0.011, "one lucky time sets no standard");
    cr_expect(grade_slowness(0.017, quiet) == 1 && grade_slowness(0, quiet) == 1);
    cr_expect(grade_slowness(0.039, quiet) == 4 && grade_slowness(0.041, quiet) == 4);
    cr_expect(grade_is_suspect(0.025, noisy) && grade_slowness(0.025, noisy) == 1);
    cr_expect_eq(grade_slowness(0.04, noisy), 4);
    cr_expect_eq(grade_slowness(0.02, (struct standard){0.01, 0.0101}), 2);
    cr_expect_not(grade_is_suspect(0.0015, (struct standard){0.0003, 0.0003}));
}

Test(grades, a_lag_that_the_scheduler_could_cause_leaves_a_doubt)
{
    struct standard brief = {0.004, 0.0042};
    cr_expect(grade_slowness(0.008, brief) == 2 && grade_is_doubtful(0.008, brief));
    cr_expect_not(grade_is_doubtful(0.005, brief) || grade_is_doubtful(0.016, brief));
    cr_expect(grade_is_doubtful(0.025, (struct standard){0.010, 0.015}));
}
