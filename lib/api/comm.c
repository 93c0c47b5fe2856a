/* Creating, describing and destroying communicators. */
#include "api/comm.h"

#include "control/causes.h"
#include "control/post.h"
#include "engine/life.h"
#include "reduce/float_mode.h"
#include "util/numbers.h"
#include "util/streams.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void describe_routes(xylem_comm *comm)
{
    struct engine *engine = comm->engine;
    const struct job *job = engine->group.job;
    bool used[MAX_TRANSPORTS] = {false};
    for (int rank = 0; rank < comm->size; rank++)
        used[engine->route_of_rank[rank]] |= rank != comm->rank;
    for (size_t i = 0; i < job->route_count; i++)
        if (used[i])
            text_append(engine->transports, sizeof engine->transports, "%s%s",
                        engine->transports[0] ? "," : "", job->routes[i].devices[0]->transport->name);
    if (comm->size == 1)
        text_copy(engine->transports, sizeof engine->transports, "none");
}

__attribute__((noinline)) xylem_status comm_create(struct job *job, const struct charter *charter,
                                                   struct link_cost network, xylem_comm **out)
{
    xylem_comm *comm = calloc(1, sizeof *comm);
    xylem_status status =
        comm ? engine_create(job, charter, network, &comm->engine) : fail_no_memory("a communicator");
    if (status != XYLEM_OK) {
        free(comm);
        return status;
    }
    comm->rank = comm->engine->group.rank;
    comm->size = charter->size;
    memcpy(comm->stem, charter->name, sizeof comm->stem);
    describe_routes(comm);
    if (charter->id != GROUP_MEASURING)
        comm_explain(comm);
    *out = comm;
    return XYLEM_OK;
}

xylem_status comm_create_child(const xylem_comm *parent, const struct charter *charter, xylem_comm **comm)
{
    struct engine *engine = parent->engine;
    /* A rank that rounded the child's loads differently could choose another algorithm. */
    float_mode callers;
    float_mode_enter(&callers);
    xylem_status status = comm_create(engine->group.job, charter, engine->tuner.model.network, comm);
    float_mode_leave(&callers);
    TRY(status);
    engine_lock(engine);
    double timeout = engine->timeout;
    engine_unlock(engine);
    return engine_set_timeout((*comm)->engine, timeout);
}

xylem_status comm_abandon_child(const xylem_comm *parent, const struct charter *charter, int rank,
                                xylem_status status)
{
    struct job *job = parent->engine->group.job;
    error_set("%s could not create the communicator: %s",
              member_name(job, job->settings.rank, charter->name, rank).text, error_latest());
    causes_note_own(job, error_latest());
    post_abandon(job, charter->id, status);
    return status;
}

struct charter comm_charter(const xylem_comm *parent, enum birth birth, uint64_t occasion, uint64_t which,
                            const char *parents_name, const char *label)
{
    struct origin origin = {parent->engine->group.id, birth, occasion, which};
    struct charter charter = {origin_id(origin), .origin = origin};
    /* A long line of ancestors gives way to the label, which tells siblings apart. */
    text_copy_printable(charter.name,
                        sizeof charter.name - smaller(strlen(label) + 1, sizeof charter.name - 1),
                        parents_name);
    text_append(charter.name, sizeof charter.name, "%s", charter.name[0] ? "/" : "");
    size_t length = strlen(charter.name);
    text_copy_printable(charter.name + length, sizeof charter.name - length, label);
    return charter;
}

__attribute__((noinline)) static xylem_status start_job(const struct settings *settings, xylem_comm **comm)
{
    /* The resolver, PMIx and its threads make descriptors too. */
    RESERVE_STANDARD_STREAMS();
    struct job *job;
    TRY(job_create(settings, &job));
    struct link_cost network;
    xylem_status status = network_find_cost(job, &network);
    if (status == XYLEM_OK)
        status =
            comm_create(job, &(struct charter){GROUP_WHOLE_JOB, .size = job->settings.size}, network, comm);
    job_release(job);
    return status;
}

