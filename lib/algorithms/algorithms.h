/* The algorithms. Each form writes a slice's steps for one rank, and states its load in closed form. */
#ifndef XYLEM_ALGORITHMS_H
#define XYLEM_ALGORITHMS_H

#include "algorithms/schedule.h"
#include "util/settings.h"

/* The size of a job, as real numbers for the formulas. */
struct scale {
    double ranks, hosts;
    double per_host;       /* the most ranks on any */
    double least_per_host; /* 0 stands for per_host */

    /* All 0 will do for an even network. */
    double racks, per_rack;         /* the most ranks in any */
    double slowness;                /* of the slowest host's link */
    struct tree_load tree_loads[2]; /* as in the layout */
};

struct scale scale_of(const struct layout *layout);

double fewest_on_a_host(struct scale scale);
/* The most parts that one rank carries in a hierarchical form. */
double most_parts_carried(struct scale scale);

/* What a form asks of the machine. Amounts of data are multiples of the call's count; messages are for one
 * slice. Fields that are left 0 take the default named. */
struct load {
    double steps;          /* messages that follow one another, on the longest path */
    double network_steps;  /* those of them between hosts; default: all */
    double peers;          /* no rank talks to more others in a whole call; default: all of them */
    double messages;       /* that the busiest rank sends, or receives; default: steps */
    double local_messages; /* those of them that are known to stay on the host */
    double mean_messages;  /* that a rank sends on average; default: messages */
    double sent;           /* by the busiest rank, or received by it */
    double mean_sent;      /* default: sent */
    double host_sent;      /* through the busiest host's link; default: sent by each of its ranks */
    double rank_sent;      /* to other hosts by the busiest rank; always worked out */
    double strain;         /* host_sent times slowness; default: the busiest host is the slowest */
    double uplink_sent;    /* through the busiest uplink; default: host_sent, were each rack one host */
    double fill;           /* what a lone slice adds to these, since links on its path wait for each other */
    double reduced;        /* of what the busiest rank receives */
    double packed;         /* copied to or from scratch memory */
    double pieces;         /* a slice of this many chunks makes transfers of one chunk; default: 1 */
    double fan;            /* transfers that a rank has under way for one slice, if more than two */
};

struct form {
    enum operation operation;
    enum algorithm algorithm;
    generator *generate;
    struct load (*load)(struct scale scale);
    bool in_rank_order; /* every element is one reduction over all ranks in order, so it is reproducible */
    bool last_resort;   /* it runs only where the connections of the other forms do not fit */
    unsigned slice_multiple;
    const char *variant; /* tells it from the algorithm's main form; or null */
};

/* Every form, ended by a null. An algorithm may have several for one operation. */
extern const struct form *const forms[];

/* With the defaults filled in. */
struct load form_load(const struct form *form, struct scale scale);

/* The others make each element in one reduction, and keep no partial results. */
static inline bool form_keeps_partials(const struct form *form)
{
    return form->algorithm != ALGORITHM_DIRECT && form->algorithm != ALGORITHM_NAIVE;
}

generator run_alone;

extern const struct form naive_allreduce, naive_reduce;
extern const struct form ring_allreduce, ring_reduce_scatter, ring_allgather, chain_broadcast, chain_reduce;
extern const struct form tree_allreduce, double_tree_allreduce;
extern const struct form binomial_broadcast, binomial_reduce, binomial_scatter, binomial_gather;
extern const struct form recursive_doubling_allreduce, halving_doubling_allreduce;
extern const struct form bruck_allgather, bruck_reduce_scatter, bruck_alltoall;
extern const struct form direct_allreduce_whole, direct_allreduce, direct_reduce, direct_reduce_scatter,
    direct_broadcast, direct_allgather;
extern const struct form relayed_allreduce, relayed_reduce, relayed_reduce_scatter;
extern const struct form pairwise_scatter, pairwise_gather, pairwise_alltoall, pairwise_scatterv,
    pairwise_gatherv, pairwise_alltoallv, pairwise_send, pairwise_recv;
extern const struct form hierarchical_allreduce, hierarchical_tree_allreduce, hierarchical_allgather,
    hierarchical_bruck_allgather, hierarchical_reduce_scatter, hierarchical_bruck_reduce_scatter;

#endif
