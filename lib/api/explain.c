/* Tells the log what a new communicator has chosen, and why. */
#include "api/comm.h"

#include "algorithms/shapes.h"
#include "util/log.h"

#include <inttypes.h>
#include <math.h>

static struct phrase own_number(const xylem_comm *comm)
{
    return group_number_rank(&comm->engine->group, comm->rank);
}

static struct phrase neighbour(const struct engine *engine, int rank)
{
    if (rank == NOBODY)
        return phrase("none");
    const struct route *route = &engine->group.job->routes[engine->route_of_rank[rank]];
    return phrase("%d by %s", engine->group.member_of_rank[rank], route->devices[0]->transport->name);
}

static void explain_routes(const xylem_comm *comm)
{
    const struct engine *engine = comm->engine;
    const struct job *job = engine->group.job;
    for (size_t i = 0; i < job->route_count; i++) {
        const struct route *route = &job->routes[i];
        int peers = 0;
        for (int rank = 0; rank < comm->size; rank++)
            peers += rank != comm->rank && engine->route_of_rank[rank] == i;
        if (peers)
            log_at(XYLEM_LOG_INFO,
                   "%s: %s on device %s for %d of its peers, as the first of %s that reaches them; "
                   "slots hold %s",
                   own_number(comm).text, route->devices[0]->transport->name, route_name_devices(route).text,
                   peers, transport_list_text(settings_transports(&job->settings)).text,
                   phrase_bytes(route->eager_limit).text);
    }
}

static void explain_unevenness(const xylem_comm *comm)
{
    const struct engine *engine = comm->engine;
    const struct layout *layout = &engine->layout;
    const struct link_cost *network = &engine->tuner.model.network;
    if (layout->racks > 1)
        log_at(XYLEM_LOG_INFO, "%d racks; the thinnest uplink %s %s", layout->racks,
               network->uplink_bandwidth > 0 ? "carried" : "is assumed to carry",
               phrase_rate(model_uplink_bandwidth(&engine->tuner.model)).text);
    for (int host = 0; host < layout->hosts; host++) {
        int rank = layout->rank_at[layout->host_start[host]];
        if (layout->slowness[host] > 1)
            log_at(XYLEM_LOG_INFO, "rank %d (%s) has a slow link: %s", engine->group.member_of_rank[rank],
                   engine->group.job->members[engine->group.member_of_rank[rank]].host->name,
                   phrase_rate(network->bandwidth / layout->slowness[host]).text);
    }
}

static const char *reason_for_tree(const struct layout *layout, int tree)
{
    if (layout->branches)
        return tree ? "in reverse, so that leaves and inner ranks swap where they are equally fast"
                    : "each rack is a subtree, and slow hosts are its leaves";
    return tree ? "shifted by one, so that leaves and inner ranks swap"
                : "in ring order, so that most edges stay on a host";
}

static void explain_neighbours(const xylem_comm *comm)
{
    const struct engine *engine = comm->engine;
    struct ring ring = ring_of(&engine->layout);
    log_at(XYLEM_LOG_INFO,
           "%s: ring: from %s, to %s; a host's ranks are adjacent, so the ring enters each host once%s",
           own_number(comm).text, neighbour(engine, ring.previous).text, neighbour(engine, ring.next).text,
           engine->layout.racks > 1 ? ", and each rack" : "");
    for (int tree = 0; tree < 2; tree++) {
        struct family family = binary_family(&engine->layout, tree);
        log_at(XYLEM_LOG_INFO, "%s: tree %d: parent %s; children %s, %s; %s", own_number(comm).text, tree,
               neighbour(engine, family.parent).text,
               neighbour(engine, family.child_count > 0 ? family.children[0] : NOBODY).text,
               neighbour(engine, family.child_count > 1 ? family.children[1] : NOBODY).text,
               reason_for_tree(&engine->layout, tree));
    }
}

void comm_explain(const xylem_comm *comm)
{
    if (!log_shows(XYLEM_LOG_INFO) || comm->size == 1)
        return;
    const struct model *model = &comm->engine->tuner.model;
    if (comm->rank == 0)
        log_at(XYLEM_LOG_INFO, "%d ranks on %.0f host(s), %.3g to a processor; algorithm %s%s", comm->size,
               model->scale.hosts, model->crowding, algorithm_names[model->forced],
               model->reproducible ? ", reproducible" : "");
    if (comm->rank == 0 && model->scale.hosts > 1)
        log_at(XYLEM_LOG_INFO, "network: latency %s, overhead %s, rate %s, or %s in a burst",
               phrase_seconds(model->network.latency).text, phrase_seconds(model->network.overhead).text,
               phrase_rate(model->network.bandwidth).text,
               phrase_rate(fmax(model->network.burst_bandwidth, model->network.bandwidth)).text);
    if (comm->rank == 0 && model_fit(model, comm->size - 1) != FIT_BUDGET)
        log_at(XYLEM_LOG_INFO,
               "auto avoids algorithms that connect a rank to every other; to allow them, raise `ulimit -n` "
               "from %" PRIu64 " to %.0f",
               model->descriptor_limit, model_limit_for(model, comm->size - 1));
    if (comm->rank == 0)
        explain_unevenness(comm);
    explain_routes(comm);
    explain_neighbours(comm);
}
