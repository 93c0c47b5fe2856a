/* Builds an engine, and takes it down. */
#include "engine/life.h"

#include "control/causes.h"
#include "control/outages.h"
#include "control/post.h"
#include "engine/failure.h"
#include "engine/lane.h"
#include "engine/leaving.h"
#include "engine/mail.h"
#include "engine/mismatch.h"
#include "engine/progress.h"
#include "engine/step.h"
#include "engine/verdict.h"
#include "util/system.h"

#include <stdlib.h>

static void carry_note(void *context, int peer, const struct link_note *note)
{
    struct engine *engine = context;
    group_send(&engine->group, peer, MAIL_LINK_NOTE, note, sizeof *note);
}

static struct phrase name_rank(void *context, int rank)
{
    const struct engine *engine = context;
    return group_number_rank(&engine->group, rank);
}

static void tell_of_link(void *context, const struct link_news *news)
{
    struct engine *engine = context;
    outages_take_news(&engine->group, news);
}

static bool has_worked(void *context, struct device_pair pair)
{
    struct engine *engine = context;
    return outages_has_worked(&engine->group, pair);
}

static bool leads_nowhere(void *context, struct device_pair pair, const char *their_device)
{
    struct engine *engine = context;
    return outages_leads_nowhere(&engine->group, pair, their_device);
}

static double cut_off_since(void *context, int peer)
{
    const struct engine *engine = context;
    return mesh_cut_off_since(engine->group.job->mesh, engine->group.member_of_rank[peer]);
}

static const struct link_keeper keeper = {tell_of_link, has_worked, leads_nowhere, cut_off_since};

static void alert(void *context)
{
    struct engine *engine = context;
    bell_ring(engine->bell);
    progress_summon(engine, true);
}

static xylem_status fit_to_sites(struct layout *layout, const struct group *group)
{
    struct site *sites = calloc((size_t)group->size, sizeof *sites);
    if (!sites)
        return fail_no_memory("a communicator");
    for (int rank = 0; rank < group->size; rank++) {
        const struct member *member = &group->job->members[group->member_of_rank[rank]];
        /* On one host no link is used. */
        sites[rank] = (struct site){member->location, layout->hosts > 1 ? member->slowness : 1};
    }
    xylem_status status = layout_arrange(layout, sites);
    free(sites);
    return status;
}

static int host_of_rank(const struct group *group, int rank)
{
    return group->job->host_of_member[group->member_of_rank[rank]];
}

static int by_host(const void *a, const void *b, void *group)
{
    return host_of_rank(group, *(const int *)a) - host_of_rank(group, *(const int *)b);
}

/* The labels stay below the group's size, so that the layout needs no table of the job's. */
static void label_hosts(struct group *group, int *labels, int *ranks)
{
    for (int rank = 0; rank < group->size; rank++)
        ranks[rank] = rank;
    qsort_r(ranks, (size_t)group->size, sizeof *ranks, by_host, group);
    for (int i = 0; i < group->size; i++)
        labels[ranks[i]] = i > 0 && by_host(&ranks[i - 1], &ranks[i], group) == 0 ? labels[ranks[i - 1]] : i;
}

static xylem_status lay_out(struct engine *engine)
{
    struct group *group = &engine->group;
    const struct job *job = group->job;
    int *hosts = calloc(2 * (size_t)group->size, sizeof *hosts);
    engine->route_of_rank = calloc((size_t)group->size, sizeof *engine->route_of_rank);
    engine->trouble.ranks = calloc((size_t)group->size, sizeof *engine->trouble.ranks);
    if (!hosts || !engine->route_of_rank || !engine->trouble.ranks) {
        free(hosts);
        return fail_no_memory("a communicator");
    }
    for (int rank = 0; rank < group->size; rank++) {
        engine->route_of_rank[rank] = job->route_of_member[group->member_of_rank[rank]];
        const struct route *route = &job->routes[engine->route_of_rank[rank]];
        if (route->pins && rank != group->rank)
            engine->pinning_route = route;
    }
    label_hosts(group, hosts, hosts + group->size);
    xylem_status status = layout_create(&engine->layout, group->rank, group->size, hosts, group->size);
    free(hosts);
    return status == XYLEM_OK ? fit_to_sites(&engine->layout, group) : status;
}

static void complete_model(struct engine *engine)
{
    const struct job *job = engine->group.job;
    const struct layout *layout = &engine->layout;
    struct model *model = &engine->tuner.model;
    model->scale = scale_of(layout);
    model->local = shared_memory_cost;
    model->crowding = job->crowding;
    model->core_cache_bytes = job->core_cache_bytes;
    model->descriptor_limit = job->descriptor_limit;
    model->lock_limit = job->lock_limit;
    model->forced = (enum algorithm)job->settings.algorithm;
    model->reproducible = job->settings.reproducible;
    for (size_t i = 0; i < job->route_count; i++)
        if (job->routes[i].needed && !job->routes[i].maps) {
            model->eager_limit = job->routes[i].eager_limit;
            model->slots = job->routes[i].slots;
        }
    /* All of a host's ranks keep an input and an output in the one cache. */
    engine->streaming_bytes = job->shared_cache_bytes / 2 / (size_t)layout->most_on_a_host;
}

