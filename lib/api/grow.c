/* Grows a communicator. Its ranks and the newcomers start a new job, which counts only once all have it, so
 * the old communicator is never at stake. */
#include "api/comm.h"

#include "control/lobby.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/numbers.h"

#include <stdlib.h>
#include <string.h>

/* The other ranks hear from the keeper this often, so a long wait for newcomers is no stall. A newcomer
 * knocks twice in that time. */
static const double gathering_seconds = 0.1;

/* Ranks may leave a failed start-up this much further apart than its timeout. */
static const double straggling_seconds = 15;

struct growth {
    xylem_comm *comm; /* for host memory, even if the caller gave a view */
    struct settings settings;
    int keeper;
    bool all_here;       /* all share one loopback interface */
    struct lobby *lobby; /* null but on the keeper */
    struct appointment appointment;
};

static double voting_seconds(double timeout)
{
    return 2 * timeout + straggling_seconds;
}

/* Gives all ranks the failure of the lowest that has one. */
static xylem_status share_failure(xylem_comm *comm, xylem_status own)
{
    struct failure failure = {.status = own};
    text_copy(failure.text, sizeof failure.text, error_latest());
    int32_t lowest = own == XYLEM_OK ? comm->size : comm->rank;
    TRY(xylem_allreduce(comm, &lowest, &lowest, 1, XYLEM_INT32, XYLEM_MIN, NULL));
    if (lowest == comm->size)
        return XYLEM_OK;
    TRY(xylem_broadcast(comm, &failure, sizeof failure, XYLEM_UINT8, lowest, NULL));
    return fail((xylem_status)failure.status, "%s: %.*s", group_name_rank(&comm->engine->group, lowest).text,
                (int)sizeof failure.text, failure.text);
}

/* What a launcher said holds only for the job that it started. */
static xylem_status choose_settings(struct growth *growth, const xylem_config *config)
{
    struct engine *engine = growth->comm->engine;
    struct settings *settings = &growth->settings;
    *settings = engine->group.job->settings;
    memset(&settings->job_identity, 0, sizeof *settings - offsetof(struct settings, job_identity));
    settings->rank = growth->comm->rank;
    settings->appointment = NULL;
    engine_lock(engine);
    settings->timeout = engine->timeout;
    engine_unlock(engine);

    settings->store = config ? config->values.store : (xylem_store){0};
    if (settings->store.set)
        settings->store_host = config->values.store_host;
    if (config && settings_is_given(config, "root"))
        settings->root = config->values.root;
    if (config && settings_is_given(config, "token"))
        memcpy(settings->token, config->values.token, TOKEN_BYTES);
    if (!settings->root.host[0] && !settings->store.set)
        return fail(XYLEM_ERR_ARGUMENT,
                    "this job has no root at which newcomers could find it; pass a config "
                    "with a root or a store");
    return XYLEM_OK;
}

/* The keeper is the lowest rank on the root's host, or else rank 0. */
static xylem_status elect_keeper(struct growth *growth)
{
    xylem_comm *comm = growth->comm;
    bool hosts_root = !growth->settings.store.set && lobby_is_root_here(&growth->settings);
    uint64_t network = interfaces_identity(),
             least[] = {(uint64_t)(hosts_root ? comm->rank : comm->size), network, ~network};
    TRY(xylem_allreduce(comm, least, least, LENGTH_OF(least), XYLEM_UINT64, XYLEM_MIN, NULL));
    growth->keeper = (int)least[0] % comm->size;
    growth->all_here = least[1] == ~least[2];
    return XYLEM_OK;
}

