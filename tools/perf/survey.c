/* Pairs hosts into rounds, and judges their links by the rule that the library uses at start-up. */
#include "survey.h"

#include "tuning/grades.h"

#include <math.h>
#include <stdlib.h>

/* A path over several switches may take three times as long as one within a rack. */
static const double late_factor = 4;

int round_count(int hosts)
{
    return hosts % 2 ? hosts : hosts - 1;
}

/* Two hosts meet when their numbers sum to twice the round's number. That leaves one host without a partner.
 * If the count of hosts is even, it meets the last host, which stands outside the circle. */
int partner_in_round(int hosts, int round, int host)
{
    int circle = round_count(hosts);

    if (host == circle)
        return round;
    if (host == round)
        return hosts - 1 == circle ? circle : host;
    return (2 * round - host + circle) % circle;
}

enum figure {
    SENDING,
    RECEIVING,
    LATENCY
};

/* Returns the figure at index `n`, in ascending order, among those of the host's links. */
static double nth_figure(const struct survey *survey, int host, enum figure figure, int n, double *scratch)
{
    int count = 0;

    for (int peer = 0; peer < survey->host_count; peer++) {
        const struct link *link =
            figure == RECEIVING ? survey_link(survey, peer, host) : survey_link(survey, host, peer);
        if (peer != host)
            scratch[count++] = figure == LATENCY ? link->latency : link->bandwidth;
    }
    return grade_nth_smallest(scratch, count, n);
}

/* A slow host drags down one link of every other host, so each host is represented by its best link. The
 * rule compares times, so a bandwidth goes in as the time for one byte. */
static void find_usual(struct survey *survey, double *bests, double *scratch)
{
    int hosts = survey->host_count;

    for (int host = 0; host < hosts; host++)
        bests[host] = 1 / nth_figure(survey, host, SENDING, hosts - 2, scratch);
    survey->usual_bandwidth = 1 / grade_ordinary(bests, hosts);
    for (int host = 0; host < hosts; host++)
        bests[host] = nth_figure(survey, host, LATENCY, 0, scratch);
    survey->usual_latency = grade_ordinary(bests, hosts);
}

bool link_is_slow(const struct survey *survey, int from, int to)
{
    return from != to &&
           grade_is_slow(1 / survey_link(survey, from, to)->bandwidth, 1 / survey->usual_bandwidth);
}

bool link_is_late(const struct survey *survey, int from, int to)
{
    return from != to && survey_link(survey, from, to)->latency > late_factor * survey->usual_latency;
}

static void judge_host(struct survey *survey, int index, double *scratch)
{
    struct host *host = &survey->hosts[index];
    int peers = survey->host_count - 1;

    host->sends = nth_figure(survey, index, SENDING, peers / 2, scratch);
    host->receives = nth_figure(survey, index, RECEIVING, peers / 2, scratch);
    host->latency = nth_figure(survey, index, LATENCY, (peers - 1) / 2, scratch);
    /* If there are only two hosts, either may be to blame, so neither is named. */
    host->sends_slowly = host->receives_slowly = host->late = peers > 1;
    host->marked_links = 0;
    for (int peer = 0; peer < survey->host_count; peer++) {
        if (peer == index)
            continue;
        bool out = link_is_slow(survey, index, peer), in = link_is_slow(survey, peer, index);
        bool late = link_is_late(survey, index, peer);
        host->sends_slowly &= out;
        host->receives_slowly &= in;
        host->late &= late;
        host->marked_links += out || in || late;
    }
}

static void settle_latencies(struct survey *survey)
{
    for (int from = 0; from < survey->host_count; from++) {
        for (int to = 0; to < from; to++) {
            struct link *there = survey_link(survey, from, to), *back = survey_link(survey, to, from);
            there->latency = back->latency = fmin(there->latency, back->latency);
        }
    }
}

bool survey_judge(struct survey *survey)
{
    double *scratch = calloc(2 * (size_t)survey->host_count, sizeof *scratch);

    if (!scratch)
        return false;
    settle_latencies(survey);
    find_usual(survey, scratch + survey->host_count, scratch);
    for (int host = 0; host < survey->host_count; host++)
        judge_host(survey, host, scratch);
    free(scratch);
    return true;
}

bool link_alone_is_slow(const struct survey *survey, int from, int to)
{
    return link_is_slow(survey, from, to) && !survey->hosts[from].sends_slowly &&
           !survey->hosts[to].receives_slowly;
}

bool link_alone_is_late(const struct survey *survey, int from, int to)
{
    return from < to && link_is_late(survey, from, to) && !survey->hosts[from].late &&
           !survey->hosts[to].late;
}

bool survey_is_even(const struct survey *survey)
{
    for (int host = 0; host < survey->host_count; host++) {
        if (survey->hosts[host].marked_links > 0)
            return false;
    }
    return true;
}
