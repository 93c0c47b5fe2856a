/* One rank's communicators and buffers, from start-up to exit. */
#ifndef PERF_BENCH_H
#define PERF_BENCH_H

#include "options.h"

enum {
    HOST_BYTES = 72,
    GPU_NAME_BYTES = 64,
    SLOT_ALIGNMENT = 64
};

struct identity {
    uint64_t pid;
    uint64_t group, group_ranks;
    uint64_t place_on_host; /* known only under the names of nccl-tests, which print it */
    char host[HOST_BYTES];
    uint64_t gpu;                  /* with -R cuda, its number among those that the rank sees */
    char gpu_name[GPU_NAME_BYTES]; /* empty if the driver gives none */
};

struct buffer {
    char *memory;
    char *on_host; /* where the CPU fills and checks it: the same memory, or a copy of the GPU's */
    enum memory_kind kind;
};

/* A communicator's algorithm is fixed, so each one compared has its own. */
struct entrant {
    const char *name; /* null when nothing is compared */
    bool forced;
    xylem_comm *comm;  /* of the whole job */
    xylem_comm *group; /* for the timed calls; it may be `comm` itself */
};

struct bench {
    const struct options *options;
    struct entrant entrants[ALGORITHMS];
    int entrant_count;
    xylem_comm *comm;            /* that of the entrant now running */
    int rank, ranks;             /* in the whole job */
    struct identity *identities; /* one for each rank */
    struct buffer in, out;
    void *stream;                /* null unless a GPU is open */
    size_t min_bytes, max_bytes; /* those of the options, unless memory is too short for them */
    size_t capacity;             /* of each buffer, without the room for -u */
    uint64_t library_bytes_at_start;
    xylem_request **requests; /* REQUESTS_PER_CALL for each aggregated call; null when idle */
    uint64_t datasets;        /* made so far; the same on all ranks */
    uint64_t wrong_here;      /* kept apart from the gathered counts, which a faulty library could lose */
};

/* Every function that returns false has said why on standard error. */

/* Builds the library's settings from the flags. The caller destroys the config in either case. */
bool bench_configure(const struct options *options, xylem_config **config);

/* The bench starts zeroed but for its options. Close it whether or not it opened. */
bool bench_open(struct bench *bench, xylem_config *config);
bool bench_close(struct bench *bench);

/* Gives the bench two new buffers, of the kind that its options name by now. */
bool bench_replace_buffers(struct bench *bench, size_t max_bytes);

/* buffers.c. A buffer starts zeroed, and is so again when it is closed or fails to open. */
bool buffer_open(const struct bench *bench, enum memory_kind kind, size_t bytes, struct buffer *buffer);
bool buffer_close(const struct bench *bench, struct buffer *buffer);

/* These carry a buffer's first bytes from `on_host` to the GPU, and back. Host memory needs neither. */
bool buffer_upload(const struct bench *bench, const struct buffer *buffer, size_t bytes);
bool buffer_download(const struct bench *bench, const struct buffer *buffer, size_t bytes);

bool succeeded(const struct bench *bench, xylem_status status);

/* Gives every rank all ranks' records, which are a multiple of 8 bytes long. */
bool bench_gather(const struct bench *bench, const void *mine, void *all, size_t bytes_each);

/* How many of the ranks below `end` have this rank's host name. */
int ranks_on_this_host(const struct bench *bench, int end);

/* The bytes of each of the two buffers. */
size_t buffer_bytes(const struct bench *bench);

/* The size of a group on which the collective cannot run, or 0 if it can run on all. */
int unsuitable_group_size(const struct bench *bench);

/* The distance between the places that successive calls use. It is never 0. */
size_t slot_bytes(size_t message_bytes);

#endif
