/* How much each rank sends each other in alltoallv_perf. */
#ifndef PERF_TRAFFIC_H
#define PERF_TRAFFIC_H

#include <stdbool.h>
#include <stddef.h>

enum {
    SHARE_GRAIN = 16 /* bytes; nccl-tests rounds shares down to this */
};

struct traffic {
    double spread;  /* 0 for even shares, up to 1 for shares in the ratio of the distances round the ring */
    size_t *matrix; /* or else bytes, with a row for each sender; its owner frees it */
    int dimension;
    double scale; /* that the matrix was multiplied by */
    bool summarized;
};

/* Bytes. `total` is what a rank would send in all without the rounding; a matrix overrides it. */
size_t traffic_between(const struct traffic *traffic, int ranks, size_t total, int from, int to);

struct load {
    size_t sent, received;
};

struct load traffic_load(const struct traffic *traffic, int ranks, size_t total, int rank);

/* The most that any rank sends or receives. */
size_t traffic_peak(const struct traffic *traffic, int ranks, size_t total);

/* Reads a square of byte counts, and multiplies them by the scale. It complains if it fails. */
bool traffic_read_matrix(struct traffic *traffic, const char *path);

#endif
