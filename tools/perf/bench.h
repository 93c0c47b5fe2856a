/* One rank's communicator and buffers, from start-up to exit. */
#ifndef PERF_BENCH_H
#define PERF_BENCH_H

#include "options.h"

enum {
    HOST_BYTES = 72,
    SLOT_ALIGNMENT = 64
};

struct identity {
    uint64_t pid;
    char host[HOST_BYTES];
};

struct buffer {
    char *memory;
    bool registered;
};

struct bench {
    const struct options *options;
    xylem_comm *comm;
    int rank, ranks;
    struct identity *identities; /* one for each rank */
    struct buffer in, out;
    size_t capacity;          /* of each buffer */
    xylem_request **requests; /* one for each aggregated call */
    uint64_t datasets;        /* made so far; the same on all ranks */
    uint64_t wrong_here;      /* kept apart from the gathered counts, which a faulty library could lose */
};

/* Every function that returns false has said why on standard error. */

/* Builds the library's settings from the flags. The caller destroys the config in either case. */
bool bench_configure(const struct options *options, xylem_config **config);

/* The bench starts zeroed but for its options. Close it whether or not it opened. */
bool bench_open(struct bench *bench, const xylem_config *config);
bool bench_close(struct bench *bench);

bool succeeded(const struct bench *bench, xylem_status status);

/* Gives every rank all ranks' records, which are a multiple of 8 bytes long. */
bool bench_gather(const struct bench *bench, const void *mine, void *all, size_t bytes_each);

/* The distance between the places that successive calls use. It is never 0. */
size_t slot_bytes(size_t message_bytes);

#endif
