/* What the benchmark must know of each collective, and how a trial lays out its buffers. */
#ifndef PERF_COLLECTIVES_H
#define PERF_COLLECTIVES_H

#include "data.h"
#include "traffic.h"

enum {
    REQUESTS_PER_CALL = 2 /* sendrecv starts two */
};

/* One line of the report, as one rank runs it. */
struct trial {
    const struct collective *collective;
    xylem_comm *comm;
    bool on_stream; /* `comm` is a CUDA view, whose calls are queued and take no request */
    int rank, ranks;
    size_t count;             /* elements in one share; their mean where shares are uneven */
    size_t *counts, *offsets; /* of the shares of this rank's divided buffer; the sweep owns them */
    /* These three are for a collective that goes by traffic. */
    const struct traffic *traffic;
    size_t *received_counts, *received_offsets; /* of the output */
    size_t peak_bytes;
    xylem_type type;
    xylem_op op;
    int root; /* -1 for a collective without one */
};

/* A buffer's size. */
enum extent {
    NO_SHARES,
    OWN_SHARE,
    SHARE_PER_RANK
};

enum holders {
    EVERY_RANK,
    ROOT_ONLY,
    ALL_BUT_ROOT
};

struct side {
    enum extent extent;
    enum holders holders;
};

/* In elements. */
struct span {
    size_t offset, count;
};

struct collective {
    const char *name;
    struct side input, output;
    bool reduces, uneven, never_in_place;
    bool by_traffic;         /* the trial's traffic gives the shares */
    bool needs_power_of_two; /* of ranks */
    bool omits_own_share;    /* from the algorithm bandwidth */
    /* `requests` is null for a blocking call, and otherwise has room for REQUESTS_PER_CALL. */
    xylem_status (*call)(const struct trial *trial, const void *in, void *out, xylem_request **requests);
    /* What a share of this rank's output must hold. */
    struct origin (*expect)(const struct trial *trial, int share);
    /* Bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
    double (*bus_factor)(int ranks);
};

/* Ends with a null name. */
extern const struct collective collectives[];

/* These two run only under the names of nccl-tests' programs. */
extern const struct collective hypercube, alltoallv_by_traffic;

bool has_root(const struct collective *collective);

/* Sets the counts and offsets for a message of at most this many bytes. */
void trial_resize(struct trial *trial, size_t bytes);

/* Where a share lies in the divided buffer of rank `holder`. */
struct span trial_share(const struct trial *trial, int holder, int share);

/* The elements in this rank's input, the shares in its output, and where each of those lies. */
size_t input_count(const struct trial *trial);
int output_shares(const struct trial *trial);
struct span output_share(const struct trial *trial, int share);

/* Of the larger buffer, which is the one that sizes and bandwidths refer to. */
size_t trial_bytes(const struct trial *trial);

/* What the ranks' shares add up to before the traffic divides it. */
size_t trial_total_bytes(const struct trial *trial);

/* "none" where the collective has none. */
const char *trial_type_name(const struct trial *trial);
const char *trial_op_name(const struct trial *trial);

#endif
