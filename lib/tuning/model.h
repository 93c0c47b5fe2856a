/* What a call costs under each algorithm, from a few figures that all ranks share. */
#ifndef XYLEM_MODEL_H
#define XYLEM_MODEL_H

#include "algorithms/algorithms.h"

enum {
    /* The most of one buffer that a slice of a call on a GPU may take, but for a quarter more from alignment.
     */
    GPU_SLICE_BYTES = 3 << 19
};

struct link_cost {
    double latency;          /* seconds for a small message to take effect */
    double overhead;         /* processor seconds for one message, at both ends together */
    double bandwidth;        /* bytes a second, of an ordinary host's link */
    double burst_bandwidth;  /* for a short burst on an idle link, where a shaper makes that higher; or 0 */
    double uplink_bandwidth; /* of the thinnest uplink; 0 if it is unknown */
    bool pins;               /* scratch memory for it is locked */
    unsigned rails;          /* adapters that one rank uses; 0 stands for 1 */
    double narrowing;        /* how many times as fast a host is as one rank's adapters; 0 stands for 1 */
    unsigned descriptors;    /* that the links to one peer hold */
};

struct model {
    struct scale scale;
    struct link_cost local, network;
    uint64_t eager_limit; /* beyond it, a network transfer first waits to be cleared */
    unsigned slots;       /* to a peer across the network; 0 stands for the usual number */
    uint64_t lock_limit;  /* the least memory that any rank may pin; 0 for no limit */
    double crowding;      /* ranks for each processor, and at least 1 */
    uint64_t core_cache_bytes;
    uint64_t descriptor_limit; /* the smallest `ulimit -n` of any rank; 0 for none */
    enum algorithm forced;
    bool reproducible;
};

/* One core's copy, and a cache line's trip between two. */
extern const struct link_cost shared_memory_cost;

/* From what a device reports, for `rails` like it. */
struct link_cost link_cost_of(double latency, double bandwidth, unsigned rails, bool pins);

struct estimate {
    const struct form *form;
    struct plan plan;
    struct load load;
    double seconds;
};

struct estimate model_estimate(const struct model *model, const struct form *form, const struct call *call);

/* Known or assumed; infinite if there is one rack. */
double model_uplink_bandwidth(const struct model *model);

const struct link_cost *model_slowest_link(const struct model *model);

/* What a rank holds for its connections to this many peers. */
double model_descriptors(const struct model *model, double peers);

/* The least limit on descriptors whose budget for one call has room for those. */
double model_limit_for(const struct model *model, double peers);

enum fit {
    FIT_BUDGET,
    FIT_LIMIT, /* it can run, but leaves little for the program and for other communicators */
    FIT_NONE
};

enum fit model_fit(const struct model *model, double peers);

/* Of the forms that the settings allow, the quickest whose connections fit the budget, or else the one with
 * the fewest. A forced algorithm may take the whole limit. */
struct estimate model_choose(const struct model *model, const struct call *call);

/* Remembers recent choices, since a training step makes the same calls again and again. Starts zeroed. */
struct tuner {
    struct model model;
    struct choice {
        uint64_t count;
        uint32_t kind; /* 0 while empty */
        enum algorithm algorithm;
        struct plan plan;
    } choices[64];
};

const struct choice *tuner_choose(struct tuner *tuner, const struct call *call);

#endif
