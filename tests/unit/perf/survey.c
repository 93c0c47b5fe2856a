/* Tests the rounds of `xylem-perf links`, its marks and its table, on figures made up for the purpose. */
#include "links.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_HOSTS = 300
};

static struct host hosts[MOST_HOSTS];
static struct link links[MOST_HOSTS * MOST_HOSTS];
static struct identity identities[MOST_HOSTS];
static struct survey survey = {.hosts = hosts, .links = links};
static char text[1 << 16];

/* 100 Gbit/s and 2 us, with each link up to a tenth worse. */
static void make_even(int count)
{
    survey.host_count = count;
    for (int from = 0; from < count; from++) {
        hosts[from].rank = from;
        snprintf(identities[from].host, HOST_BYTES, "node%d", from);
        for (int to = 0; to < count; to++) {
            double noise = 1 + (from * 7 + to * 3) % 11 / 100.0;
            *survey_link(&survey, from, to) = (struct link){12.5e9 / noise, 2e-6 * noise, "verbs"};
        }
    }
}

static void slow_down(int host, double sending, double receiving)
{
    for (int peer = 0; peer < survey.host_count; peer++) {
        survey_link(&survey, host, peer)->bandwidth *= sending;
        survey_link(&survey, peer, host)->bandwidth *= receiving;
    }
}

static void delay(int a, int b)
{
    survey_link(&survey, a, b)->latency = survey_link(&survey, b, a)->latency = 50e-6;
}

static void judge(void)
{
    cr_assert(survey_judge(&survey));
    FILE *file = fmemopen(text, sizeof text, "w");
    links_table(file, &survey, identities);
    cr_assert_eq(fclose(file), 0);
}

static int times_said(const char *words)
{
    int count = 0;
    for (const char *at = text; (at = strstr(at, words)); at++)
        count++;
    return count;
}

Test(rounds, every_two_hosts_meet_once_and_none_meets_two_at_a_time)
{
    for (int count = 2; count <= 33; count++) {
        cr_assert_leq(round_count(count), count);
        for (int host = 0; host < count; host++) {
            int meetings[33] = {0};
            for (int round = 0; round < round_count(count); round++) {
                int partner = partner_in_round(count, round, host);
                cr_assert(partner >= 0 && partner < count);
                cr_assert_eq(partner_in_round(count, round, partner), host);
                meetings[partner]++;
            }
            for (int peer = 0; peer < count; peer++)
                cr_assert(peer == host || meetings[peer] == 1, "%d and %d of %d", host, peer, count);
        }
    }
}

Test(marks, noise_gets_none)
{
    for (int count = 2; count <= 20; count++) {
        make_even(count);
        judge();
        cr_assert(survey_is_even(&survey));
        cr_assert(times_said("None is slow") == 1 && times_said("SLOW") + times_said("LATE") == 0);
    }
}

Test(marks, one_direction_at_half_rate_is_marked_and_blames_no_host)
{
    for (int count = 2; count <= 20; count++) {
        make_even(count);
        survey_link(&survey, 1, 0)->bandwidth = 6.25e9;
        judge();
        cr_assert(!survey_is_even(&survey) && !link_is_slow(&survey, 0, 1));
        cr_assert_eq(times_said("SLOW"), 1, "%s", text);
        cr_assert_eq(times_said("SLOW link from host 1 (node1) to host 0 (node0): 50.0 Gbit/s"), 1);
        cr_assert_eq(times_said(" 50.0*"), count <= 12);
    }
}

Test(marks, a_slow_host_is_named_in_place_of_its_links_even_when_they_are_most_of_all)
{
    for (int count = 3; count <= 20; count++) {
        make_even(count);
        slow_down(2, 0.5, 0.5);
        judge();
        cr_assert_eq(times_said("SLOW"), 1, "%s", text);
        cr_assert_eq(times_said("SLOW host 2 (node2): every link to and from it"), 1);
        cr_assert(hosts[2].marked_links == count - 1 && hosts[0].marked_links == 1);
    }
}

Test(marks, a_host_may_be_slow_in_one_direction)
{
    make_even(6);
    slow_down(1, 0.25, 1);
    slow_down(4, 1, 0.25);
    judge();
    cr_assert_eq(times_said("SLOW"), 2, "%s", text);
    cr_assert_eq(times_said("host 1 (node1): every link from it"), 1);
    cr_assert_eq(times_said("host 4 (node4): every link to it"), 1);
}

Test(marks, neither_many_slow_hosts_nor_a_quick_pair_move_the_usual_figure)
{
    make_even(16);
    for (int host = 0; host < 9; host++)
        slow_down(host, 0.25, 0.25);
    survey_link(&survey, 14, 15)->bandwidth = survey_link(&survey, 15, 14)->bandwidth = 50e9;
    judge();
    cr_assert(times_said("SLOW") == 9 && times_said("SLOW host") == 9, "%s", text);
}

Test(marks, latency_marks_a_pair_once_or_a_host_and_needs_both_ends_to_see_it)
{
    make_even(6);
    delay(0, 1);
    for (int peer = 0; peer < 5; peer++)
        delay(5, peer);
    survey_link(&survey, 2, 3)->latency = 1;
    judge();
    cr_assert(times_said("LATE") == 2 && times_said("SLOW") == 0, "%s", text);
    cr_assert(times_said("LATE host 5") == 1 && times_said("LATE link from host 0 (node0) to host 1") == 1);
}

Test(table, late_links_do_not_crowd_out_a_slow_one)
{
    make_even(40);
    for (int host = 0; host < 30; host++)
        delay(host, host + 1);
    survey_link(&survey, 39, 35)->bandwidth /= 2;
    judge();
    cr_assert(times_said("SLOW link from host 39 ") == 1 && times_said("LATE link") == 19, "%s", text);
}

Test(table, hundreds_of_hosts_take_a_line_each_and_the_worst_links_come_first)
{
    make_even(MOST_HOSTS);
    slow_down(7, 0.1, 0.1);
    for (int i = 0; i < 50; i++)
        survey_link(&survey, 100 + i, 200 + i)->bandwidth = 6e9 - i * 1e8;
    judge();
    cr_assert_lt(times_said("\n"), MOST_HOSTS + 30);
    cr_assert(times_said("SLOW host") == 1 && times_said("SLOW link") == 20 &&
              times_said("and 30 more") == 1);
    cr_assert_eq(strstr(text, "SLOW link"), strstr(text, "SLOW link from host 149 "));
    cr_assert(times_said("from host 130 ") == 1 && times_said("from host 129 ") == 0);
}
