/* Times each host's link, in pairs within a rack, and then the racks' uplinks. A rank has a few partners, and
 * the rounds are few, however large the job. */
#include "tuning/survey.h"

#include "tuning/grades.h"
#include "util/log.h"
#include "util/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_ROUNDS = 3, /* enough for each of three hosts to meet both others */
    RETRY_GROWTH = 4,
    UPLINK_TRIES = 2
};

/* A host's way to the network. One rank times it for all that share it. */
struct host_link {
    int rank, rack;
    double slowness;
};

struct address_of_host {
    uint64_t address;
    int host;
};

struct survey {
    const struct surveyor *surveyor;
    const struct layout *layout;
    size_t bytes;
    struct host_link *host_links; /* those of one rack are adjacent */
    struct times *times;          /* by host link */
    double *seconds;              /* by host link */
    int host_link_count, suspect_count, doubtful_count, slow_count;
    int *host_link_of; /* by host */
    int own;           /* the host link that this rank times, or NOBODY */
    struct standard standard;
};

static int by_address_then_host(const void *left, const void *right)
{
    const struct address_of_host *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return a->host - b->host;
}

/* `sorted` has room for the hosts. */
static void find_host_links(struct survey *survey, const struct surveyed_host *hosts,
                            struct address_of_host *sorted)
{
    const struct layout *layout = survey->layout;
    for (int host = 0; host < layout->hosts; host++)
        sorted[host] = (struct address_of_host){hosts[host].address, host};
    qsort(sorted, (size_t)layout->hosts, sizeof *sorted, by_address_then_host);
    int *first_at_address = survey->host_link_of; /* by host, until its host link takes the place */
    for (int i = 0, first = 0; i < layout->hosts; i++) {
        first = sorted[i].address == sorted[first].address ? first : i;
        first_at_address[sorted[i].host] = sorted[first].host;
    }
    for (int host = 0; host < layout->hosts; host++) {
        if (first_at_address[host] != host) {
            survey->host_link_of[host] = survey->host_link_of[first_at_address[host]];
            continue;
        }
        int index = survey->host_link_of[host] = survey->host_link_count++;
        int rank = layout->rank_at[layout->host_start[host]];
        survey->host_links[index] = (struct host_link){rank, layout->rack_of[host], 1};
        survey->own = rank == layout->rank ? index : survey->own;
    }
}

static int end_of_rack(const struct survey *survey, int first)
{
    int end = first;
    while (end < survey->host_link_count && survey->host_links[end].rack == survey->host_links[first].rack)
        end++;
    return end;
}

static int start_of_rack(const struct survey *survey, int index)
{
    while (index > 0 && survey->host_links[index - 1].rack == survey->host_links[index].rack)
        index--;
    return index;
}

/* A rank that takes no part passes NOBODY for `to` and `from`, and its time is 0. */
static xylem_status time_own(const struct survey *survey, int to, int from, double *seconds)
{
    *seconds = 0;
    return to == NOBODY ? XYLEM_OK
                        : survey->surveyor->time(survey->surveyor->context, to, from, survey->bytes, seconds);
}

static int own_partner(const struct survey *survey, int round)
{
    int first = start_of_rack(survey, survey->own);
    int partner = first + grade_partner(survey->own - first, end_of_rack(survey, first) - first, round);
    return partner != survey->own ? survey->host_links[partner].rank : NOBODY;
}

/* Fills survey->seconds. */
static xylem_status time_round(struct survey *survey, int round)
{
    memset(survey->seconds, 0, (size_t)survey->host_link_count * sizeof *survey->seconds);
    if (survey->own != NOBODY) {
        int partner = own_partner(survey, round);
        TRY(time_own(survey, partner, partner, &survey->seconds[survey->own]));
    }
    return survey->surveyor->share(survey->surveyor->context, survey->seconds, survey->host_link_count);
}

/* Adds the last round's times, and grades every host link again. */
static void grade_host_links(struct survey *survey)
{
    for (int i = 0; i < survey->host_link_count; i++)
        if (survey->seconds[i] > 0)
            times_add(&survey->times[i], survey->seconds[i]);
    survey->standard = grade_standard(survey->times, survey->host_link_count, survey->seconds);
    survey->suspect_count = survey->doubtful_count = survey->slow_count = 0;
    for (int i = 0; i < survey->host_link_count; i++) {
        double best = survey->times[i].seconds[0];
        survey->host_links[i].slowness = grade_slowness(best, survey->standard);
        survey->suspect_count += grade_is_suspect(best, survey->standard);
        survey->doubtful_count += grade_is_doubtful(best, survey->standard);
        survey->slow_count += survey->host_links[i].slowness > 1;
    }
}

static void log_times(const struct survey *survey)
{
    for (int i = 0; i < survey->host_link_count; i++) {
        struct phrase list = {""};
        for (int k = 0; k < survey->times[i].count; k++)
            text_append(list.text, sizeof list.text, " %.3g", survey->times[i].seconds[k] * 1e3);
        log_at(XYLEM_LOG_DEBUG, "rank %d's link, milliseconds for %s:%s", survey->host_links[i].rank,
               phrase_bytes(survey->bytes).text, list.text);
    }
}

