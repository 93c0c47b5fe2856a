/* Starts and ends a job. */
#include "control/job.h"

#include "control/blame.h"
#include "control/census.h"
#include "control/launcher.h"
#include "control/outages.h"
#include "control/post.h"
#include "control/suspects.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/process.h"

#include <stdlib.h>
#include <string.h>

/* A neighbour that takes longer is dialled in the background, and the first call that needs it reports it. */
static const double dialling_seconds = 1;

static bool has_address(const struct host_info *host, const union address *address)
{
    for (size_t i = 0; i < MAX_MEMBER_ADDRESSES; i++)
        if (addresses_share_host(&host->addresses[i], address))
            return true;
    return false;
}

static bool find_address(void *context, int member, unsigned index, union address *address)
{
    const struct job *job = context;
    const struct host_info *theirs = job->members[member].host, *own = job->members[job->settings.rank].host;
    if (index > 0 && (index >= MAX_MEMBER_ADDRESSES || !theirs->addresses[index].any.sa_family))
        return false;
    /* An address that this host has too, such as that of a container bridge, leads to no other host. */
    *address = theirs->addresses[has_address(own, &theirs->addresses[index]) ? 0 : index];
    address_set_port(address, job->members[member].port);
    address_take_scope(address, &own->addresses[0]);
    return true;
}

static bool has_ended(void *context, int member)
{
    const struct job *job = context;
    const struct member *known = &job->members[member];
    return known->host->pid_space &&
           known->host->pid_space == job->members[job->settings.rank].host->pid_space &&
           process_has_ended(known->pid);
}

/* A job on loopback stays there. Any other listens on all of the host's networks, in case one of them fails.
 */
static xylem_status listen_for_members(struct job *job, const struct rendezvous *rendezvous,
                                       struct host_info *host, uint16_t *port)
{
    union address listener = rendezvous->route;
    memcpy(&host->addresses[0], &listener, address_length(&listener));
    if (!address_is_loopback(&listener) &&
        interfaces_list_others(&listener, host->addresses + 1, MAX_MEMBER_ADDRESSES - 1))
        listener = (union address){.v6.sin6_family = listener.any.sa_family};
    TRY(mesh_create(&listener, rendezvous->key, &job->settings, &job->mesh));
    *port = address_port(&listener);
    return XYLEM_OK;
}

/* Only a member that this one has dialled can see it die. */
static void dial_neighbours(struct job *job, double deadline)
{
    for (int member = 0; member < job->settings.size; member++)
        if (are_neighbours(job->settings.rank, member, job->settings.size))
            mesh_send(job->mesh, member, (struct frame){.kind = MAIL_PING}, NULL, 0, NULL);
    mesh_await_dials(job->mesh, fmin(deadline, clock_awake() + dialling_seconds));
}

/* The members of a host all count the same peers, and so agree on the size. */
static void fit_mapped_slots(struct job *job)
{
    uint64_t on_host = 0;
    for (int member = 0; member < job->settings.size; member++)
        on_host += job->host_of_member[member] == job->host_of_member[job->settings.rank];
    for (size_t i = 0; i < job->route_count; i++)
        if (job->routes[i].maps)
            route_fit_slots_to_cache(&job->routes[i], job->core_cache_bytes, on_host - 1);
}

static xylem_status meet(struct job *job, struct rendezvous *rendezvous)
{
    struct host_info host;
    uint16_t port;
    host_describe(&host);
    TRY(listen_for_members(job, rendezvous, &host, &port));
    TRY(job_find_members(job, rendezvous, &host, port));
    census_open(job);
    TRY(mesh_start(job->mesh, (struct mesh_owner){post_receive, post_parted, find_address, has_ended, job}));
    TRY(job_find_routes(job, rendezvous));
    fit_mapped_slots(job);
    dial_neighbours(job, rendezvous->deadline);
    /* Nobody goes on until everybody can. */
    return rendezvous_barrier(rendezvous);
}

