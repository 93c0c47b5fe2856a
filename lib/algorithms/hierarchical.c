/* Hierarchical all-reduce. A host's ranks reduce through shared memory, each taking one part. Each part then
 * goes round its own ring of hosts, so a host's link carries the message as if the host were one rank, and
 * all of its processors share the work. A host with fewer ranks than there are parts gives some of them
 * several. */
#include "algorithms/algorithms.h"
#include "algorithms/ring.h"

#include <math.h>

static int owner_of(const struct layout *layout, int host, int part)
{
    int first = layout->host_start[host];
    return layout->rank_at[first + part % (layout->host_start[host + 1] - first)];
}

static void carry_part(struct schedule *s, int part, struct span in, struct span out)
{
    const struct layout *layout = s->layout;
    int host = layout->host_of[layout->rank], first = layout->host_start[host],
        end = layout->host_start[host + 1];
    if (end - first > 1) {
        for (int position = first; position < end; position++) {
            int rank = layout->rank_at[position];
            operand(s, rank == layout->rank ? in : borrow_from(s, rank, in.count));
        }
        in = layout->hosts == 1 ? out : room_for_partial(s, out);
        reduce_to(s, in, layout->hosts == 1);
    }
    if (layout->hosts > 1)
        allreduce_round_ring(s,
                             (struct ring){.size = layout->hosts,
                                           .place = host,
                                           .next = owner_of(layout, wrap(host + 1, layout->hosts), part),
                                           .previous = owner_of(layout, wrap(host - 1, layout->hosts), part)},
                             in, out);
    for (int position = first; position < end; position++)
        if (layout->rank_at[position] != layout->rank)
            send_to(s, layout->rank_at[position], out);
}

static void allreduce(struct schedule *s)
{
    const struct layout *layout = s->layout;
    int host = layout->host_of[layout->rank], parts = layout->most_on_a_host;
    struct span in = message(s, BUFFER_IN), out = message(s, BUFFER_OUT);
    for (int part = 0; part < parts; part++)
        if (owner_of(layout, host, part) != layout->rank)
            send_partial(s, owner_of(layout, host, part), part_of(s, in, part, parts));
    for (int part = 0; part < parts; part++)
        if (owner_of(layout, host, part) == layout->rank)
            carry_part(s, part, part_of(s, in, part, parts), part_of(s, out, part, parts));
    for (int part = 0; part < parts; part++)
        if (owner_of(layout, host, part) != layout->rank)
            receive_from(s, owner_of(layout, host, part), part_of(s, out, part, parts));
}

static struct load allreduce_load(struct scale scale)
{
    double h = scale.hosts, m = scale.per_host, host_sent = 2 * (h - 1) / h;
    double sent = 2 * (m - 1) / m + host_sent / m;
    return (struct load){
        .steps = 2 * (h - 1) + (m > 1 ? 2 : 0),
        .network_steps = 2 * (h - 1),
        .messages = 2 * (h - 1) + 2 * (m - 1),
        .sent = sent,
        .host_sent = host_sent,
        .uplink_sent = host_sent,
        .reduced = sent / 2,
        /* The first stage moves a whole part at a time, and the ring must cut that further. */
        .pieces = m > 1 ? m * fmin(h, 2) : h,
        .fan = m - 1};
}

const struct form hierarchical_allreduce = {OPERATION_ALLREDUCE, ALGORITHM_HIERARCHICAL, allreduce,
                                            .load = allreduce_load};