static xylem_status time_host_links(struct survey *survey)
{
    memset(survey->times, 0, (size_t)survey->host_link_count * sizeof *survey->times);
    for (int round = 0; round < (survey->suspect_count ? MOST_ROUNDS : LEAST_ROUNDS); round++) {
        TRY(time_round(survey, round));
        grade_host_links(survey);
    }
    if (survey->layout->rank == 0 && log_shows(XYLEM_LOG_DEBUG))
        log_times(survey);
    return XYLEM_OK;
}

/* Returns the rank that times the fast host link with this index in the rack that starts at `first`, or
 * NOBODY if the rack has too few. */
static int fast_rank(const struct survey *survey, int first, int index)
{
    for (int i = first, end = end_of_rack(survey, first); i < end; i++)
        if (survey->host_links[i].slowness == 1 && index-- == 0)
            return survey->host_links[i].rank;
    return NOBODY;
}

static int count_fast(const struct survey *survey, int first, int end)
{
    int count = 0;
    for (int i = first; i < end; i++)
        count += survey->host_links[i].slowness == 1;
    return count;
}

/* A flow is a ring through one fast host link of each rack that has any. The rack with the fewest of them
 * sets the number of flows. */
static int count_flows(const struct survey *survey)
{
    int flows = survey->host_link_count, racks = 0;
    for (int first = 0, end; first < survey->host_link_count; first = end) {
        end = end_of_rack(survey, first);
        int fast = count_fast(survey, first, end);
        racks += fast > 0;
        flows = fast && fast < flows ? fast : flows;
    }
    return racks > 1 ? flows : 0;
}

/* This rank's neighbour in its flow, forwards or backwards; or NOBODY if it is in none of the flows. */
static int neighbour_in_flow(const struct survey *survey, int flows, bool forwards)
{
    if (survey->own == NOBODY || survey->host_links[survey->own].slowness != 1)
        return NOBODY;
    int first = start_of_rack(survey, survey->own), flow = count_fast(survey, first, survey->own),
        rank = NOBODY;
    while (flow < flows && rank == NOBODY) {
        int beyond = wrap(forwards ? end_of_rack(survey, first) : first - 1, survey->host_link_count);
        first = start_of_rack(survey, beyond);
        rank = fast_rank(survey, first, flow);
    }
    return rank;
}

/* If the uplinks do not slow the flows, their rate is taken to be that of the flows together. Noise here may
 * change the choice of algorithm, but never the layout. */
static xylem_status time_uplinks(struct survey *survey, double *rate)
{
    int flows = count_flows(survey);
    if (!flows || survey->standard.best == 0)
        return XYLEM_OK;
    int next = neighbour_in_flow(survey, flows, true), previous = neighbour_in_flow(survey, flows, false);
    double best = INFINITY;
    for (int i = 0; i < UPLINK_TRIES; i++) {
        double longest;
        TRY(time_own(survey, next, previous, &longest));
        TRY(survey->surveyor->share(survey->surveyor->context, &longest, 1));
        best = fmin(best, longest);
        if (!grade_is_suspect(best, survey->standard)) {
            best = survey->standard.best;
            break;
        }
    }
    *rate = flows * (double)survey->bytes / best;
    return XYLEM_OK;
}

static xylem_status time_everything(struct survey *survey, struct surveyed_host *hosts,
                                    struct link_cost *cost)
{
    if (survey->host_link_count < 3)
        return XYLEM_OK;
    TRY(time_host_links(survey));
    /* A longer transfer drowns out the noise that left a host link in doubt. */
    if (survey->doubtful_count && survey->bytes < MOST_TIMED_BYTES) {
        survey->bytes = smaller(RETRY_GROWTH * survey->bytes, MOST_TIMED_BYTES);
        TRY(time_host_links(survey));
    }
    TRY(time_uplinks(survey, &cost->uplink_bandwidth));
    for (int host = 0; host < survey->layout->hosts; host++)
        hosts[host].slowness = survey->host_links[survey->host_link_of[host]].slowness;
    /* The ring's figure was a blend of fast host links, slow ones and uplinks. */
    if (survey->slow_count || cost->uplink_bandwidth > 0)
        cost->bandwidth = (double)survey->bytes / survey->standard.best;
    return XYLEM_OK;
}

xylem_status survey_run(const struct surveyor *surveyor, const struct layout *layout, size_t bytes,
                        struct surveyed_host *hosts, struct link_cost *cost)
{
    size_t count = (size_t)layout->hosts;
    struct survey survey = {.surveyor = surveyor,
                            .layout = layout,
                            .bytes = bytes,
                            .host_links = calloc(count, sizeof *survey.host_links),
                            .times = calloc(count, sizeof *survey.times),
                            .seconds = calloc(count, sizeof *survey.seconds),
                            .host_link_of = calloc(count, sizeof *survey.host_link_of),
                            .own = NOBODY};
    struct address_of_host *sorted = calloc(count, sizeof *sorted);
    bool allocated = survey.host_links && survey.times && survey.seconds && survey.host_link_of && sorted;
    if (allocated)
        find_host_links(&survey, hosts, sorted);
    xylem_status status =
        allocated ? time_everything(&survey, hosts, cost) : fail_no_memory("timing the network");
    free(survey.host_links);
    free(survey.times);
    free(survey.seconds);
    free(survey.host_link_of);
    free(sorted);
    return status;
}
