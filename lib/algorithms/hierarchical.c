/* Hierarchical all-reduce. A host's ranks reduce through shared memory, each taking one part. Each part then
 * goes round its own ring of hosts, or through its own two trees of them. So a host's link carries the
 * message as if the host were one rank, and all of its processors share the work. */
#include "algorithms/hierarchical.h"

#include "algorithms/algorithms.h"
#include "algorithms/ring.h"
#include "algorithms/tree.h"

#include <math.h>

void operands_from_host(struct schedule *s, struct span own)
{
    for (int part = 0; part < ranks_here(s); part++)
        operand(s, carries(s, part) ? own : borrow_from(s, carrier_here(s, part), own.count));
}

void send_within_host(struct schedule *s, struct span data)
{
    for (int part = 0; part < ranks_here(s); part++)
        if (!carries(s, part))
            send_to(s, carrier_here(s, part), data);
}

/* An all-reduce among a part's carriers. */
typedef void crossing(struct schedule *s, int part, struct span in, struct span out);

static void carry_part(struct schedule *s, crossing *cross, int part, struct span in, struct span out)
{
    bool networked = s->layout->hosts > 1;
    if (ranks_here(s) > 1) {
        operands_from_host(s, in);
        in = networked ? room_for_partial(s, out) : out;
        reduce_to(s, in, !networked);
    }
    if (networked)
        cross(s, part, in, out);
    send_within_host(s, out);
}

static void allreduce(struct schedule *s, crossing *cross)
{
    int parts = s->layout->most_on_a_host;
    struct span in = message(s, BUFFER_IN), out = message(s, BUFFER_OUT);
    for (int part = 0; part < parts; part++)
        if (!carries(s, part))
            send_partial(s, carrier_here(s, part), part_of(s, in, part, parts));
    for (int part = 0; part < parts; part++)
        if (carries(s, part))
            carry_part(s, cross, part, part_of(s, in, part, parts), part_of(s, out, part, parts));
    for (int part = 0; part < parts; part++)
        if (!carries(s, part))
            receive_from(s, carrier_here(s, part), part_of(s, out, part, parts));
}

static void cross_by_ring(struct schedule *s, int part, struct span in, struct span out)
{
    allreduce_round_ring(s, ring_of_carriers(s->layout, part), in, out);
}

static void cross_by_trees(struct schedule *s, int part, struct span in, struct span out)
{
    allreduce_over_tree(s, family_of_carriers(s->layout, part, (int)(s->slice % 2)), in, out);
}

static void with_rings(struct schedule *s)
{
    allreduce(s, cross_by_ring);
}

static void with_trees(struct schedule *s)
{
    allreduce(s, cross_by_trees);
}

/* The load if the carriers run this form among themselves. One with several parts takes them in turn. */
static struct load load_with(const struct form *between_hosts, struct scale scale)
{
    struct scale hosts = {
        .ranks = scale.hosts, .hosts = scale.hosts, .per_host = 1, .slowness = scale.slowness};
    hosts.tree_loads[1] = scale.tree_loads[1];
    hosts.tree_loads[1].depth = scale.tree_loads[1].network_depth;
    hosts.tree_loads[1].at_rank = scale.tree_loads[1].at_host;
    struct load network = form_load(between_hosts, hosts);
    double m = scale.per_host, turns = most_parts_carried(scale), within = (m - 1) / m;
    return (struct load){.steps = turns * network.steps + (m > 1 ? 2 : 0),
                         .network_steps = turns * network.steps,
                         .peers = turns * network.peers + m - 1,
                         .messages = turns * network.messages + 2 * (m - 1),
                         .mean_messages = network.mean_messages + 2 * (m - 1),
                         .sent = 2 * within + turns * network.sent / m,
                         .mean_sent = 2 * within + network.mean_sent / m,
                         .host_sent = network.sent,
                         .strain = network.strain,
                         .fill = network.fill,
                         .reduced = within + turns * network.reduced / m,
                         .pieces = m > 1 ? m : network.pieces,
                         .fan = m - 1};
}

static struct load rings_load(struct scale scale)
{
    struct load load = load_with(&ring_allreduce, scale);
    load.uplink_sent = load.host_sent;
    /* The first stage moves a whole part at a time, and the ring must cut that further. */
    if (scale.per_host > 1)
        load.pieces *= fmin(scale.hosts, 2);
    return load;
}

static struct load trees_load(struct scale scale)
{
    struct load load = load_with(&double_tree_allreduce, scale);
    load.uplink_sent = scale.tree_loads[1].at_uplink;
    return load;
}

const struct form hierarchical_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_HIERARCHICAL, with_rings,
                                            .load = rings_load};
const struct form hierarchical_tree_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_HIERARCHICAL,
                                                 with_trees,          trees_load,
                                                 .slice_multiple = 2, .variant = "tree"};