xylem_status comm_start_job(const struct settings *settings, xylem_comm **comm)
{
    /* All ranks must work out the same figures for the cost model. */
    float_mode callers;
    float_mode_enter(&callers);
    xylem_status status = start_job(settings, comm);
    float_mode_leave(&callers);
    return status;
}

xylem_status comm_read_settings(const xylem_config *config, struct settings *settings)
{
    TRY(settings_resolve(config, settings));
    settings_apply_log_level(settings);
    settings_warn_of_strays();
    return XYLEM_OK;
}

xylem_status xylem_comm_create(const xylem_config *config, xylem_comm **comm)
{
    if (!comm)
        return report_argument("xylem_comm_create: comm is null");
    *comm = NULL;
    struct settings settings;
    TRY(reported(comm_read_settings(config, &settings)));
    return reported(comm_start_job(&settings, comm));
}

xylem_status xylem_comm_destroy(xylem_comm *comm)
{
    if (!comm)
        return XYLEM_OK;
    if (comm->is_view) {
        engine_release(comm->engine);
        free(comm);
        return XYLEM_OK;
    }
    xylem_status status = reported(gpu_close_engine(comm->engine));
    free(comm);
    return status;
}

void xylem_comm_abort(xylem_comm *comm)
{
    if (comm)
        engine_break(comm->engine, fail(XYLEM_ERR_ABORTED, "it aborted the communicator"));
}

xylem_status xylem_comm_status(xylem_comm *comm)
{
    if (!comm)
        return report_argument("xylem_comm_status: comm is null");
    struct engine *engine = comm->engine;
    TRY(reported(engine_check_owner(engine)));
    /* The engine's lock may be held for a long time, and the group's copy of the failure needs none. */
    xylem_status status = engine->group.failure;
    if (status == XYLEM_OK)
        return XYLEM_OK;
    engine->failure_is_known = true;
    return reported(fail(status, "%s", engine->group.failure_text));
}

xylem_status xylem_comm_set_timeout(xylem_comm *comm, double seconds)
{
    if (!comm)
        return report_argument("xylem_comm_set_timeout: comm is null");
    if (!(seconds >= 0))
        return report_argument("xylem_comm_set_timeout: seconds is %g; it must be 0 or more", seconds);
    return reported(engine_set_timeout(comm->engine, seconds > 0 ? seconds : INFINITY));
}

int xylem_comm_rank(const xylem_comm *comm)
{
    return comm ? comm->rank : -1;
}

int xylem_comm_size(const xylem_comm *comm)
{
    return comm ? comm->size : -1;
}

xylem_status xylem_comm_stats(xylem_comm *comm, xylem_stats *stats)
{
    if (!comm || !stats)
        return report_argument("xylem_comm_stats: %s is null", comm ? "stats" : "comm");
    if (stats->size < sizeof stats->size)
        return report_argument("xylem_comm_stats: set stats->size to sizeof(xylem_stats) first");
    struct engine *engine = comm->engine;
    const struct channel_stats *counts = &engine->stats;
    TRY(reported(engine_check_owner(engine)));
    engine_lock(engine);
    xylem_stats all = {.size = smaller(stats->size, sizeof all),
                       .bytes_sent = counts->bytes_sent,
                       .bytes_copied = counts->bytes_copied,
                       .writes = counts->writes,
                       .inline_writes = counts->inline_writes,
                       .registrations = counts->registrations,
                       .buffer_bytes = counts->buffer_bytes,
                       .peers = counts->peers,
                       .links = counts->links,
                       .algorithm = engine->latest_algorithm,
                       .transports = engine->transports,
                       .waiting_seconds = engine->waiting.seconds,
                       .links_down = counts->links_down,
                       .link_failures = counts->link_failures,
                       .link_returns = counts->link_returns,
                       .writes_resent = counts->writes_resent};
    engine_unlock(engine);
    memcpy(stats, &all, all.size);
    return XYLEM_OK;
}