static xylem_status start(struct job *job, bool has_secret)
{
    const struct settings *settings = &job->settings;
    size_t size = (size_t)settings->size;
    job->members = calloc(size, sizeof *job->members);
    job->route_of_member = calloc(size, sizeof *job->route_of_member);
    job->host_of_member = calloc(size, sizeof *job->host_of_member);
    job->partings = calloc(size, sizeof *job->partings);
    if (!job->members || !job->route_of_member || !job->host_of_member || !job->partings)
        return fail_no_memory("the table of ranks");
    if (size == 1) {
        struct host_info host;
        host_describe(&host);
        return job_find_members(job, NULL, &host, 0);
    }
    if (!has_secret && !settings_use_card(settings) && settings->rank == 0)
        log_at(XYLEM_LOG_WARN, "this job has no token, so any process that reaches its root can join; set "
                               "XYLEM_TOKEN to the same random text on all ranks");
    struct rendezvous rendezvous;
    xylem_status status = rendezvous_open(&rendezvous, settings);
    bool has_met = status == XYLEM_OK;
    if (has_met)
        status = meet(job, &rendezvous);
    rendezvous_close(&rendezvous, status);
    if (!has_met)
        error_set("%s%s%s", error_latest(), settings->launcher_hint,
                  rendezvous.has_met_other_launch
                      ? "; it met a rank of another launch, which joins only if "
                        "XYLEM_RANK, XYLEM_SIZE, XYLEM_ROOT and XYLEM_TOKEN are all set"
                      : "");
    return status;
}

static xylem_status check_identity(struct settings *settings)
{
    if (settings->rank == UNSET && settings->size <= 1) {
        settings->rank = 0;
        settings->size = 1;
    }
    if (settings->rank == UNSET || settings->size == UNSET)
        return fail(XYLEM_ERR_ARGUMENT,
                    "the setting %s is missing; set XYLEM_RANK and XYLEM_SIZE, or use a launcher",
                    settings->rank == UNSET ? "rank" : "size");
    if (settings->rank >= settings->size)
        return fail(XYLEM_ERR_ARGUMENT, "the setting rank is %d, but with size %d it must be at most %d",
                    settings->rank, settings->size, settings->size - 1);
    if (settings->size > 1 && !settings->root.host[0] && !settings_use_card(settings))
        return fail(XYLEM_ERR_ARGUMENT, "the setting root is missing; set XYLEM_ROOT to rank 0's host:port");
    return XYLEM_OK;
}

void job_init(struct job *job)
{
    pthread_mutex_init(&job->lock, NULL);
    job->users = 1;
    list_init(&job->groups);
    keyed_init(&job->groups_by_id);
    keyed_init(&job->early_mail);
    blame_init(job);
    list_init(&job->causes);
    list_init(&job->suspects);
    keyed_init(&job->device_pairs);
    keyed_init(&job->dead_ends);
}

xylem_status job_create(const struct settings *settings, struct job **out)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return fail_no_memory("a job");
    job->settings = *settings;
    job_init(job);
    xylem_status status = launcher_consult(&job->settings);
    if (status == XYLEM_OK)
        status = check_identity(&job->settings);
    if (status == XYLEM_OK)
        status = start(job, settings->token[0] != '\0');
    launcher_leave();
    if (status == XYLEM_OK)
        *out = job;
    else
        job_release(job);
    return status;
}

void job_retain(struct job *job)
{
    job->users++;
}

void job_release(struct job *job)
{
    if (--job->users > 0)
        return;
    mesh_destroy(job->mesh);
    census_free(job);
    post_clear(job);
    suspects_clear(job);
    outages_clear(job);
    for (size_t i = 0; i < job->route_count; i++)
        route_release(&job->routes[i]);
    free(job->members);
    free(job->hosts);
    free(job->locations);
    free(job->route_of_member);
    free(job->host_of_member);
    free(job->partings);
    free(job);
}
