/* Cuts a link at every write of a transfer, and then a second link at every step of the recovery. */
#include "ends.h"

#include <criterion/criterion.h>

enum {
    LARGE = 3 * LONGEST_WRITE + 5,
    ACKNOWLEDGED = LONGEST_ORDINARY + 7,
    BUNDLED = 80,
    NEVER = -1
};

static const double link_timeout = 60, mending_seconds = 8;

/* More than a ring of slots, from a sender that leaves as soon as it can. */
static void small_transfers(void)
{
    for (uint64_t tag = 0; tag < 36; tag++) {
        post_both(0, tag, tag % 3 ? 8 : 1000, tag % 4 ? IN_PLACE : LENT);
        channel_flush(ends[0].channel);
    }
    ends[0].leaves_when_done = true;
}

/* With no flush between them, they share slots. */
static void bundled_transfers(void)
{
    for (uint64_t tag = 0; tag < BUNDLED; tag++)
        post_both(tag % 5 == 0, tag, 1 + tag * 37 % 300, tag % 4 ? IN_PLACE : LENT);
}

static void large_transfers(void)
{
    post_both(1, 0, LARGE, IN_PLACE);
    post_both(1, 1, ACKNOWLEDGED, IN_PLACE);
    post_both(1, 2, LONGEST_WRITE + 1, STAGED);
}

/* The last send comes long after its CTS. */
static void transfers_both_ways(void)
{
    post_both(0, 0, ACKNOWLEDGED, LENT);
    post_both(1, 1, LARGE, IN_PLACE);
    post_both(0, 2, 8, IN_PLACE);
    post_both(1, 3, 2000, IN_PLACE);
    post_receive(1, 4, LONGEST_WRITE + 1, IN_PLACE);
    ends_run_for(2);
    post_send(0, 4, LONGEST_WRITE + 1, IN_PLACE);
}

/* The reply does not depend on what it overwrites, so only the order of the sequence protects that. */
static void transfers_in_place(void)
{
    post_both(0, 0, LONGEST_WRITE + 1, IN_PLACE);
    post_receive(1, 1, ACKNOWLEDGED, IN_PLACE);
    post_send(1, 2, ACKNOWLEDGED, IN_PLACE);
    post_exchange_in_place(0, 1, 2, ACKNOWLEDGED);
}

static struct script {
    void (*transfers)(void);
    struct cabling cabling;
    enum cut cuts[2];
    int write, step; /* at which the cuts come; steps count from the first cut */
} script;

static struct outcome {
    int writes, steps, first_cable, cuts;
    uint64_t resent;
    double cut_at;
} outcome;

static void count_step(void)
{
    if (outcome.cuts != 1 || outcome.steps++ != script.step)
        return;
    outcome.cuts++;
    outcome.cut_at = simulated_time;
    /* The best of the others, which is where the recovery goes. */
    cable_cut(outcome.first_cable == 0, script.cuts[1]);
}

static void count_write(int cable)
{
    count_step();
    if (outcome.writes++ != script.write)
        return;
    outcome.cuts++;
    outcome.cut_at = simulated_time;
    cable_cut(outcome.first_cable = cable, script.cuts[0]);
}

static bool counting;

static void before_write(int cable)
{
    if (counting)
        count_write(cable);
}

static bool finishes(void)
{
    double start = simulated_time;
    script.transfers();
    /* With no cable left, the first comes back. */
    while (!ends_finish_within(1) && simulated_time < start + link_timeout / 2 &&
           ends[0].failure.status == XYLEM_OK && ends[1].failure.status == XYLEM_OK)
        if (outcome.cuts == script.cabling.count && simulated_time > outcome.cut_at + mending_seconds)
            cable_mend(outcome.first_cable);
    counting = false;
    before_note = NULL;
    if (!ends_finish_within(1))
        return false;
    cables_release();
    return ends_forget_transfers();
}

