/* `xylem-perf links`: measures each pair of hosts, and reports from rank 0. */
#ifndef PERF_LINKS_H
#define PERF_LINKS_H

#include "bench.h"
#include "survey.h"

#define GIGABITS_PER_BYTE 8e-9
#define MICROSECONDS_PER_SECOND 1e6

/* Only rank 0 learns whether the links are even; the others leave *even alone. */
bool links_run(struct bench *bench, bool *even);

/* Fills in the survey's hosts on every rank. The caller frees them, even after a failure. */
bool find_hosts(const struct bench *bench, struct survey *survey);

enum phase {
    PHASE_LATENCY,
    PHASE_BANDWIDTH
};

/* Both ranks of `pair` call this, and each learns of the link on which it sends. */
xylem_status time_pair(const struct bench *bench, xylem_comm *pair, enum phase phase, struct link *outward);

/* Both take a judged survey. For a run that failed, links_json takes a null survey. */
void links_table(FILE *to, const struct survey *survey, const struct identity *identities);
void links_json(FILE *to, const struct survey *survey, const struct identity *identities);

#endif
