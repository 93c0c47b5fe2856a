/* What a shrink costs a process in a large job, in bytes and connections.
 *
 * Scenes that last for silences have fewer ranks, unless CROWD_RANKS gives a size for all. At 100,000 ranks
 * they need many gigabytes, so choose one with --filter. */
#include "crowd.h"

#include "control/agreement_tree.h"
#include "util/numbers.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum {
    MANY_RANKS = 100000,
    FEWER_RANKS = 3000,
    HOST_RANKS = 8,
    RACK_RANKS = 256,
    MOST_CONNECTIONS = 100,
    MOST_IDLE_BYTES = 160, /* in a message; at that, an hour's wait is within MOST_BYTES */
    MOST_BYTES = 100 * 1000 * 1000
};

/* The time in which all is decided if no rank is waited for, and that a detour and a poll or two may add. */
static const double moment = 0.5, detour = 1.5;

static int size_or(int usual)
{
    const char *text = getenv("CROWD_RANKS");
    return text ? (int)strtol(text, NULL, 10) : usual;
}

static int count_lots(struct scene scene, enum lot lot)
{
    int count = 0;
    for (int rank = 0; rank < scene.size; rank++)
        count += scene.lot_of(rank, scene.size) == lot;
    return count;
}

static struct bill expect_survivors(struct scene scene, int survivors, double seconds)
{
    struct bill bill = crowd_run(scene);
    cr_log_info("%s, %d ranks: %.2f s, %ld messages; at most %zu bytes sent, %zu in a message, %d further "
                "contacts, %d connections",
                scene.name, scene.size, bill.decided_at, bill.messages, bill.bytes_sent, bill.longest_message,
                bill.further_contacts, bill.connections);
    cr_expect_eq(bill.survivors, survivors, "%d survivors, not %d", bill.survivors, survivors);
    cr_expect_eq(bill.outcomes[AGREEMENT_SURVIVED], survivors);
    cr_expect_leq(bill.decided_at, seconds, "the simulated clock shows %.2f s", bill.decided_at);
    cr_expect_leq(bill.bytes_sent, MOST_BYTES);
    cr_expect_leq(bill.longest_message, AGREEMENT_MOST_BYTES);
    cr_expect_leq(bill.longest_idle_message, MOST_IDLE_BYTES, "%zu bytes", bill.longest_idle_message);
    cr_expect_leq(bill.connections, MOST_CONNECTIONS, "%d connections", bill.connections);
    return bill;
}

static struct bill expect_the_sound_go_on(const char *name, int size, enum lot (*lot_of)(int, int),
                                          double seconds)
{
    struct scene scene = {name, size, lot_of, {0}};
    return expect_survivors(scene, count_lots(scene, LOT_SOUND), seconds);
}

static int top_relay(int size)
{
    struct span all = {1, size};
    return tree_head(tree_branch(all, tree_branch_count(all, AGREEMENT_FAN_OUT), 1));
}

/* One of the root's own, and one a level further down in another branch. */
static bool is_chosen_relay(int rank, int size)
{
    return rank == top_relay(size) || rank == size - 2;
}

static bool is_drawn(int rank, unsigned one_in)
{
    return (hash_number(HASH_START, (uint64_t)rank) >> 20) % one_in == 0;
}

static enum lot nobody_lost(int rank, int size)
{
    (void)rank, (void)size;
    return LOT_SOUND;
}

static enum lot dead_leader_and_relays(int rank, int size)
{
    return rank == 0 || is_chosen_relay(rank, size) ? LOT_DEAD : LOT_SOUND;
}

Test(growth, the_loss_of_the_leader_and_two_relays_costs_a_large_job_little_more_than_a_small_one)
{
    const char *name = "rank 0 and two relays die";
    struct bill small = expect_the_sound_go_on(name, 1000, dead_leader_and_relays, moment);
    struct bill large = expect_the_sound_go_on(name, size_or(MANY_RANKS), dead_leader_and_relays, moment);
    cr_expect_leq(large.bytes_sent, 4 * small.bytes_sent);
    cr_expect_leq(large.further_contacts, 28);
}

static enum lot doomed_leader(int rank, int size)
{
    (void)size;
    return rank == 0 ? LOT_DOOMED : LOT_SOUND;
}