static void perform(void)
{
    outcome = (struct outcome){0};
    script.cabling.before_write = before_write;
    script.cabling.before_closed = count_step;
    ends_open(script.cabling, link_timeout);
    ends_await_links((uint64_t)script.cabling.count);
    post_both(0, 0, 8, IN_PLACE); /* so that even a lone link has worked */
    if (!ends_finish_within(1) || !ends_forget_transfers())
        cr_assert_fail("a sound link does not work");
    counting = true;
    before_note = count_step;
    if (!finishes())
        cr_assert_fail(
            "%d cables, like_tcp %d, lateness %d, cut %d at write %d, cut %d at step %d: %zu and %zu "
            "transfers are left; \"%s\", \"%s\"",
            script.cabling.count, script.cabling.like_tcp, script.cabling.lateness, script.cuts[0],
            script.write, script.cuts[1], script.step, ends[0].unfinished, ends[1].unfinished,
            ends[0].failure.text, ends[1].failure.text);
    outcome.resent = ends[0].stats.writes_resent + ends[1].stats.writes_resent;
    ends_close();
}

static void cut_at_every_write(void (*transfers)(void))
{
    unsigned runs = 0, with_losses = 0;
    for (int variant = 0; variant < 2 * 2 * LATENESSES * (CUTS - 1); variant++) {
        script = (struct script){
            transfers,
            {.count = 1 + variant % 2, .like_tcp = variant / 2 % 2, .lateness = variant / 4 % LATENESSES},
            {1 + variant / 4 / LATENESSES},
            .step = NEVER};
        for (perform(); outcome.cuts; script.write++, perform()) {
            runs++;
            with_losses += outcome.resent > 0;
        }
    }
    cr_log_info("%u runs, of which %u sent something again", runs, with_losses);
    cr_expect_gt(with_losses, runs / 2);
}

/* The kinds of cut take turns, since all of their pairs at all of the steps would take minutes. */
static void cut_again_at_every_step(void (*transfers)(void))
{
    unsigned runs = 0, turn = 0;
    for (int variant = 0; variant < 4; variant++) {
        script = (struct script){transfers, .cabling = {.count = 2 + variant % 2, .like_tcp = variant / 2}};
        for (outcome.cuts = 1; outcome.cuts; script.write++) {
            script.cuts[0] = 1 + turn++ % (CUTS - 1);
            script.step = 0;
            do {
                script.cuts[1] = 1 + runs % (CUTS - 1);
                script.cabling.lateness = (runs + runs / (CUTS - 1)) % LATENESSES;
                perform();
                runs++;
                script.step++;
            } while (outcome.cuts == 2);
        }
    }
    cr_log_info("%u runs", runs);
    cr_expect_gt(runs, 10 * turn);
}

Test(one_cut, at_every_write_of_small_transfers)
{
    cut_at_every_write(small_transfers);
}

Test(no_cut, small_transfers_share_writes)
{
    script = (struct script){bundled_transfers, .cabling = {.count = 1}, .write = NEVER, .step = NEVER};
    perform();
    cr_expect_leq(outcome.writes, BUNDLED / 5);
}

Test(one_cut, at_every_write_of_bundled_transfers)
{
    cut_at_every_write(bundled_transfers);
}

Test(one_cut, at_every_write_of_large_transfers)
{
    cut_at_every_write(large_transfers);
}

Test(one_cut, at_every_write_of_transfers_both_ways)
{
    cut_at_every_write(transfers_both_ways);
}

Test(one_cut, at_every_write_of_an_exchange_in_place)
{
    cut_at_every_write(transfers_in_place);
}

Test(two_cuts, at_every_step_of_the_recovery_of_small_transfers)
{
    cut_again_at_every_step(small_transfers);
}

Test(two_cuts, at_every_step_of_the_recovery_of_large_transfers)
{
    cut_again_at_every_step(large_transfers);
}

Test(two_cuts, at_every_step_of_the_recovery_of_transfers_both_ways)
{
    cut_again_at_every_step(transfers_both_ways);
}
