/* Starts and ends a job. */
#include "control/job.h"

#include "control/group.h"
#include "control/launcher.h"
#include "util/log.h"

#include <stdlib.h>

static xylem_status meet(struct job *job, struct rendezvous *rendezvous)
{
    const struct settings *settings = &job->settings;
    struct member self;
    member_describe_self(&self, settings);
    self.address = rendezvous->route;
    TRY(mesh_create(&self.address, rendezvous->key, settings, &job->mesh));
    TRY(rendezvous_share(rendezvous, &self, sizeof self, job->members));
    xylem_status status = members_reconcile(job);
    rendezvous->failure_is_shared = status != XYLEM_OK;
    TRY(status);
    TRY(job_find_routes(job, rendezvous));
    TRY(mesh_start(job->mesh, job->addresses, (struct mesh_listener){groups_receive, groups_parted, job}));
    /* Nobody goes on until everybody can. */
    return rendezvous_share(rendezvous, &self, 0, &self);
}

static xylem_status start(struct job *job, bool has_secret)
{
    const struct settings *settings = &job->settings;
    size_t size = (size_t)settings->size;
    job->members = calloc(size, sizeof *job->members);
    job->addresses = calloc(size, sizeof *job->addresses);
    job->route_of_member = calloc(size, sizeof *job->route_of_member);
    job->host_of_member = calloc(size, sizeof *job->host_of_member);
    job->partings = calloc(size, sizeof *job->partings);
    if (!job->members || !job->addresses || !job->route_of_member || !job->host_of_member || !job->partings)
        return fail_no_memory("the table of ranks");
    if (size == 1) {
        member_describe_self(job->members, settings);
        return members_reconcile(job);
    }
    if (!has_secret && !settings->store.set && settings->rank == 0)
        log_at(XYLEM_LOG_WARN, "this job has no token, so any process that reaches its root can join; set "
                               "XYLEM_TOKEN to the same random text on all ranks");
    struct rendezvous rendezvous;
    xylem_status status = rendezvous_open(&rendezvous, settings);
    if (status == XYLEM_OK)
        status = meet(job, &rendezvous);
    rendezvous_close(&rendezvous, status);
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
    if (settings->size > 1 && !settings->root.host[0] && !settings->store.set)
        return fail(XYLEM_ERR_ARGUMENT, "the setting root is missing; set XYLEM_ROOT to rank 0's host:port");
    return XYLEM_OK;
}

xylem_status job_create(const struct settings *settings, struct job **out)
{
    struct job *job = malloc(sizeof *job);
    if (!job)
        return fail_no_memory("a job");
    *job = (struct job){.settings = *settings, .lock = PTHREAD_MUTEX_INITIALIZER, .users = 1};
    list_init(&job->groups);
    list_init(&job->early_mail);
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
    mail_free_all(&job->early_mail);
    bytes_free(&job->closed_groups);
    for (size_t i = 0; i < job->route_count; i++)
        route_release(&job->routes[i]);
    free(job->members);
    free(job->addresses);
    free(job->route_of_member);
    free(job->host_of_member);
    free(job->partings);
    free(job);
}