/* Leaves the new job's size in the settings. */
static xylem_status gather(struct growth *growth, int most, double seconds)
{
    struct lobby *lobby = growth->lobby;
    xylem_status status = lobby ? lobby_open(lobby, &growth->settings) : XYLEM_OK;
    double deadline = clock_awake() + fmax(seconds, gathering_seconds),
           round = fmin(gathering_seconds, growth->settings.timeout / 4);
    struct {
        int32_t newcomers, is_final, all_here;
    } news = {0};
    while (!news.is_final) {
        if (lobby && status == XYLEM_OK)
            status = lobby_gather(lobby, most, fmin(deadline - clock_awake(), round));
        if (lobby) {
            news.newcomers = lobby_count(lobby);
            news.is_final = status != XYLEM_OK || news.newcomers == most || clock_awake() >= deadline;
            news.all_here = growth->all_here && lobby_guests_are_on(lobby, interfaces_identity());
        }
        TRY(xylem_broadcast(growth->comm, &news, sizeof news, XYLEM_UINT8, growth->keeper, NULL));
    }
    growth->settings.size = growth->comm->size + news.newcomers;
    growth->all_here = news.all_here;
    return share_failure(growth->comm, status);
}

static xylem_status make_appointment(struct growth *growth)
{
    xylem_comm *comm = growth->comm;
    struct settings *settings = &growth->settings;
    struct appointment *appointment = &growth->appointment;
    TRY(share_failure(comm, comm->rank == 0 ? card_open(settings, growth->all_here, &appointment->listener,
                                                        &appointment->card)
                                            : XYLEM_OK));
    TRY(xylem_broadcast(comm, &appointment->card, sizeof appointment->card, XYLEM_UINT8, 0, NULL));
    if (growth->lobby)
        lobby_invite(growth->lobby,
                     (struct invitation){comm->size, settings->size, comm->size, settings->algorithm,
                                         settings->reproducible, transport_list_text(&settings->transport),
                                         appointment->card});
    return XYLEM_OK;
}

static xylem_status start_grown_job(struct settings settings, struct appointment *appointment, int old_size,
                                    xylem_comm **grown)
{
    int *previous_ranks = calloc((size_t)settings.size, sizeof *previous_ranks);
    if (!previous_ranks)
        return fail_no_memory("a communicator");
    for (int rank = 0; rank < settings.size; rank++)
        previous_ranks[rank] = rank < old_size ? rank : -1;
    settings.store = (xylem_store){0};
    settings.appointment = appointment;
    xylem_status status = comm_start_job(&settings, grown);
    if (status == XYLEM_OK)
        (*grown)->engine->previous_ranks = previous_ranks;
    else
        free(previous_ranks);
    return status;
}

/* An old rank that dies during the vote may leave some with the new communicator and others without. The
 * newcomers are admitted only once no rank can be without, so the two sides never both have a quorum. */
static xylem_status meet_and_vote(struct growth *growth, xylem_comm **grown)
{
    xylem_comm *comm = growth->comm, *fresh = NULL;
    xylem_status status = start_grown_job(growth->settings, &growth->appointment, comm->size, &fresh);
    net_hang_up(&growth->appointment.listener);
    engine_set_timeout(comm->engine, voting_seconds(growth->settings.timeout));
    status = share_failure(comm, status);
    if (status == XYLEM_OK && comm_barrier(comm, NULL) == XYLEM_OK && growth->lobby)
        lobby_admit(growth->lobby);
    engine_set_timeout(comm->engine, growth->settings.timeout);
    if (status == XYLEM_OK) {
        *grown = fresh;
        return XYLEM_OK;
    }
    struct error_text cause = error_copy();
    xylem_comm_destroy(fresh);
    if (comm->engine->group.failure != XYLEM_OK)
        return fail(status, "%s", cause.text);
    if (comm->rank == 0)
        log_at(XYLEM_LOG_WARN, "grow: the communicator goes on without its newcomers: %s", cause.text);
    return XYLEM_OK;
}

static xylem_status grow(struct growth *growth, const xylem_config *config, int most, double seconds,
                         xylem_comm **grown)
{
    TRY(share_failure(growth->comm, choose_settings(growth, config)));
    TRY(elect_keeper(growth));
    struct lobby lobby;
    growth->lobby = growth->keeper == growth->comm->rank ? &lobby : NULL;
    xylem_status status =
        gather(growth, (int)smaller((uint64_t)most, MAX_RANKS - growth->comm->size), seconds);
    bool has_newcomers = status == XYLEM_OK && growth->settings.size > growth->comm->size;
    if (has_newcomers && (status = make_appointment(growth)) == XYLEM_OK)
        status = meet_and_vote(growth, grown);
    net_hang_up(&growth->appointment.listener);
    if (growth->lobby)
        lobby_close(&lobby);
    growth->lobby = NULL;
    return status;
}