static xylem_status build(struct engine *engine, struct job *job, const struct charter *charter)
{
    TRY(group_open(&engine->group, job, charter));
    TRY(lay_out(engine));
    TRY(bell_open(&engine->bell));
    TRY(track_open(engine, &engine->track));
    struct channel_owner owner = {.self = engine->group.rank,
                                  .peer_count = charter->size,
                                  .routes = job->routes,
                                  .route_of_peer = engine->route_of_rank,
                                  .failure = &engine->channel_failure,
                                  .stats = &engine->stats,
                                  .demand = &engine->demand,
                                  .carry = carry_note,
                                  .context = engine,
                                  .name = name_rank,
                                  .keeper = &keeper,
                                  .link_timeout = job->settings.link_timeout,
                                  .latency = engine->tuner.model.network.latency};
    TRY(channel_create(&owner, &engine->channel));
    complete_model(engine);
    TRY(progress_enrol(engine));
    post_open(&engine->group, alert, engine);
    return XYLEM_OK;
}

static void free_lanes(struct list *lanes)
{
    list_each_safe(struct lane, lane, lanes) {
        lane_destroy(lane);
        free(lane);
    }
    list_init(lanes);
}

/* The channel is gone already, and no mail comes. */
static void dismantle(struct engine *engine)
{
    progress_withdraw(engine);
    engine_lock(engine);
    group_close(&engine->group);
    free_lanes(&engine->lanes);
    free_lanes(&engine->spare_lanes);
    layout_destroy(&engine->layout);
    free(engine->route_of_rank);
    free(engine->trouble.ranks);
    agreement_destroy(engine->shrinking.agreement);
    descriptor_close(&engine->bell);
    track_close(engine->track);
    engine->track = NULL;
    engine_unlock(engine);
    engine_release(engine);
}

xylem_status engine_create(struct job *job, const struct charter *charter, struct link_cost network,
                           struct engine **out)
{
    struct engine *engine = malloc(sizeof *engine);
    if (!engine)
        return fail_no_memory("a communicator");
    *engine = (struct engine){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .references = 1,
                              .turn = PTHREAD_COND_INITIALIZER,
                              .bell = -1,
                              .timeout = job->settings.timeout,
                              .crowded = job->crowded,
                              .fork_depth = fork_depth,
                              .latest_algorithm = "none",
                              .tuner.model.network = network};
    list_init(&engine->p2p);
    keyed_init(&engine->own_sends);
    keyed_init(&engine->own_receives);
    keyed_init(&engine->any_receives);
    keyed_init(&engine->announced);
    keyed_init(&engine->bodies);
    keyed_init(&engine->gated_sends);
    list_init(&engine->trouble.timed);
    list_init(&engine->trouble.watched);
    list_init(&engine->collectives);
    list_init(&engine->lanes);
    list_init(&engine->spare_lanes);
    list_init(&engine->spare_requests);
    xylem_status status = build(engine, job, charter);
    if (status == XYLEM_OK) {
        *out = engine;
        return XYLEM_OK;
    }
    channel_destroy(engine->channel);
    dismantle(engine);
    return status;
}

xylem_status engine_close(struct engine *engine)
{
    if (engine_is_inherited(engine))
        return XYLEM_OK;
    engine_lock(engine);
    engine_finish_detached(engine);
    if (engine_is_running(engine))
        channel_heed_all(engine->channel);
    engine_step(engine);
    mismatch_check_unexpected(engine);
    /* Leaving in silence would hide the failure that is about to be declared. */
    if (engine->channel_failure.status != XYLEM_OK)
        verdict_check(engine, INFINITY);
    if (engine->channel)
        engine_deliver_what_was_sent(engine);
    else
        engine_announce_leaving(engine);
    if (engine->failure != XYLEM_OK)
        causes_let_own_fade(engine->group.job);
    post_close(&engine->group); /* or this would be passed on to the others as a failure */
    engine_fail_locally(engine, XYLEM_ERR_ABORTED, "the communicator was destroyed first");
    xylem_status status = XYLEM_OK;
    if ((engine->failure == XYLEM_ERR_MISMATCH || engine->detached_has_failed) && !engine->failure_is_known)
        status = fail(engine->failure, "%s", engine->failure_text);
    engine_unlock(engine);
    dismantle(engine);
    return status;
}