Test(growth, a_leader_that_dies_as_it_proposes_is_replaced)
{
    expect_the_sound_go_on("rank 0 dies as it proposes", size_or(FEWER_RANKS), doomed_leader, moment);
}

static enum lot scattered_deaths(int rank, int size)
{
    return is_drawn(rank, (unsigned)size / 100) ? LOT_DEAD : LOT_SOUND;
}

Test(growth, scattered_deaths_cost_nobody_else)
{
    expect_the_sound_go_on("about 100 ranks die", size_or(FEWER_RANKS), scattered_deaths, moment);
}

static enum lot stopped_relays(int rank, int size)
{
    return is_chosen_relay(rank, size) ? LOT_STOPPED : LOT_SOUND;
}

Test(growth, stopped_relays_cost_one_silence)
{
    expect_the_sound_go_on("two relays stop", size_or(FEWER_RANKS), stopped_relays, crowd_silence + detour);
}

static enum lot stopped_first_rack(int rank, int size)
{
    (void)size;
    return rank < RACK_RANKS ? LOT_STOPPED : LOT_SOUND;
}

Test(growth, a_silent_rack_with_the_leader_costs_one_silence)
{
    expect_the_sound_go_on("the first 256 ranks stop", size_or(FEWER_RANKS), stopped_first_rack,
                           crowd_silence + detour);
}

static enum lot scattered_stops(int rank, int size)
{
    (void)size;
    return is_drawn(rank, 10) ? LOT_STOPPED : LOT_SOUND;
}

Test(growth, scattered_silent_ranks_cost_one_silence)
{
    expect_the_sound_go_on("a tenth of the ranks stop", size_or(FEWER_RANKS), scattered_stops,
                           crowd_silence + 2 * detour);
}

static enum lot late_leader_and_relays(int rank, int size)
{
    return rank == 0 || is_chosen_relay(rank, size) ? LOT_LATE : LOT_SOUND;
}

Test(growth, late_ranks_relay_and_are_left_out_when_patience_ends)
{
    struct bill bill = expect_the_sound_go_on("rank 0 and two relays never join", size_or(FEWER_RANKS),
                                              late_leader_and_relays, crowd_patience + detour);
    cr_expect_geq(bill.decided_at, crowd_patience);
}

static enum lot first_two_fifths_cut_off(int rank, int size)
{
    return rank < size / 5 * 2 ? LOT_BEYOND : LOT_SOUND;
}

static enum lot host_cut_off(int rank, int size)
{
    return rank / HOST_RANKS == top_relay(size) / HOST_RANKS ? LOT_BEYOND : LOT_SOUND;
}

static enum lot rack_cut_off(int rank, int size)
{
    return rank / RACK_RANKS == size / 3 / RACK_RANKS ? LOT_BEYOND : LOT_SOUND;
}

Test(growth, neither_side_of_a_partition_calls_the_whole_job)
{
    int size = size_or(FEWER_RANKS);
    struct scene scenes[] = {{"a host is cut off", size, host_cut_off, {0}},
                             {"a rack is cut off", size, rack_cut_off, {0}},
                             {"two fifths are cut off", size, first_two_fifths_cut_off, {0}}};
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        struct bill bill =
            expect_survivors(scenes[i], count_lots(scenes[i], LOT_SOUND), crowd_silence + 2 * detour);
        cr_expect_eq(bill.outcomes[AGREEMENT_EXPIRED], count_lots(scenes[i], LOT_BEYOND));
    }
}

static enum lot most_have_left(int rank, int size)
{
    return rank > size / 3 || is_drawn(rank, 50) ? LOT_LEFT : LOT_SOUND;
}

Test(growth, all_fail_at_once_if_too_many_have_left)
{
    struct scene scene = {"two thirds have left", size_or(FEWER_RANKS), most_have_left, {0}};
    struct bill bill = expect_survivors(scene, 0, detour);
    cr_expect_eq(bill.outcomes[AGREEMENT_DESERTED], count_lots(scene, LOT_SOUND));
}

Test(growth, a_cut_between_two_leaves_reaches_the_leader)
{
    int size = size_or(FEWER_RANKS);
    struct scene scene = {
        "two neighbours are cut apart", size, nobody_lost, {size / 3, size / 3 + RACK_RANKS}};
    struct bill bill = expect_survivors(scene, size - 1, crowd_silence + detour);
    cr_expect_eq(bill.outcomes[AGREEMENT_DROPPED], 1);
}
