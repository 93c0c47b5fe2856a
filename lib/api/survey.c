/* Times each host's link, in pairs within a rack, and then the racks' uplinks. Every rank sees every time, so
 * all reach the same figures. */
#include "api/comm.h"

#include "tuning/grades.h"
#include "util/clock.h"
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

struct survey {
    xylem_comm *comm;
    uint8_t *memory; /* twice MOST_TIMED_BYTES */
    size_t bytes;
    struct host_link *host_links; /* those of one rack are adjacent */
    struct times *times;          /* by host link */
    int host_link_count, suspect_count, doubtful_count, slow_count;
    int *host_link_of; /* by rank */
    int *ring;         /* room for a rank of each rack */
    double *seconds;   /* by rank */
    struct standard standard;
};

/* The layout counts ranks that share no memory as separate hosts. If they have the same address, they still
 * share one host link. */
static void find_host_links(struct survey *survey, const struct member *members)
{
    const struct layout *layout = &survey->comm->engine->layout;
    for (int host = 0; host < layout->hosts; host++) {
        int rank = layout->rank_at[layout->host_start[host]], index = 0;
        while (index < survey->host_link_count &&
               !addresses_share_host(&members[rank].host->addresses[0],
                                     &members[survey->host_links[index].rank].host->addresses[0]))
            index++;
        if (index == survey->host_link_count)
            survey->host_links[survey->host_link_count++] =
                (struct host_link){rank, layout->rack_of[host], 1};
        for (int position = layout->host_start[host]; position < layout->host_start[host + 1]; position++)
            survey->host_link_of[layout->rank_at[position]] = index;
    }
}

static int end_of_rack(const struct survey *survey, int first)
{
    int end = first;
    while (end < survey->host_link_count && survey->host_links[end].rack == survey->host_links[first].rack)
        end++;
    return end;
}

static xylem_status pass(const struct survey *survey, int to, int from, size_t bytes)
{
    xylem_request *receiving;
    TRY(xylem_recv(survey->comm, survey->memory + survey->bytes, bytes, XYLEM_UINT8, from, 0, &receiving));
    xylem_status sent = xylem_send(survey->comm, survey->memory, bytes, XYLEM_UINT8, to, 0, NULL);
    if (sent == XYLEM_OK)
        return xylem_wait(receiving);
    struct error_text cause = error_copy();
    xylem_comm_abort(survey->comm);
    xylem_wait(receiving);
    return fail(sent, "%s", cause.text);
}

/* Fills survey->seconds. A rank that takes no part passes NOBODY for `to` and `from`, and its time is 0. */
static xylem_status time_round(struct survey *survey, int to, int from)
{
    double seconds = 0;
    if (to != NOBODY) {
        TRY(pass(survey, to, from, 1)); /* opens the connections... */
        TRY(pass(survey, from, to, 1)); /* ...and starts both ends together */
        double start = clock_now();
        TRY(pass(survey, to, from, survey->bytes));
        TRY(pass(survey, from, to, 1)); /* a send may end while its data is still on the way */
        seconds = clock_now() - start;
    }
    return xylem_allgather(survey->comm, &seconds, survey->seconds, 1, XYLEM_FLOAT64, NULL);
}

static int own_partner(const struct survey *survey, int round)
{
    int rank = survey->comm->rank, own = survey->host_link_of[rank], first = own;
    while (first > 0 && survey->host_links[first - 1].rack == survey->host_links[own].rack)
        first--;
    int partner = first + grade_partner(own - first, end_of_rack(survey, first) - first, round);
    return survey->host_links[own].rank == rank && partner != own ? survey->host_links[partner].rank : NOBODY;
}

/* Adds the last round's times, and grades every host link again. */
static void grade_host_links(struct survey *survey)
{
    for (int i = 0; i < survey->host_link_count; i++)
        if (survey->seconds[survey->host_links[i].rank] > 0)
            times_add(&survey->times[i], survey->seconds[survey->host_links[i].rank]);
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
        int partner = own_partner(survey, round);
        TRY(time_round(survey, partner, partner));
        grade_host_links(survey);
    }
    if (survey->comm->rank == 0)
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

