/* What `links` measured between each pair of hosts, and which links and hosts that shows to be slow. */
#ifndef PERF_SURVEY_H
#define PERF_SURVEY_H

#include <stdbool.h>
#include <stddef.h>

enum {
    TRANSPORT_NAME_BYTES = 16
};

/* One direction between two hosts. */
struct link {
    double bandwidth; /* bytes a second */
    double latency;   /* seconds; half a round trip, so the same in both directions */
    char transport[TRANSPORT_NAME_BYTES];
};

struct host {
    int rank; /* the host's lowest rank, which does the measuring */
    /* The rest is set by survey_judge. */
    double sends, receives, latency;          /* medians over its links */
    int marked_links;                         /* peers with a slow or late link to or from it */
    bool sends_slowly, receives_slowly, late; /* true if that holds on every link */
};

struct survey {
    int host_count; /* 2 or more */
    struct host *hosts;
    struct link *links;                    /* by sender, then receiver; a host's link to itself is unused */
    double usual_bandwidth, usual_latency; /* set by survey_judge */
};

static inline struct link *survey_link(const struct survey *survey, int from, int to)
{
    return &survey->links[(size_t)from * (size_t)survey->host_count + (size_t)to];
}

/* In these rounds every two hosts meet once, and none meets two at a time. A host that sits a round out is
 * its own partner. The survey at start-up has no time for every pair, so it has rounds of its own. */
int round_count(int hosts);
int partner_in_round(int hosts, int round, int host);

/* Returns false if memory ran out. */
bool survey_judge(struct survey *survey);

bool link_is_slow(const struct survey *survey, int from, int to);
bool link_is_late(const struct survey *survey, int from, int to);

/* These leave out a link that is explained by a slow or late host at either end. A late pair of hosts counts
 * in one direction only. */
bool link_alone_is_slow(const struct survey *survey, int from, int to);
bool link_alone_is_late(const struct survey *survey, int from, int to);

bool survey_is_even(const struct survey *survey);

#endif