xylem_status xylem_comm_grow(xylem_comm *comm, const xylem_config *config, int most, double seconds,
                             xylem_comm **grown)
{
    if (grown)
        *grown = NULL;
    if (!comm || !grown)
        return report_argument("xylem_comm_grow: %s is null", comm ? "grown" : "comm");
    if (most < 1)
        return report_argument("xylem_comm_grow: most is %d; it must be 1 or more", most);
    if (!(seconds >= 0))
        return report_argument("xylem_comm_grow: seconds is %g; it must be 0 or more", seconds);
    xylem_comm on_host = *comm;
    on_host.is_on_gpu = false;
    struct growth growth = {&on_host,
                            .appointment = {.listener = -1, .old_failure = &comm->engine->group.failure}};
    xylem_status status = xylem_comm_status(comm);
    if (status == XYLEM_OK)
        status = grow(&growth, config, most, seconds, grown);
    if (*grown)
        log_at(XYLEM_LOG_INFO, "rank %d goes on with %d newcomers, in a job of %d", comm->rank,
               (*grown)->size - comm->size, (*grown)->size);
    return status == XYLEM_OK ? status : reported(fail(status, "grow: %s", error_latest()));
}

/* A newcomer that has not been given the settings on which all must agree takes the job's. */
static void accept_terms(struct settings *settings, const struct invitation *invitation)
{
    xylem_config theirs = {0};
    settings->rank = invitation->rank;
    settings->size = invitation->size;
    settings->reproducible |= invitation->reproducible != 0;
    if (settings->algorithm == ALGORITHM_AUTO)
        settings->algorithm = invitation->algorithm;
    if (settings->transport.count == 0 &&
        settings_set(&theirs, "transport", invitation->transports.text) == XYLEM_OK)
        settings->transport = theirs.values.transport;
}

static xylem_status follow_invitation(struct newcomer *newcomer, const struct invitation *invitation,
                                      xylem_comm **comm)
{
    struct settings settings = *newcomer->rendezvous.settings;
    struct appointment appointment = {invitation->card, .listener = -1};
    xylem_comm *fresh;
    accept_terms(&settings, invitation);
    TRY(start_grown_job(settings, &appointment, invitation->old_size, &fresh));
    xylem_status status = newcomer_await_admission(newcomer, voting_seconds(settings.timeout));
    if (status == XYLEM_OK)
        *comm = fresh;
    else
        xylem_comm_destroy(fresh);
    return status;
}

static xylem_status join(struct newcomer *newcomer, xylem_comm **comm)
{
    for (;;) {
        struct invitation invitation;
        TRY(newcomer_await_invitation(newcomer, &invitation));
        xylem_status status = follow_invitation(newcomer, &invitation, comm);
        /* A lost peer or a timeout is another process's fault, and the job may grow again. */
        if ((status != XYLEM_ERR_PEER_LOST && status != XYLEM_ERR_TIMEOUT) ||
            clock_awake() >= newcomer->rendezvous.deadline)
            return status;
        log_at(XYLEM_LOG_WARN, "join: this process waits to be taken in again: %s", error_latest());
    }
}

xylem_status xylem_comm_join(const xylem_config *config, xylem_comm **comm)
{
    if (!comm)
        return report_argument("xylem_comm_join: comm is null");
    *comm = NULL;
    struct settings settings;
    TRY(reported(comm_read_settings(config, &settings)));
    if (!settings.root.host[0] && !settings.store.set)
        return report_argument("join: the setting root is missing; set XYLEM_ROOT to the job's host:port");
    struct newcomer newcomer;
    newcomer_init(&newcomer, &settings);
    xylem_status status = join(&newcomer, comm);
    newcomer_hang_up(&newcomer);
    return status == XYLEM_OK ? status : reported(fail(status, "join: %s", error_latest()));
}