/* A flow is a ring through one fast host link of each rack that has any. The rack with the fewest of them
 * sets the number of flows. */
struct flows {
    int count;
    int next, previous; /* this rank's neighbours in its flow, or NOBODY */
};

/* Returns false, and leaves `flows` alone, if some rack has no fast host link left for another flow. */
static bool add_flow(const struct survey *survey, struct flows *flows)
{
    int *ring = survey->ring, size = 0;
    for (int first = 0; first < survey->host_link_count; first = end_of_rack(survey, first))
        if (fast_rank(survey, first, 0) != NOBODY &&
            (ring[size++] = fast_rank(survey, first, flows->count)) == NOBODY)
            return false;
    if (size < 2)
        return false;
    for (int i = 0; i < size; i++)
        if (ring[i] == survey->comm->rank) {
            flows->next = ring[wrap(i + 1, size)];
            flows->previous = ring[wrap(i - 1, size)];
        }
    flows->count++;
    return true;
}

/* If the uplinks do not slow the flows, their rate is taken to be that of the flows together. Noise here may
 * change the choice of algorithm, but never the layout. */
static xylem_status time_uplinks(struct survey *survey, double *rate)
{
    struct flows flows = {.next = NOBODY, .previous = NOBODY};
    while (add_flow(survey, &flows))
        continue;
    if (!flows.count || survey->standard.best == 0)
        return XYLEM_OK;
    double best = INFINITY;
    for (int i = 0; i < UPLINK_TRIES; i++) {
        TRY(time_round(survey, flows.next, flows.previous));
        double longest = 0;
        for (int rank = 0; rank < survey->comm->size; rank++)
            longest = fmax(longest, survey->seconds[rank]);
        best = fmin(best, longest);
        if (!grade_is_suspect(best, survey->standard)) {
            best = survey->standard.best;
            break;
        }
    }
    *rate = flows.count * (double)survey->bytes / best;
    return XYLEM_OK;
}

static xylem_status run_survey(struct survey *survey, struct member *members, struct link_cost *cost)
{
    int size = survey->comm->size;
    find_host_links(survey, members);
    if (survey->host_link_count < 3)
        return XYLEM_OK;
    TRY(time_host_links(survey));
    /* A longer transfer drowns out the noise that left a host link in doubt. */
    if (survey->doubtful_count && survey->bytes < MOST_TIMED_BYTES) {
        survey->bytes = smaller(RETRY_GROWTH * survey->bytes, MOST_TIMED_BYTES);
        TRY(time_host_links(survey));
    }
    TRY(time_uplinks(survey, &cost->uplink_bandwidth));
    for (int rank = 0; rank < size; rank++)
        members[rank].slowness = survey->host_links[survey->host_link_of[rank]].slowness;
    /* The ring's figure was a blend of fast host links, slow ones and uplinks. */
    if (survey->slow_count || cost->uplink_bandwidth > 0)
        cost->bandwidth = (double)survey->bytes / survey->standard.best;
    return XYLEM_OK;
}

xylem_status network_survey(xylem_comm *comm, uint8_t *memory, size_t bytes, struct link_cost *cost)
{
    size_t size = (size_t)comm->size;
    struct survey survey = {.comm = comm,
                            .bytes = bytes,
                            .host_links = calloc(size, sizeof *survey.host_links),
                            .host_link_of = calloc(size, sizeof *survey.host_link_of),
                            .times = calloc(size, sizeof *survey.times),
                            .ring = calloc(size, sizeof *survey.ring),
                            .seconds = calloc(size, sizeof *survey.seconds)};
    survey.memory = memory;
    xylem_status status =
        survey.host_links && survey.host_link_of && survey.times && survey.ring && survey.seconds
            ? run_survey(&survey, comm->engine->group.job->members, cost)
            : engine_break(comm->engine, fail_no_memory("timing the network"));
    free(survey.host_links);
    free(survey.host_link_of);
    free(survey.times);
    free(survey.ring);
    free(survey.seconds);
    return status;
}
