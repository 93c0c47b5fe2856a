/* Runs the rounds of `xylem-perf links`, and brings their figures to rank 0. */
#include "links.h"
#include "report.h"

#include <stdlib.h>

enum {
    NO_HOST = -1
};

static int own_host(const struct bench *bench, const struct survey *survey)
{
    for (int host = 0; host < survey->host_count; host++) {
        if (survey->hosts[host].rank == bench->rank)
            return host;
    }
    return NO_HOST;
}

/* This rank's part in one round. */
struct meeting {
    xylem_comm *pair; /* null if this rank sits the round out */
    int ranks[2];
    struct link *outward;
};

static bool run_phase(const struct bench *bench, const struct meeting *meeting, enum phase phase)
{
    int first = meeting->ranks[0], second = meeting->ranks[1];

    return !meeting->pair || time_pair(bench, meeting->pair, phase, meeting->outward) == XYLEM_OK ||
           complain("the link between rank %d (%s) and rank %d (%s) failed; as ranks 0 and 1: %s", first,
                    bench->identities[first].host, second, bench->identities[second].host,
                    xylem_last_error());
}

/* Each pair gets a communicator, so that a rank's connections do not grow with the hosts. The split and the
 * barrier keep one pair's pings from queueing behind another's transfers. */
static bool run_round(const struct bench *bench, const struct survey *survey, int round, struct link *row)
{
    int host = own_host(bench, survey), color = -1;
    int partner = host == NO_HOST ? host : partner_in_round(survey->host_count, round, host);
    struct meeting meeting = {0};

    if (partner != host) {
        color = host < partner ? host : partner;
        meeting.ranks[host > partner] = bench->rank;
        meeting.ranks[host < partner] = survey->hosts[partner].rank;
        meeting.outward = &row[partner];
    }
    if (!succeeded(bench, xylem_comm_split(bench->comm, color, 0, &meeting.pair)))
        return false;
    bool timed = run_phase(bench, &meeting, PHASE_LATENCY) &&
                 succeeded(bench, xylem_barrier(bench->comm, NULL)) &&
                 run_phase(bench, &meeting, PHASE_BANDWIDTH);
    return succeeded(bench, xylem_comm_destroy(meeting.pair)) && timed;
}

static bool gather_rows(const struct bench *bench, struct survey *survey, const struct link *row)
{
    size_t *counts = calloc((size_t)bench->ranks, sizeof *counts);

    if (!counts)
        return complain("out of memory");
    for (int host = 0; host < survey->host_count; host++)
        counts[survey->hosts[host].rank] = (size_t)survey->host_count * sizeof *row;
    bool ok = succeeded(bench, xylem_gatherv(bench->comm, row, counts[bench->rank], survey->links, counts,
                                             NULL, XYLEM_UINT8, 0, NULL));
    free(counts);
    return ok;
}

static bool take_survey(const struct bench *bench, struct survey *survey)
{
    size_t hosts = (size_t)survey->host_count;
    struct link *row = calloc(hosts, sizeof *row);

    survey->links = calloc(bench->rank == 0 ? hosts * hosts : 1, sizeof *survey->links);
    bool ok = row && survey->links;
    if (!ok)
        complain("out of memory");
    for (int round = 0; ok && round < round_count(survey->host_count); round++)
        ok = run_round(bench, survey, round, row);
    ok = ok && gather_rows(bench, survey, row);
    free(row);
    return ok;
}

static bool lead_survey(const struct bench *bench, struct survey *survey, bool *even)
{
    const char *path = bench->options->json_path;
    FILE *json = NULL;

    if (path && !(json = json_open(path)))
        return false;
    printf("# xylem-perf %s: links between %d hosts, in %d round%s\n", xylem_version(), survey->host_count,
           round_count(survey->host_count), survey->host_count == 2 ? "" : "s");
    fflush(stdout);
    bool judged = take_survey(bench, survey) && (survey_judge(survey) || complain("out of memory"));
    if (judged) {
        links_table(stdout, survey, bench->identities);
        *even = survey_is_even(survey);
    }
    if (json)
        links_json(json, judged ? survey : NULL, bench->identities);
    bool written = !json || json_close(json, path);
    return table_flush() && written && judged;
}

bool links_run(struct bench *bench, bool *even)
{
    struct survey survey = {0};
    bool ok = find_hosts(bench, &survey);

    if (ok && survey.host_count < 2) {
        if (bench->rank == 0)
            complain("links needs two hosts or more, and this job has one; start it with mpirun, srun or "
                     "torchrun");
        xylem_barrier(bench->comm, NULL);
        ok = false;
    }
    ok = ok && (bench->rank == 0 ? lead_survey(bench, &survey, even) : take_survey(bench, &survey));
    free(survey.hosts);
    free(survey.links);
    /* A launcher ends the job when one rank fails, so none leaves before the reports are out. */
    return ok && succeeded(bench, xylem_barrier(bench->comm, NULL));
}
