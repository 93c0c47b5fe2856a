/* When a link is given up, tried again and taken back, on the simulated clock. */
#include "ends.h"

#include <criterion/criterion.h>
#include <string.h>

enum {
    LARGE = 4 * LONGEST_WRITE
};

static const double link_timeout = 60;

TestSuite(timing, .fini = ends_close);

static void open_cables(int count)
{
    ends_open((struct cabling){.count = count, .like_tcp = true}, link_timeout);
    ends_await_links((uint64_t)count);
}

static void exchange_within(double seconds)
{
    for (uint64_t tag = 0; tag < 4; tag++)
        post_both((int)tag % 2, tag, LARGE, IN_PLACE);
    cr_assert(ends_finish_within(seconds), "%s%s", ends[0].failure.text, ends[1].failure.text);
    cr_assert(ends_forget_transfers());
}

static const char *first_failure(void)
{
    const struct channel_failure *failure = &ends[ends[0].failure.status == XYLEM_OK].failure;
    cr_assert_eq(failure->status, XYLEM_ERR_TRANSPORT);
    return failure->text;
}

Test(timing, a_job_that_moves_sends_no_notes_and_one_that_waits_sends_a_few)
{
    open_cables(2);
    ends_run_for(1);
    size_t notes = ends[0].notes_sent + ends[1].notes_sent;
    for (int i = 0; i < 100; i++) {
        exchange_within(0.1);
        ends_run_for(0.3);
    }
    cr_expect_eq(ends[0].notes_sent + ends[1].notes_sent, notes);
    post_receive(0, 0, 8, IN_PLACE);
    ends_run_for(100);
    cr_expect_leq(ends[0].notes_sent + ends[1].notes_sent, notes + 4);
    cr_expect(!channel_has_work(ends[0].channel) && !channel_has_work(ends[1].channel));
}

Test(timing, a_message_that_is_lost_long_after_its_receiver_began_to_wait_is_found_by_its_sender)
{
    open_cables(2);
    post_receive(0, 0, 8, IN_PLACE);
    ends_run_for(100);
    cable_cut(0, CUT_SILENT);
    post_send(1, 0, 8, IN_PLACE);
    cr_expect(ends_finish_within(2));
}

Test(timing, a_silent_link_is_found_in_2_s_and_carries_data_within_10_s_of_its_mending)
{
    open_cables(2);
    for (unsigned round = 0; round < 24; round++) {
        int cable = (int)round % 2;
        cable_cut(cable, 1 + round / 2 % (CUTS - 1));
        exchange_within(2);
        ends_run_for(100 + round * 0.3);
        cr_assert(ends[0].stats.links == 1 && ends[0].stats.links_down == 1, "round %u", round);
        cable_mend(cable);
        ends_run_for(8);
        unsigned carried = cables[cable].data_writes;
        exchange_within(0.1);
        cr_assert_gt(cables[cable].data_writes, carried);
        for (const struct end *end = ends; end < ends + 2; end++)
            cr_assert(end->news_of_down == round + 1 && end->stats.link_failures == round + 1 &&
                      end->stats.link_returns == round + 1 && end->stats.links_down == 0);
    }
}

Test(timing, a_link_that_flaps_is_tried_less_and_less_often_until_it_has_been_steady)
{
    open_cables(2);
    double pauses[8];
    for (size_t flap = 0; flap < 8; flap++) {
        if (flap == 7)
            ends_run_for(61);
        cable_cut(1, CUT_LOUD);
        cable_mend(1);
        exchange_within(0.5);
        double failed_at = simulated_time;
        while (ends[0].stats.link_returns == flap && simulated_time < failed_at + 100)
            ends_run_for(0.1);
        pauses[flap] = simulated_time - failed_at;
    }
    for (size_t flap = 4; flap < 7; flap++)
        cr_expect_gt(pauses[flap], 1.5 * pauses[flap - 1]);
    cr_expect(pauses[0] < 1 && pauses[6] > 10 && pauses[7] < 1);
}

