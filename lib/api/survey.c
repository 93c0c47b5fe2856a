/* Runs the survey of the network over a communicator. */
#include "api/comm.h"

#include "util/clock.h"
#include "util/numbers.h"

#include <stdlib.h>

struct probe {
    xylem_comm *comm;
    uint8_t *memory; /* twice MOST_TIMED_BYTES */
};

static xylem_status pass(const struct probe *probe, int to, int from, size_t bytes)
{
    xylem_request *receiving;
    TRY(xylem_recv(probe->comm, probe->memory + bytes, bytes, XYLEM_UINT8, from, 0, &receiving));
    xylem_status sent = xylem_send(probe->comm, probe->memory, bytes, XYLEM_UINT8, to, 0, NULL);
    if (sent == XYLEM_OK)
        return xylem_wait(receiving);
    struct error_text cause = error_copy();
    xylem_comm_abort(probe->comm);
    xylem_wait(receiving);
    return fail(sent, "%s", cause.text);
}

static xylem_status time_pass(void *context, int to, int from, size_t bytes, double *seconds)
{
    TRY(pass(context, to, from, 1)); /* opens the connections... */
    TRY(pass(context, from, to, 1)); /* ...and starts both ends together */
    double start = clock_now();
    TRY(pass(context, to, from, bytes));
    TRY(pass(context, from, to, 1)); /* a send may end while its data is still on the way */
    *seconds = clock_now() - start;
    return XYLEM_OK;
}

static xylem_status share_longest(void *context, double *seconds, int count)
{
    const struct probe *probe = context;
    return xylem_allreduce(probe->comm, seconds, seconds, (size_t)count, XYLEM_FLOAT64, XYLEM_MAX, NULL);
}

/* Leaves out the port. */
static uint64_t digest_of(const union address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr;
    return hash_bytes(HASH_START, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
}

static xylem_status survey_members(struct probe *probe, struct member *members, struct surveyed_host *hosts,
                                   size_t bytes, struct link_cost *cost)
{
    const struct layout *layout = &probe->comm->engine->layout;
    for (int host = 0; host < layout->hosts; host++) {
        const struct member *member = &members[layout->rank_at[layout->host_start[host]]];
        hosts[host] = (struct surveyed_host){digest_of(&member->host->addresses[0]), .slowness = 1};
    }
    TRY(survey_run(&(struct surveyor){probe, time_pass, share_longest}, layout, bytes, hosts, cost));
    for (int rank = 0; rank < layout->size; rank++)
        members[rank].slowness = hosts[layout->host_of[rank]].slowness;
    return XYLEM_OK;
}

xylem_status network_survey(xylem_comm *comm, uint8_t *memory, size_t bytes, struct link_cost *cost)
{
    struct engine *engine = comm->engine;
    struct probe probe = {.comm = comm};
    probe.memory = memory;
    struct surveyed_host *hosts = calloc((size_t)engine->layout.hosts, sizeof *hosts);
    xylem_status status = hosts ? survey_members(&probe, engine->group.job->members, hosts, bytes, cost)
                                : fail_no_memory("timing the network");
    free(hosts);
    /* Any other failure came from the communicator, so the other ranks know of it. */
    return status == XYLEM_ERR_RESOURCE ? engine_break(engine, status) : status;
}
