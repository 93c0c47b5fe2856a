/* The list of forms. Of two that the model cannot tell apart, the earlier is used. */
#include "algorithms/algorithms.h"

#include <math.h>

const struct form *const forms[] = {&direct_allreduce_whole,
                                    &direct_allreduce,
                                    &ring_allreduce,
                                    &recursive_doubling_allreduce,
                                    &halving_doubling_allreduce,
                                    &tree_allreduce,
                                    &double_tree_allreduce,
                                    &hierarchical_allreduce,
                                    &hierarchical_tree_allreduce,
                                    &naive_allreduce,
                                    &relayed_allreduce,

                                    &naive_reduce,
                                    &direct_reduce,
                                    &binomial_reduce,
                                    &chain_reduce,
                                    &relayed_reduce,
                                    &direct_reduce_scatter,
                                    &ring_reduce_scatter,
                                    &bruck_reduce_scatter,
                                    &hierarchical_reduce_scatter,
                                    &hierarchical_bruck_reduce_scatter,
                                    &relayed_reduce_scatter,
                                    &direct_broadcast,
                                    &binomial_broadcast,
                                    &chain_broadcast,
                                    &direct_allgather,
                                    &ring_allgather,
                                    &bruck_allgather,
                                    &hierarchical_allgather,
                                    &hierarchical_bruck_allgather,
                                    &pairwise_scatter,
                                    &binomial_scatter,
                                    &pairwise_gather,
                                    &binomial_gather,
                                    &pairwise_alltoall,
                                    &bruck_alltoall,
                                    &pairwise_scatterv,
                                    &pairwise_gatherv,
                                    &pairwise_alltoallv,
                                    &pairwise_send,
                                    &pairwise_recv,
                                    NULL};

static double or_else(double value, double fallback)
{
    return value > 0 ? value : fallback;
}

struct scale scale_of(const struct layout *layout)
{
    return (struct scale){.ranks = layout->size,
                          .hosts = layout->hosts,
                          .per_host = layout->most_on_a_host,
                          .least_per_host = layout->least_on_a_host,
                          .racks = layout->racks,
                          .per_rack = layout->most_in_a_rack,
                          .slowness = layout->worst_slowness,
                          .tree_loads = {layout->tree_loads[0], layout->tree_loads[1]}};
}

double fewest_on_a_host(struct scale scale)
{
    return or_else(scale.least_per_host, scale.per_host);
}

double most_parts_carried(struct scale scale)
{
    return ceil(scale.per_host / fewest_on_a_host(scale));
}

static double sent_from_a_host(struct load load, struct scale scale)
{
    return or_else(load.host_sent, load.sent * scale.per_host);
}

static double sent_from_a_rack(const struct form *form, struct scale scale)
{
    struct scale racks_as_hosts = {.ranks = scale.ranks, .hosts = scale.racks, .per_host = scale.per_rack};
    return sent_from_a_host(form->load(racks_as_hosts), racks_as_hosts);
}

struct load form_load(const struct form *form, struct scale scale)
{
    struct load load = scale.ranks > 1 ? form->load(scale) : (struct load){0};
    load.network_steps = scale.hosts > 1 ? fmin(or_else(load.network_steps, load.steps), load.steps) : 0;
    load.peers = fmin(or_else(load.peers, INFINITY), scale.ranks - 1);
    load.messages = or_else(load.messages, load.steps);
    load.mean_messages = or_else(load.mean_messages, load.messages);
    load.mean_sent = or_else(load.mean_sent, load.sent);
    load.host_sent = scale.hosts > 1 ? sent_from_a_host(load, scale) : 0;
    load.rank_sent = form->algorithm == ALGORITHM_HIERARCHICAL ? load.host_sent / fewest_on_a_host(scale)
                                                               : fmin(load.sent, load.host_sent);
    load.strain = or_else(load.strain, load.host_sent * fmax(scale.slowness, 1));
    load.uplink_sent = scale.racks > 1 ? or_else(load.uplink_sent, sent_from_a_rack(form, scale)) : 0;
    load.pieces = or_else(load.pieces, 1);
    load.fan = fmax(load.fan, 2);
    return load;
}