Test(timing, the_only_link_may_be_out_for_nearly_the_link_timeout_again_and_again)
{
    open_cables(1);
    exchange_within(0.1);
    for (enum cut cut = CUT_SILENT; cut < CUTS; cut++) {
        cable_cut(0, cut);
        post_both(0, 0, LARGE, IN_PLACE);
        cr_assert(!ends_finish_within(link_timeout - 0.5));
        cable_mend(0);
        cr_assert(ends_finish_within(10), "cut %d: %s%s", cut, ends[0].failure.text, ends[1].failure.text);
        cr_assert(ends_forget_transfers());
        ends_run_for(1);
    }
}

Test(timing, a_longer_outage_fails_with_its_cause)
{
    open_cables(1);
    exchange_within(0.1);
    cable_cut(0, CUT_LOUD);
    post_both(0, 0, LARGE, IN_PLACE);
    double start = simulated_time;
    cr_assert(!ends_finish_within(2 * link_timeout));
    cr_expect(simulated_time > start + link_timeout && simulated_time < start + link_timeout + 8);
    cr_expect(strstr(first_failure(), "from cable0 to its cable0: the cable was pulled") &&
                  strstr(first_failure(), "XYLEM_LINK_TIMEOUT"),
              "%s", first_failure());
}

Test(timing, an_outage_that_no_transfer_waits_for_does_not_count)
{
    open_cables(1);
    exchange_within(0.1);
    cable_cut(0, CUT_LOUD);
    post_both(0, 0, 8, IN_PLACE);
    ends_run_for(1);
    cable_mend(0);
    cr_assert(ends_finish_within(10) && ends_forget_transfers());
    cable_cut(0, CUT_LOUD);
    ends[0].is_awake = true;
    ends_run_for(5 * link_timeout);
    cr_assert_eq(ends[0].stats.links_down, 1);
    cable_mend(0);
    exchange_within(10);
}

Test(timing, a_link_that_never_worked_fails_at_once)
{
    open_cables(1);
    cable_cut(0, CUT_LOUD);
    post_both(0, 0, 8, IN_PLACE);
    double start = simulated_time;
    cr_assert(!ends_finish_within(link_timeout));
    cr_expect(simulated_time < start + 1 && strstr(first_failure(), "the cable was pulled"));
}

Test(timing, a_peer_that_is_stopped_costs_no_link)
{
    open_cables(2);
    ends[1].is_stopped = true;
    for (uint64_t tag = 0; tag < 40; tag++)
        post_both(0, tag, 1000, IN_PLACE);
    ends_run_for(5 * link_timeout);
    ends[1].is_stopped = false;
    cr_assert(ends_finish_within(1));
    cr_expect_eq(ends[0].stats.link_failures + ends[1].stats.link_failures, 0);
}

Test(timing, links_that_are_only_slow_still_deliver)
{
    ends_open((struct cabling){.count = 2, .like_tcp = true, .seconds_for_a_write = 3}, link_timeout);
    ends_await_links(2);
    exchange_within(120);
    uint64_t failures = ends[0].stats.link_failures;
    exchange_within(120);
    cr_expect_leq(failures, 6);
    cr_expect_eq(ends[0].stats.link_failures, failures);
}

Test(timing, short_outages_that_are_far_apart_are_all_found_as_quickly)
{
    open_cables(2);
    for (int outage = 0; outage < 8; outage++) {
        cable_cut(0, CUT_SILENT);
        exchange_within(2);
        cable_mend(0);
        ends_run_for(100);
    }
    cr_expect_eq(ends[0].stats.link_returns, 8);
}

Test(timing, a_link_that_is_still_being_tried_does_not_delay_leaving)
{
    open_cables(2);
    cable_cut(1, CUT_SILENT);
    exchange_within(2);
    ends_run_for(1);
    ends[0].leaves_when_done = ends[0].is_awake = true;
    cr_expect(ends_finish_within(0.5));
}
