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
    int rank; /* the lowest there, which does the measuring */
    /* The rest is set by survey_judge. */
    double sends, receives, latency;          /* medians over its links */
    int marked_links;                         /* slow or late, to it or from it */
    bool sends_slowly, receives_slowly, late; /* on every link */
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

/* In these rounds every two hosts meet once, and none meets two at a time. */
int round_count(int hosts);
int partner_in_round(int hosts, int round, int host); /* itself, if it sits this one out */

/* False if memory ran out. */
bool survey_judge(struct survey *survey);

bool link_is_slow(const struct survey *survey, int from, int to);
bool link_is_late(const struct survey *survey, int from, int to);

/* Not because of a host whose links all are. A late pair counts in one direction. */
bool link_alone_is_slow(const struct survey *survey, int from, int to);
bool link_alone_is_late(const struct survey *survey, int from, int to);

bool survey_is_even(const struct survey *survey);

#endif
